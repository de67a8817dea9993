#include "interfaces/jobs/run_inputs.hpp"

#include <nlohmann/json.hpp>

#include "results/output/run_record.hpp"
#include "runtime/checkpoint/checksum.hpp"
#include "runtime/checkpoint/identity.hpp"

namespace gsyn {
namespace {

// Of those that a front end has made, such as the weights of a .params model.
unsigned long checksum_of_held_arrays(const Value& resolved) {
  unsigned long sum = 0;
  for (const auto& [name, array] : held_arrays(resolved)) {
    const std::vector<float> values = array->make();
    sum = checksum(std::as_bytes(std::span(values)), sum);
  }
  return sum;
}

// Data is known by its fingerprint, wherever it lies. Other paths are spelled by way of the folder that gsyn ran in.
std::map<std::string, std::string> what_decides_results(const Value& resolved, const Fingerprints* data) {
  std::map<std::string, std::string> keys;
  for_each_scalar(without_saving_and_routes(resolved), [&](const std::string& key, const Value& value) {
    std::error_code unreadable;
    if (data != nullptr && data->has(key)) return;
    keys[key] =
        value.text.starts_with('/') ? std::filesystem::weakly_canonical(value.text, unreadable).string() : value.text;
  });
  return keys;
}

// For a run.json without `inputs`, only paths and times can tell.
bool reads_only_older_files(const Model& model, const Value& earlier_params, std::int64_t start_ns) {
  const std::map<std::string, std::string> earlier = what_decides_results(earlier_params, nullptr);
  for (const auto& [key, text] : what_decides_results(model.resolved, nullptr)) {
    if (text.starts_with('/') && (!earlier.contains(key) || earlier.at(key) != text)) return false;
  }
  const auto is_older = [start_ns](const FileStamp& stamp) { return stamp.modified_ns <= start_ns; };
  for (const auto& [path, files] : model.scope.data) {
    if (!std::ranges::all_of(files->stamps(), is_older)) return false;
  }
  // The first is the params file, which also makes any held arrays.
  return std::ranges::all_of(std::span(model.scope.files).subspan(held_arrays(model.resolved).empty() ? 1 : 0),
                             is_older, FileStamp::of);
}

}  // namespace

nlohmann::ordered_json inputs_of(const Job& job, const Fingerprints& data) {
  return {{"data", data.record()},
          {"arrays", checksum_of_held_arrays(job.model.resolved)},
          {"weights_from", job.start_weights.checksum()}};
}

EarlierRun earlier_run_in(const std::filesystem::path& folder, Model model, const std::string& precision,
                          Checksums& checksums) {
  const nlohmann::ordered_json record = record_in(folder);
  if (record.value("status", "") != "done") return EarlierRun::unfinished;
  Fingerprints data(model, checksums, true);
  const Value resolved = resolved_in(folder);
  if (const auto inputs = record.find("inputs"); inputs != record.end()) {
    if (data.change_since(inputs->value("data", DataRecord())) ||
        inputs->value("arrays", 0UL) != checksum_of_held_arrays(model.resolved) ||
        StartWeights(model).differs_from(inputs->value("weights_from", "")))
      return EarlierRun::stale;
  } else if (!reads_only_older_files(model, resolved, FileStamp::of(folder / resolved_name).modified_ns)) {
    return EarlierRun::stale;
  }
  const std::string earlier_precision = record.value("precision", "");
  const bool is_same = (earlier_precision == precision || earlier_precision == precision_names[0]) &&
                       what_decides_results(resolved, &data) == what_decides_results(model.resolved, &data);
  return is_same ? EarlierRun::finished : EarlierRun::unfinished;
}

}  // namespace gsyn
