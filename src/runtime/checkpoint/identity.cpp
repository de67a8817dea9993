#include "runtime/checkpoint/identity.hpp"

#include <fmt/format.h>

#include <map>
#include <set>

#include "core/text.hpp"
#include "files/params/yaml.hpp"
#include "runtime/checkpoint/checksum.hpp"

namespace gsyn {
namespace {

// Only the two ends of a large file are read, since an input may be larger than any run ever reads.
std::string fingerprint(const std::filesystem::path& path) {
  constexpr Index end_bytes = Index{4} << 20;
  if (std::filesystem::is_directory(path)) return "a folder";
  const InputFile file(path);
  const Index size = file.size();
  const unsigned long start = checksum(file, {0, std::min(size, end_bytes)});
  return fmt::format("a file of {} bytes with checksum {:08x}", size,
                     checksum(file, {std::max(end_bytes, size - end_bytes), size}, start));
}

std::string fingerprint(const std::vector<float>& values) {
  return fmt::format("{} values with checksum {:08x}", values.size(), checksum(std::as_bytes(std::span(values))));
}

void visit_scalars(const Value& value, const std::string& key,
                   const std::function<void(const std::string&, const Value&)>& visit) {
  if (value.is(Value::Kind::scalar)) visit(key, value);
  for (std::size_t i = 0; i < value.items.size(); ++i)
    visit_scalars(value.items[i], fmt::format("{}[{}]", key, i), visit);
  for (const Entry& entry : value.entries)
    visit_scalars(entry.value, key.empty() ? entry.key : key + "." + entry.key, visit);
}

std::string identifying_text(const Value& value, const std::set<std::string>& files) {
  if (const auto truth = value.boolean()) return *truth ? "true" : "false";
  if (const auto number = value.number())
    return value.integer() ? std::to_string(*value.integer()) : fmt::format("{}", *number);
  if (value.array) return fingerprint(value.array->make());
  return files.contains(value.text) ? fingerprint(value.text) : value.text;
}

}  // namespace

Value without_saving_and_routes(Value params) {
  params.erase("checkpoint");
  if (Value* connections = params.find("connections")) {
    for (Entry& connection : connections->entries) connection.value.erase("route");
  }
  return params;
}

void for_each_scalar(const Value& tree, const std::function<void(const std::string& key, const Value&)>& visit) {
  visit_scalars(tree, "", visit);
}

std::string format_keys(const std::map<std::string, std::string>& keys) {
  Value flat = Value::map();
  for (const auto& [key, text] : keys) flat.entries.push_back({key, {}, Value::scalar(text)});
  return format_yaml(flat);
}

std::map<std::string, std::string> parse_keys(const std::string& yaml) {
  std::map<std::string, std::string> keys;
  for (const Entry& entry : parse_yaml(yaml, {}, false).entries) keys[entry.key] = entry.value.text;
  return keys;
}

std::string identity_of(const Model& model) {
  Value params = without_saving_and_routes(model.resolved);
  params.erase("plugins");
  for (const char* key : {"steps", "nan", "weights_from"}) params.find("simulation")->erase(key);
  for (Entry& layer : params.find("layers")->entries) {
    layer.value.erase("epochs");
    // A run that stopped for its rate may go on with another rule.
    if (layer.value.entry("type")->value.text == "poisson") layer.value.erase("excess");
    // To state the default changes nothing.
    if (const Value* order = layer.value.find("order"); order != nullptr && order->text == "bytes")
      layer.value.erase("order");
  }
  for (const Layer& layer : model.layers) {
    if (const auto& source = layer.dynamics.source; source && params.find("layers")->find(layer.name) != nullptr)
      params.find("layers")
          ->find(layer.name)
          ->set("stored_samples", Value::scalar(std::to_string(source->stream.stored)));
  }
  std::set<std::string> files;
  for (const std::filesystem::path& file : model.scope.files) files.insert(std::filesystem::absolute(file).string());
  std::map<std::string, std::string> keys;
  for_each_scalar(params,
                  [&](const std::string& key, const Value& value) { keys[key] = identifying_text(value, files); });
  // It is known by its name alone, since a run's own checkpoint has all its weights.
  if (const std::filesystem::path source = model.simulation.weights_from; !source.empty())
    keys["simulation.weights_from"] = (source / "").lexically_normal().parent_path().string();
  return format_keys(keys);
}

std::optional<std::string> difference(const std::string& saved, const std::string& present) {
  constexpr std::size_t most_named = 3;
  std::map<std::string, std::array<std::string, 2>> both;
  for (const int side : {0, 1}) {
    for (const auto& [key, text] : parse_keys(side == 0 ? saved : present))
      both.try_emplace(key, std::array<std::string, 2>{"absent", "absent"}).first->second[side] = quote(text);
  }
  std::vector<std::string> found;
  for (const auto& [key, texts] : both) {
    if (texts[0] != texts[1]) found.push_back(fmt::format("{} was {} and is now {}", quote(key), texts[0], texts[1]));
  }
  if (found.empty()) return std::nullopt;
  if (const std::size_t count = found.size(); count > most_named + 1) {
    found.resize(most_named);
    found.push_back(fmt::format("{} more keys differ", count - most_named));
  }
  return fmt::format("{}", fmt::join(found, "; "));
}

}  // namespace gsyn
