#include "model/sections.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cctype>

#include "core/text.hpp"

namespace gsyn {
namespace {

std::vector<std::string> section_names() {
  return {"simulation", "layers", "connections", "probes", "checkpoint", "sweep", "plugins"};
}

// A name such as probe_defaults or x-layers is no slip.
std::optional<std::string> resembled_section(std::string key) {
  std::ranges::transform(key, key.begin(), [](unsigned char letter) { return std::tolower(letter); });
  const std::vector<std::string> names = section_names();
  const std::string* nearest = nearest_name(key, names);
  if (nearest == nullptr) return std::nullopt;
  const std::string singular = nearest->substr(0, nearest->find_last_not_of('s') + 1);
  const std::size_t separator = key.find_first_of("_-. ");
  const bool is_compound = separator < key.size() - 1 && key.find(singular) != std::string::npos;
  return is_compound ? std::nullopt : std::optional(*nearest);
}

template <class T>
bool lists_parts(const Value& value, const Catalogue<T>& catalogue) {
  const Names types(names_of(catalogue.types));
  return std::ranges::any_of(value.entries, [&types](const Entry& part) {
    const Entry* type = part.value.entry("type");
    return type != nullptr && types.find(type->value.text);
  });
}

bool sets_keys(const Value& value, const Keys& keys) {
  if (value.entries.empty()) return value.is(Value::Kind::map) || value.is(Value::Kind::nothing);
  return std::ranges::any_of(keys, [&value](const Key& key) { return value.entry(key.name) != nullptr; });
}

bool would_suit(const Value& value, const std::string& section, const Registry& registry) {
  if (section == "layers") return lists_parts(value, registry.layers);
  if (section == "connections") return lists_parts(value, registry.connections);
  if (section == "probes") return lists_parts(value, registry.probes);
  if (section == "simulation") return sets_keys(value, registry.simulation_keys);
  if (section == "checkpoint") return sets_keys(value, registry.checkpoint_keys);
  if (section == "sweep") return sets_keys(value, registry.sweep_keys);
  return value.is(Value::Kind::list);
}

// Aliases and merges make copies, which keep the places of their originals.
bool has_copy_of(const Value& whole, const Value& original) {
  const auto is_here = [&whole](const Value& part) {
    return whole.location.source == part.location.source && whole.location.line == part.location.line &&
           whole.location.column == part.location.column;
  };
  const auto has_copy = [&original](const Value& part) { return has_copy_of(part, original); };
  return is_here(original) || std::ranges::any_of(original.entries, is_here, &Entry::value) ||
         std::ranges::any_of(whole.items, has_copy) || std::ranges::any_of(whole.entries, has_copy, &Entry::value);
}

// The key has nearly a section's name, and the model would go without what the key says.
bool is_misspelt(const Entry& entry, const Value& root, const Registry& registry) {
  const std::optional<std::string> section = resembled_section(entry.key);
  if (!section) return false;
  const bool is_reused = std::ranges::any_of(
      root.entries, [&entry](const Entry& other) { return &other != &entry && has_copy_of(other.value, entry.value); });
  // An override can make a section that the file lacks.
  const Entry* real = root.entry(*section);
  const bool has_section = real != nullptr && real->location.source == entry.location.source;
  return would_suit(entry.value, *section, registry) ? !(has_section && is_reused) : !has_section && !is_reused;
}

// Params once had no section of this name, so a key like it may hold anything else.
bool is_definition(const Entry& entry) {
  return std::ranges::any_of(std::array{"states", "equations", "update", "spike", "output", "parameters"},
                             [&entry](const char* key) { return entry.value.entry(key) != nullptr; }) &&
         entry.value.entry("type") == nullptr;
}

bool holds_templates(const Entry& entry, const Value& root, const Registry& registry) {
  const Value& value = entry.value;
  if (is_misspelt(entry, root, registry)) return false;
  if (value.anchored) return true;
  if ((value.items.empty() && value.entries.empty()) || nearest_name(entry.key, section_names()) != nullptr)
    return false;
  return std::ranges::all_of(value.items, &Value::anchored) &&
         std::ranges::all_of(value.entries, &Value::anchored, &Entry::value);
}

}  // namespace

void drop_templates_of(Value& root, std::string_view section) {
  const Entry* found = root.entry(section);
  if (found == nullptr) return;
  const Value user = found->value;
  const std::vector<std::string> sections = section_names();
  std::erase_if(root.entries, [&](const Entry& entry) {
    return entry.value.anchored && std::ranges::count(sections, entry.key) == 0 && entry.key != "neurons" &&
           entry.key != "training" && has_copy_of(user, entry.value);
  });
}

std::vector<const Entry*> neuron_definitions(const Value& root) {
  const Entry* section = root.entry("neurons");
  if (section == nullptr) return {};
  const Value& value = section->value;
  std::vector<const Entry*> found;
  for (const Entry& entry : value.entries) {
    if (is_definition(entry) || !(value.anchored || entry.value.anchored)) found.push_back(&entry);
  }
  const bool is_empty = value.is(Value::Kind::map) || value.is(Value::Kind::nothing);
  if (value.entries.empty() && !is_empty && !value.anchored &&
      (value.items.empty() || !std::ranges::all_of(value.items, &Value::anchored)))
    throw InputError(value.location,
                     fmt::format("neurons: found {}, expected a mapping from each type's name to its definition",
                                 value.description()));
  return found;
}

void check_sections(const Value& root, const Registry& registry) {
  if (!root.is(Value::Kind::map)) {
    throw InputError(root.location, fmt::format("found {}, expected a mapping with the sections simulation, layers, "
                                                "connections and probes",
                                                root.description()));
  }
  std::vector<std::string> sections = section_names();
  sections.insert(sections.end(), {"neurons", "training"});
  for (const Entry& entry : root.entries) {
    if (std::ranges::count(sections, entry.key) == 0 && !holds_templates(entry, root, registry))
      throw InputError(entry.location, unknown_key_message(entry, sections));
  }
}

}  // namespace gsyn
