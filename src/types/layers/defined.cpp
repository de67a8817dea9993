// The layer types of the section `neurons`.

#include <fmt/core.h>

#include "core/text.hpp"
#include "model/sections.hpp"
#include "types/layers/layers.hpp"
#include "types/layers/neurons.hpp"

namespace gsyn {
namespace {

Key key_of(const equations::Declared& parameter, const std::string& subject, const Keys& taken) {
  const Value& value = parameter.value;
  if (parameter.name == "type" || std::ranges::count(taken, parameter.name, &Key::name) > 0) {
    throw InputError(value.location, fmt::format("{}: parameters: {} is a key of every layer; choose another name",
                                                 subject, quote(parameter.name)));
  }
  Key key = neuron_key(parameter.name, "A parameter of the type.");
  if (value.is(Value::Kind::nothing)) return key;
  return value.number() ? key.fallback(value.text) : key.optional("as defined");
}

LayerType type_of(const Entry& entry, const Keys& common_keys) {
  const std::string subject = "neuron type " + quote(entry.key);
  const auto type =
      std::make_shared<const equations::NeuronType>(equations::translate(entry.value, subject, entry.location));
  Keys keys;
  for (const equations::Declared& parameter : type->parameters) keys.push_back(key_of(parameter, subject, common_keys));
  if (!type->states.empty() && !type->parameter("start")) keys.push_back(start_key());
  const auto build = [type](Params& params, const Layer& layer, const Model& model) {
    std::vector<std::string>& warnings = params.scope().warnings;
    for (const std::string& warning : type->warnings) {
      if (std::ranges::count(warnings, warning) == 0) warnings.push_back(warning);
    }
    Dynamics dynamics = dynamics_of({params, layer, model}, *type);
    const std::vector<bool> read = type->step.reads(equations::Op::channel, type->channels.size());
    for (std::size_t c = 0; c < read.size(); ++c) {
      if (!read[c]) dynamics.unread_channels.push_back(c);
    }
    return dynamics;
  };
  return {entry.key, "Defined in the section neurons.", keys, build};
}

}  // namespace

void add_defined_layers(const Value& root, Registry& registry) {
  for (const Entry* entry : neuron_definitions(root)) {
    // A model keeps its meaning when a later gsyn builds in a type of the same name.
    std::erase_if(registry.layers.types, [entry](const LayerType& type) { return type.name == entry->key; });
    registry.layers.add(type_of(*entry, registry.layers.common_keys));
  }
}

}  // namespace gsyn
