#include "jobs/job_folder.hpp"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "core/text.hpp"
#include "formats/npy_header.hpp"
#include "jobs/learned_weights.hpp"
#include "jobs/report.hpp"
#include "params/yaml.hpp"

namespace gsyn {
namespace {

std::vector<PlannedFile> planned_files(const Model& model) {
  std::vector<PlannedFile> files = learned_weight_files(model);
  files.insert(files.begin(), {resolved_name, static_cast<double>(format_yaml(model.resolved).size())});
  for (const auto& [name, array] : held_arrays(model.resolved))
    files.push_back({name, static_cast<double>(float_bytes(checked_count(array->shape)))});
  Names names(names_of(files));
  for (const Probe& probe : model.probes) {
    for (const PlannedFile& file : probe.observation.files) {
      if (names.find(file.name))
        throw InputError(
            probe.place,
            fmt::format("probe {}: {} is taken by learned weights or another probe, so it needs another name",
                        quote(probe.name), quote(file.name)));
      names.add(file.name, files.size());
      files.push_back(file);
    }
  }
  // Nobody knows how long they will get.
  for (PlannedFile& file : files) file.bytes = model.is_endless() ? 0 : file.bytes;
  return files;
}

}  // namespace

std::unique_ptr<OutputFolder> open_folder(const Job& job, const std::filesystem::path& path, bool resumes) {
  return std::make_unique<OutputFolder>(path, planned_files(job.model), job.model.scope.files, resumes);
}

void claim_folder(OutputFolder& folder, const Job& job) {
  for (const std::filesystem::path& kept : folder.claim(report_of(job, "running")))
    job.options.warn("an earlier run did not finish, so its file is kept as " + quote(kept.string()));
}

void save_array(const HeldArray& array, OutputFile file) {
  const std::vector<float> values = array.make();
  file.append(format_npy_header(array.shape, "f4"));
  file.append(std::as_bytes(std::span(values)));
  file.close();
}

void write_params(OutputFolder& folder, const Job& job) {
  for (const auto& [name, array] : held_arrays(job.model.resolved)) {
    save_array(*array, folder.create(name));
    folder.seal(name);
  }
  OutputFile params = folder.create(resolved_name);
  params.append(format_yaml(job.model.resolved));
  params.close();
  folder.seal(resolved_name);
  folder.write_report(report_of(job, "running"));
}

void record_end(OutputFolder& folder, const Job& job, const std::string& status, const RunResult& result) {
  folder.seal_all();
  folder.write_report(report_of(job, status, &result));
}

void record_failure(OutputFolder& folder, const Job& job, const std::exception& failure) {
  nlohmann::ordered_json report = report_of(job, "failed");
  report["error"] = failure.what();
  report["diverged"] = dynamic_cast<const Diverged*>(&failure) != nullptr;
  folder.seal_all();
  try {
    folder.write_report(report);
  } catch (const std::system_error& error) {
    job.options.warn(error.what());
  }
}

}  // namespace gsyn
