#include "interfaces/jobs/trained_model.hpp"

#include <fmt/core.h>

#include "compute/ops/traits.hpp"
#include "compute/wiring/wiring.hpp"
#include "core/text.hpp"
#include "files/formats/npy_header.hpp"
#include "files/params/yaml.hpp"
#include "results/output/draft_file.hpp"

namespace gsyn {
namespace {

// A connection's further weight sets go into the file of its first.
bool starts_file(const Model& model, const TrainedArray& array) {
  return array.of_layer || model.connections[array.part].set == 0;
}

std::string owner_of(const Model& model, const TrainedArray& array) {
  return array.of_layer ? model.layers[array.part].name : model.connections[array.part].declared_name();
}

std::string file_of(const Model& model, const TrainedArray& array) {
  return owner_of(model, array) + "." + array.key + ".npy";
}

// A file of synapses may have its own column of weights.
std::shared_ptr<const Wiring> listed_wiring(const Model& model, const TrainedArray& array) {
  if (array.of_layer) return nullptr;
  const Connection& c = model.connections[array.part];
  const std::optional<Sparse> listed = traits_of(c.lowered.op).listed_synapses;
  const Value& keys = model.resolved.entry("connections")->value.entry(c.declared_name())->value;
  return listed && keys.entry("weights") == nullptr ? listed->wiring : nullptr;
}

std::string synapses_file_of(const Model& model, const TrainedArray& array) {
  return owner_of(model, array) + ".synapses.npy";
}

Value params_for_a_run(const Model& model) {
  Value params = model.resolved;
  for (const char* section : {"training", "checkpoint"}) params.erase(section);
  for (const char* key : {"steps", "weights_from"}) params.find("simulation")->erase(key);
  for (const std::string& input : model.input_names.all()) params.find("layers")->find(input)->erase("epochs");
  return params;
}

}  // namespace

std::vector<PlannedFile> trained_files(const Model& model) {
  std::vector<PlannedFile> files{{trained_model_name}};
  if (model.training->validation_params) files.push_back({validation_name});
  for (const TrainedArray& array : model.training->arrays) {
    const auto bytes = static_cast<double>(weights_of(model, array).shape.layout.bytes());
    const std::string name = file_of(model, array);
    const auto same = std::ranges::find(files, name, &PlannedFile::name);
    if (same != files.end() && starts_file(model, array))
      throw InputError(quote(name) + " would hold the trained values of both a layer and a connection; rename one");
    same != files.end() ? void(same->bytes += bytes) : files.push_back({name, bytes});
    if (listed_wiring(model, array)) files.push_back({synapses_file_of(model, array), 2 * Wiring::row_length * bytes});
  }
  return files;
}

void save_trained_model(const Model& model, const TrainedValues& values, OutputFolder& folder) {
  const std::vector<TrainedArray>& arrays = model.training->arrays;
  const auto save = [&folder](const std::string& name, const auto& write) {
    DraftFile file(folder.path() / name);
    write(file);
    file.commit();
    folder.seal(name);
  };
  folder.require_held();
  Value params = params_for_a_run(model);
  for (std::size_t i = 0; i < arrays.size(); ++i) {
    const TrainedArray& array = arrays[i];
    if (!starts_file(model, array)) continue;
    const std::string name = file_of(model, array);
    const bool has_sets = !array.of_layer && array.key == "weights";
    save(name, [&](DraftFile& file) {
      file.append(format_npy_header(
          has_sets ? model.connections[array.part].stored_shape() : weights_of(model, array).shape.stored, "f4"));
      for (std::size_t set = i; set < arrays.size(); ++set) {
        if (file_of(model, arrays[set]) == name) file.append(std::as_bytes(std::span(values[set])));
      }
    });
    Value& keys = *params.find(array.of_layer ? "layers" : "connections")->find(owner_of(model, array));
    if (const std::shared_ptr<const Wiring> wiring = listed_wiring(model, array)) {
      save(synapses_file_of(model, array), [&](DraftFile& file) {
        file.append(format_npy_header({wiring->count(), Wiring::row_length}, "f8"));
        wiring->for_each_rows(values[i], [&file](std::span<const double> rows) { file.append(std::as_bytes(rows)); });
      });
      for (const char* key : {"delay_range", "delay_time_range", "delays", "delay_times"}) keys.erase(key);
      keys.set("synapses", Value::scalar("./" + synapses_file_of(model, array)));
    } else {
      const bool is_number = array.of_layer && values[i].size() == 1;
      keys.set(array.key, Value::scalar(is_number ? fmt::format("{}", values[i][0]) : "./" + name));
    }
  }
  save(trained_model_name, [&params](DraftFile& file) { file.append(format_yaml(params)); });
}

}  // namespace gsyn
