#pragma once

#include "core/text.hpp"
#include "model/registry.hpp"

namespace gsyn {

/// The position among `types` of the one that the `type` key of `map` names.
std::size_t select_type(const Value& map, const std::vector<std::string>& types, const std::string& subject,
                        const SourceLocation& location);

/// A mapping with a `type` key, checked against that type's keys.
template <class T>
struct TypedParams {
  const T* type;
  Params params;

  TypedParams(const Catalogue<T>& catalogue, const Value& map, const std::string& subject,
              const SourceLocation& location, ParamsScope& scope)
      : type(&catalogue.types[select_type(map, names_of(catalogue.types), subject, location)]),
        params(map, Keys{Key::text("type", "", "a type")} + catalogue.common_keys + type->keys, subject, location,
               scope) {}
};

}  // namespace gsyn
