#include "frontends/plugins/plugin_params.hpp"

#include <fmt/core.h>

#include <cmath>
#include <set>

#include "core/text.hpp"

namespace gsyn {
namespace {

Key bounded_number(const plugin::Key& given) {
  Key key = Key::number(given.name, given.doc);
  std::vector<std::string> bounds;
  if (given.above) {
    // Kernels compute in float32, so the value must be above the bound there too.
    key.least_number = std::nextafter(static_cast<float>(*given.above), HUGE_VALF);
    bounds.push_back(fmt::format("above {}", *given.above));
  }
  if (given.least) {
    key.least_number = std::max(key.least_number, *given.least);
    bounds.push_back(fmt::format("of at least {}", *given.least));
  }
  if (given.most) {
    key.most_number = std::min(key.most_number, *given.most);
    bounds.push_back(fmt::format("{}at most {}", bounds.empty() ? "of " : "", *given.most));
  }
  for (std::size_t i = 0; i < bounds.size(); ++i) key.expectation += (i > 0 ? " and " : " ") + bounds[i];
  return key;
}

Key bounded_integer(const plugin::Key& given) {
  constexpr double widest = std::numeric_limits<int>::max();
  const auto bound = [=](double value) { return static_cast<Index>(std::clamp(value, -widest, widest)); };
  const double least =
      std::max(std::ceil(given.least.value_or(-widest)), given.above ? std::floor(*given.above) + 1 : -widest);
  return Key::integer(given.name, given.doc, bound(least), bound(std::floor(given.most.value_or(widest))));
}

Key without_fallback(const plugin::Key& given) {
  using Kind = plugin::Key::Kind;
  if (given.kind == Kind::boolean) return Key::boolean(given.name, given.doc);
  if (given.kind == Kind::integer) return bounded_integer(given);
  if (given.kind == Kind::number) return bounded_number(given);
  if (given.choices.empty()) throw InputError(fmt::format("its key {} has no choices", quote(given.name)));
  return Key::choice(given.name, given.doc, given.choices);
}

}  // namespace

Keys keys_of(const std::vector<plugin::Key>& keys) {
  Keys all;
  for (const plugin::Key& given : keys) {
    const Key key = without_fallback(given);
    if (!given.fallback.empty() && !key.accepts(Value::scalar(given.fallback))) {
      throw InputError(fmt::format("its key {} falls back on {}, expected {}", quote(key.name), quote(given.fallback),
                                   key.expectation));
    }
    all.push_back(given.fallback.empty() ? key : key.fallback(given.fallback));
  }
  return all;
}

bool is_plain_name(std::string_view name) {
  return !name.empty() && name.find_first_not_of("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_") ==
                              std::string_view::npos;
}

double PluginParams::number(const std::string& key) const {
  require_key(key, {Key::Kind::number, Key::Kind::integer});
  return params_.number(key);
}

Index PluginParams::integer(const std::string& key) const {
  require_key(key, {Key::Kind::integer});
  return params_.integer(key);
}

bool PluginParams::boolean(const std::string& key) const {
  require_key(key, {Key::Kind::boolean});
  return params_.boolean(key);
}

std::string PluginParams::choice(const std::string& key) const {
  require_key(key, {Key::Kind::choice});
  return params_.text(key);
}

void PluginParams::require(bool holds, const std::string& otherwise) const {
  if (!holds) params_.fail("type", fmt::format("the plugin's {} {}", quote(params_.text("type")), otherwise));
}

void PluginParams::require_key(const std::string& key, std::initializer_list<Key::Kind> kinds) const {
  require(params_.has(key) && std::ranges::count(kinds, params_.find_key(key)->kind) > 0,
          fmt::format("reads {}, and has no such key of that kind", quote(key)));
}

void PluginParams::require_arrays(const std::vector<std::vector<std::string>>& lists) const {
  // Probes and hosts find arrays by name, and these mean something else to them.
  std::set<std::string> taken{"activity", "bias", "input", "time_scale", "weights"};
  for (const std::vector<std::string>& names : lists) {
    require(std::ssize(names) <= plugin::most_arrays,
            fmt::format("has {} arrays of one kind, expected at most {}", names.size(), plugin::most_arrays));
    for (const std::string& name : names) {
      require(is_plain_name(name) && taken.insert(name).second,
              fmt::format("has the array {}, expected a new name of letters, digits and _", quote(name)));
    }
  }
}

}  // namespace gsyn
