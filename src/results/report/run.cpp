#include "results/report/run.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "core/text.hpp"
#include "files/formats/json_nesting.hpp"
#include "files/params/yaml.hpp"
#include "results/output/output_folder.hpp"

namespace gsyn::report {
namespace {

using Json = nlohmann::json;

constexpr Index most_count = Index{1} << 48;

std::string whole_text(const std::filesystem::path& path, Index most_bytes) {
  const Index bytes = InputFile(path).size();
  if (bytes > most_bytes)
    throw InputError(fmt::format("{} has {} bytes; the limit is {}", quote(path.string()), bytes, most_bytes));
  // A run may put a longer file in its place meanwhile.
  return read_text(path, 2 * bytes + 4096);
}

bool has(const Json& object, const char* key) { return object.contains(key) && !object[key].is_null(); }

[[noreturn]] void reject(const char* key, const Json& found, const std::string& expected) {
  throw InputError(fmt::format("{}: found {}, expected {}", key,
                               found.is_structured() ? found.type_name() : quote(found.dump()), expected));
}

Index count_in(const char* key, const Json& found, Index least) {
  if (!found.is_number_integer() || found < least || found > most_count)
    reject(key, found, fmt::format("a whole number from {} to {}", least, most_count));
  return found;
}

std::optional<Index> count_at(const Json& object, const char* key, Index least = 0) {
  return has(object, key) ? std::optional(count_in(key, object[key], least)) : std::nullopt;
}

std::optional<double> amount_at(const Json& object, const char* key) {
  if (!has(object, key)) return std::nullopt;
  if (!object[key].is_number() || object[key] < 0) reject(key, object[key], "a number of 0 or more");
  return object[key].get<double>();
}

std::string text_at(const Json& object, const char* key) {
  if (!has(object, key)) return "";
  if (!object[key].is_string()) reject(key, object[key], "a text");
  return object[key];
}

const Json& list_at(const Json& object, const char* key) {
  static const Json none = Json::array();
  if (!has(object, key)) return none;
  if (!object[key].is_array()) reject(key, object[key], "a list");
  return object[key];
}

template <class Kind>
Kind& add_part(std::vector<Kind>& parts, const Json& entry, const Json& json, const char* section) {
  const std::size_t index = parts.size();
  Kind& part = parts.emplace_back();
  part.name = text_at(entry, "name");
  part.type = text_at(entry, "type");
  if (has(json, "timing") && index < list_at(json["timing"], section).size()) {
    part.microseconds = amount_at(json["timing"][section][index], "microseconds_per_step");
    part.within = text_at(json["timing"][section][index], "within");
  }
  return part;
}

void read_parts(const Json& json, Run& run) {
  std::map<std::string, std::size_t> places;
  for (const Json& entry : list_at(json, "layers")) {
    RunLayer& layer = add_part(run.layers, entry, json, "layers");
    for (const Json& extent : list_at(entry, "shape")) layer.shape.push_back(count_in("shape", extent, 1));
    if (layer.shape.empty() || layer.shape.size() > spatial_axes + 1)
      throw InputError(fmt::format("layer {} has {} axes, expected 1 to 4", quote(layer.name), layer.shape.size()));
    layer.neurons = checked_count(layer.shape);
    layer.spiking = has(entry, "spikes") || (has(entry, "spiking") && entry["spiking"] == true);
    layer.active_share = amount_at(entry, "active_share");
    places[layer.name] = run.layers.size() - 1;
  }
  for (const Json& entry : list_at(json, "connections")) {
    RunConnection& c = add_part(run.connections, entry, json, "connections");
    const auto end = [&](const char* key) {
      const auto found = places.find(text_at(entry, key));
      if (found == places.end()) reject(key, text_at(entry, key), "a layer's name");
      return found->second;
    };
    c.declared_name = c.name;
    c.pre = end("pre");
    c.post = end("post");
    c.route = text_at(entry, "route");
    c.event_share = amount_at(entry, "event_share").value_or(0);
    run.layers[c.post].incoming.push_back(run.connections.size() - 1);
  }
  for (const Json& entry : list_at(json, "probes"))
    add_part(run.probes, entry, json, "probes").accuracy = amount_at(entry, "accuracy");
}

void require_own_format(const Json& json) {
  if (text_at(json, "generator") != "gsyn") throw InputError("gsyn did not write it");
  if (const Index format = count_at(json, "format").value_or(0); format != OutputFolder::format_version)
    throw InputError(fmt::format("it has format {}, and this gsyn reads {}", format, OutputFolder::format_version));
}

void read_record(const Json& json, Run& run) {
  run.model = text_at(json, "model");
  run.version = text_at(json, "version");
  run.status = text_at(json, "status");
  run.error = text_at(json, "error");
  run.is_training = has(json, "trained");
  run.on_gpu = text_at(json, "device") == "cuda";
  run.device = (run.on_gpu ? "" : "CPU, ") + text_at(json, "device_description");
  run.precision = text_at(json, "precision");
  run.sweep_runs = count_at(json, "runs");
  run.ranks = count_at(json, "ranks", 1).value_or(1);
  run.batch = count_at(json, "batch", 1).value_or(1);
  run.dt = amount_at(json, "dt").value_or(1);
  if (run.dt == 0) reject("dt", json["dt"], "a number above 0");
  run.steps = count_at(json, "steps");
  run.steps_planned = count_at(json, "steps_planned");
  run.had_short_batch = has(json, "short_batch") && json["short_batch"] == true;
  run.resumed_after = count_at(json, "resumed_after_step").value_or(0);
  run.seconds = amount_at(json, "seconds");
  if (has(json, "timing")) run.timed_steps = count_at(json["timing"], "timed_steps").value_or(0);
  for (const Json& entry : list_at(json, "files")) run.files[text_at(entry, "name")] = count_at(entry, "bytes");
  read_parts(json, run);
}

using Section = std::map<std::string, const Value*>;

Section section_of(const Value& params, const char* name) {
  Section section;
  if (const Entry* found = params.entry(name)) {
    for (const Entry& entry : found->value.entries) section[entry.key] = &entry.value;
  }
  return section;
}

bool take_keys(const Section& section, const std::string& name, RunPart& part) {
  const auto found = section.find(name);
  if (found != section.end()) part.keys = *found->second;
  return found != section.end();
}

void read_keys(const std::string& text, Run& run) {
  const Value params = parse_yaml(text, SourceLocation::named((run.folder / resolved_name).string()));
  const Section layers = section_of(params, "layers");
  const Section connections = section_of(params, "connections");
  const Section probes = section_of(params, "probes");
  for (RunLayer& layer : run.layers) take_keys(layers, layer.name, layer);
  for (RunProbe& probe : run.probes) take_keys(probes, probe.name, probe);
  for (RunConnection& c : run.connections) {
    if (take_keys(connections, c.name, c)) continue;
    // A weight set is name[0], and a connection with its folded batch normalisation is first+second.
    if (const std::string name = c.name.substr(0, c.name.rfind('[')); take_keys(connections, name, c)) {
      c.declared_name = name;
    } else {
      take_keys(connections, c.name.substr(c.name.rfind('+') + 1), c);
    }
  }
}

}  // namespace

std::string RunPart::text(std::string_view key) const {
  const Entry* entry = keys.entry(key);
  return entry != nullptr ? entry->value.text : "";
}

std::optional<double> RunPart::number(std::string_view key) const {
  const Entry* entry = keys.entry(key);
  return entry != nullptr ? entry->value.number() : std::nullopt;
}

bool RunPart::flag(std::string_view key) const {
  const Entry* entry = keys.entry(key);
  return entry != nullptr && entry->value.boolean().value_or(false);
}

bool RunConnection::learns() const {
  const Entry* rule = keys.entry("learn");
  return rule != nullptr && rule->value.is(Value::Kind::map);
}

const RunLayer& Run::layer(const std::string& name) const {
  const auto found = std::ranges::find(layers, name, &RunLayer::name);
  if (found == layers.end()) throw InputError("run.json has no layer " + quote(name));
  return *found;
}

const RunConnection& Run::connection(const std::string& declared_name) const {
  const auto found = std::ranges::find(connections, declared_name, &RunConnection::declared_name);
  if (found == connections.end()) throw InputError("run.json has no connection " + quote(declared_name));
  return *found;
}

std::filesystem::path Run::file(const std::string& name) const {
  if (name.find_first_of(std::string_view("/\0", 2)) != std::string::npos)
    throw InputError(quote(name) + " is not the name of a file in the folder");
  return folder / name;
}

Run read_run(const std::filesystem::path& folder) {
  constexpr Index most_bytes = Index{256} << 20;
  const std::filesystem::path path = folder / "run.json";
  if (std::error_code unknown; !std::filesystem::exists(path, unknown) && !unknown) {
    throw InputError(fmt::format("{} {}; expected the output folder of a run", quote(folder.string()),
                                 std::filesystem::is_directory(folder) ? "has no run.json" : "is not a folder"));
  }
  Run run;
  run.folder = folder;
  // Asked first, or a run that ends just now would pass for a killed one.
  const bool was_in_use = FolderLock::is_taken(folder);
  const std::string text = whole_text(path, most_bytes);
  with_location(SourceLocation::named(path.string()), "cannot report this run", [&] {
    if (nests_too_deeply(text)) throw InputError("its nesting is deeper than the limit of 64 levels");
    try {
      const Json json = Json::parse(text);
      require_own_format(json);
      read_record(json, run);
    } catch (const Json::exception& error) {
      throw InputError("it is not valid JSON: " + quote(error.what()));
    }
  });
  if (run.status == "running" && !was_in_use) run.status = "killed";
  try {
    if (!run.sweep_runs) read_keys(whole_text(folder / resolved_name, yaml_limits::expanded_bytes), run);
  } catch (const InputError& error) {
    run.params_fault = error.what();
  }
  return run;
}

Run parse_run(const std::string& record, const std::string& params) {
  Run run;
  read_record(Json::parse(record), run);
  read_keys(params, run);
  // No layer is silent before the first step.
  if (run.steps == 0) {
    run.steps.reset();
    for (RunLayer& layer : run.layers) layer.active_share.reset();
  }
  return run;
}

Region region_of(const RunProbe& probe, const RunLayer& layer) {
  constexpr std::array<std::string_view, spatial_axes + 1> axes{"z", "y", "x", "features"};
  if (const Entry* list = probe.keys.entry("neurons"); list != nullptr && !list->value.items.empty()) {
    const Index count = std::ssize(list->value.items);
    Region listed{{0}, {count}, count};
    for (Index i = 0; i < count; ++i) listed.chosen[list->value.items[i].integer().value_or(-1)] = i;
    return listed;
  }
  Region region{std::vector<Index>(layer.shape.size()), layer.shape};
  const Entry* ranges = probe.keys.entry("region");
  for (std::size_t axis = 0; ranges != nullptr && axis < layer.shape.size(); ++axis) {
    const Entry* range = ranges->value.entry(axes[axes.size() - layer.shape.size() + axis]);
    if (range == nullptr) continue;
    const std::vector<Value>& ends = range->value.items;
    const Index start = ends.size() == 2 ? ends[0].integer().value_or(-1) : -1;
    const Index stop = ends.size() == 2 ? ends[1].integer().value_or(-1) : -1;
    if (start < 0 || stop <= start || stop > layer.shape[axis])
      throw InputError(range->location, fmt::format("region: expected [start, stop] within {}", layer.shape[axis]));
    region.origin[axis] = start;
    region.shape[axis] = stop - start;
  }
  region.neurons = checked_count(region.shape);
  return region;
}

}  // namespace gsyn::report
