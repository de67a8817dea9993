#include "jobs/run_inputs.hpp"

#include <nlohmann/json.hpp>

#include "checkpoint/checksum.hpp"
#include "checkpoint/identity.hpp"
#include "output/run_record.hpp"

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
std::map<std::string, std::string> what_decides_results(const Value& resolved, const Fingerprints& data) {
  std::map<std::string, std::string> keys;
  for_each_scalar(without_saving_and_routes(resolved), [&](const std::string& key, const Value& value) {
    std::error_code unreadable;
    if (data.has(key)) return;
    keys[key] =
        value.text.starts_with('/') ? std::filesystem::weakly_canonical(value.text, unreadable).string() : value.text;
  });
  return keys;
}

}  // namespace

nlohmann::ordered_json inputs_of(const Job& job, const Fingerprints& data) {
  return {{"data", data.record()},
          {"arrays", checksum_of_held_arrays(job.model.resolved)},
          {"weights_from", job.start_weights.checksum()}};
}

bool has_finished_run(const std::filesystem::path& folder, Model model, const std::string& precision,
                      Checksums& checksums) {
  const nlohmann::ordered_json record = record_in(folder);
  const std::string earlier_precision = record.value("precision", "");
  if (record.value("status", "") != "done" ||
      (earlier_precision != precision && earlier_precision != precision_names[0]))
    return false;
  Fingerprints data(model, checksums, true);
  const nlohmann::ordered_json inputs = record.value("inputs", nlohmann::ordered_json::object());
  return what_decides_results(resolved_in(folder), data) == what_decides_results(model.resolved, data) &&
         !data.change_since(inputs.value("data", DataRecord())) &&
         inputs.value("arrays", 0UL) == checksum_of_held_arrays(model.resolved) &&
         !StartWeights(model).differs_from(inputs.value("weights_from", ""));
}

}  // namespace gsyn
