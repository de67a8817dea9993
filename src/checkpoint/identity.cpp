#include "checkpoint/identity.hpp"

#include <fmt/format.h>

#include <map>
#include <set>

#include <zlib.h>
#include "checkpoint/checksum.hpp"
#include "core/text.hpp"
#include "params/yaml.hpp"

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
  return fmt::format("{} values with checksum {:08x}", values.size(),
                     crc32_z(0, reinterpret_cast<const unsigned char*>(values.data()), values.size() * sizeof(float)));
}

void flatten(const Value& value, const std::string& path, const std::set<std::string>& files, Value& flat) {
  if (value.is(Value::Kind::scalar)) {
    std::string text = files.contains(value.text) ? fingerprint(value.text) : value.text;
    if (value.array) text = fingerprint(value.array->make());
    if (const auto number = value.number())
      text = value.integer() ? std::to_string(*value.integer()) : fmt::format("{}", *number);
    if (const auto truth = value.boolean()) text = *truth ? "true" : "false";
    flat.entries.push_back({path, {}, Value::scalar(text)});
  }
  for (std::size_t i = 0; i < value.items.size(); ++i)
    flatten(value.items[i], fmt::format("{}[{}]", path, i), files, flat);
  for (const Entry& entry : value.entries)
    flatten(entry.value, path.empty() ? entry.key : path + "." + entry.key, files, flat);
}

std::map<std::string, std::string> keys_of(const std::string& identity) {
  std::map<std::string, std::string> keys;
  for (const Entry& entry : parse_yaml(identity, {}, false).entries) keys[entry.key] = entry.value.text;
  return keys;
}

}  // namespace

Value without_run_settings(Value params) {
  params.erase("checkpoint");
  if (Value* connections = params.find("connections")) {
    for (Entry& connection : connections->entries) connection.value.erase("route");
  }
  return params;
}

std::string identity_of(const Model& model) {
  Value params = without_run_settings(model.resolved);
  params.erase("plugins");
  params.find("simulation")->erase("steps");
  params.find("simulation")->erase("nan");
  params.find("simulation")->erase("weights_from");
  for (Entry& layer : params.find("layers")->entries) layer.value.erase("epochs");
  // A folder of images is known only by their number.
  for (const Layer& layer : model.layers) {
    if (const auto& source = layer.dynamics.source; source && params.find("layers")->find(layer.name) != nullptr)
      params.find("layers")
          ->find(layer.name)
          ->set("stored_samples", Value::scalar(std::to_string(source->stream.stored)));
  }
  std::set<std::string> files;
  for (const std::filesystem::path& file : model.scope.files) files.insert(std::filesystem::absolute(file).string());
  Value flat = Value::map();
  flatten(params, "", files, flat);
  // It is known by its name alone, since a run's own checkpoint has all its weights.
  if (const std::filesystem::path source = model.simulation.weights_from; !source.empty())
    flat.set("simulation.weights_from", Value::scalar((source / "").lexically_normal().parent_path().string()));
  return format_yaml(flat);
}

std::optional<std::string> difference(const std::string& saved, const std::string& present) {
  constexpr std::size_t most_named = 3;
  std::map<std::string, std::array<std::string, 2>> both;
  for (const int side : {0, 1}) {
    for (const auto& [key, text] : keys_of(side == 0 ? saved : present))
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
