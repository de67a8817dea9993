#include "interfaces/jobs/job_folder.hpp"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "core/text.hpp"
#include "files/formats/npy_header.hpp"
#include "files/params/yaml.hpp"
#include "interfaces/jobs/earlier_runs.hpp"
#include "interfaces/jobs/learned_weights.hpp"
#include "interfaces/jobs/report.hpp"
#include "interfaces/jobs/trained_model.hpp"
#include "runtime/checkpoint/series.hpp"

namespace gsyn {
namespace {

std::vector<PlannedFile> weight_files(const Model& model) {
  return model.training ? trained_files(model) : learned_weight_files(model);
}

std::vector<PlannedFile> planned_files(const Model& model) {
  std::vector<PlannedFile> files = weight_files(model);
  files.insert(files.begin(), {resolved_name, static_cast<double>(format_yaml(model.resolved).size())});
  for (const auto& [name, array] : held_arrays(model.resolved))
    files.push_back({name, static_cast<double>(float_bytes(checked_count(array->shape)))});
  Names names(names_of(files));
  for (const Probe& probe : model.probes) {
    for (const PlannedFile& file : probe.observation.files) {
      if (names.find(file.name))
        throw InputError(
            probe.location,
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

JobFolder::JobFolder(const Job& job, const std::filesystem::path& path, bool may_resume)
    : job_(job), files_(path, planned_files(job.model), job.model.scope.files, may_resume) {}

bool JobFolder::has_earlier_run() const {
  return !files_.listed().empty() || !CheckpointSeries(files_.path()).files().empty();
}

void JobFolder::check(bool resumes) const {
  std::vector<std::filesystem::path> moved = CheckpointSeries(files_.path()).files();
  for (const PlannedFile& file : files_.planned()) moved.push_back(files_.path() / file.name);
  for (const std::filesystem::path& source : resumes ? decltype(moved)() : job_.start_weights.files()) {
    for (const std::filesystem::path& file : moved) {
      if (std::error_code gone; std::filesystem::equivalent(source, file, gone))
        throw InputError(fmt::format("the run would replace {}, but reads it; choose another folder with --output",
                                     quote(file.string())));
    }
  }
  const std::set<std::string> kept = files_to_set_aside(files_, resumes);
  files_.check_space(
      [&](const std::string& name) { return !kept.contains(name) && (resumes || files_.listed().at(name)); });
}

void JobFolder::claim(bool resumes) {
  resumes_ = resumes;
  CheckpointSeries(files_.path()).discard_draft();
  set_aside_ = set_aside_earlier_run(files_, resumes);
  for (const std::filesystem::path& kept : files_.claim(report_of(job_, "running")))
    job_.options.warn("an earlier run did not finish, so its file is kept as " + quote(kept.string()));
  is_claimed_ = true;
  for (const auto& [name, array] : held_arrays(job_.model.resolved)) {
    save_array(*array, files_.create(name));
    files_.seal(name);
  }
  OutputFile params = files_.create(resolved_name);
  params.append(format_yaml(job_.model.resolved));
  params.close();
  files_.seal(resolved_name);
  files_.update_record(report_of(job_, "running"));
}

void JobFolder::reserve_space(Index checkpoint_bytes) {
  constexpr Index headers_and_record = Index{256} << 10;
  Index bytes = 0;
  for (const PlannedFile& file : weight_files(job_.model)) bytes += static_cast<Index>(file.bytes);
  if (bytes > 0 || job_.model.checkpointing.wanted)
    reserve_ = SpaceReserve(files_.path(), bytes + checkpoint_bytes + headers_and_record);
}

void JobFolder::remove_replaced_runs(const RunResult& result, bool finished) {
  std::vector<std::filesystem::path> replaced;
  if (finished) {
    replaced = earlier_runs_in(files_.path());
  } else if (resumes_ && set_aside_ && record_in(*set_aside_).value("steps", result.first_step) <= result.steps) {
    // They were this run's own weights, which it has trained further.
    replaced = {*set_aside_};
  }
  if (replaced.empty()) return;
  sync_to_disk(files_.path());
  SavedWork own{AdaptingConnections(job_.model.resolved), !CheckpointSeries(files_.path()).files().empty()};
  own.steps = result.steps;
  // Weights that were never changed replace no trained ones.
  for (const Connection& c : job_.model.connections) {
    if (c.learning && c.learning->changes.phase >= result.steps) own.connections.learning.erase(c.declared_name());
  }
  for (const PlannedFile& file : job_.model.training ? trained_files(job_.model) : std::vector<PlannedFile>())
    own.trained_files.insert(file.name);
  for (const std::filesystem::path& earlier : replaced) remove_if_replaced(earlier, own, job_.model.scope.files);
}

void JobFolder::record_end(const nlohmann::ordered_json& record) {
  release_space();
  files_.seal_all();
  files_.update_record(record);
  if (set_aside_ && (!record_in(*set_aside_).empty() || !CheckpointSeries(*set_aside_).files().empty())) {
    job_.options.warn("this run does not replace the weights or checkpoints of the one before, which are kept in " +
                      quote(set_aside_->string()));
  }
}

void JobFolder::record_failure(const std::exception& failure) {
  nlohmann::ordered_json record = report_of(job_, "failed");
  record["error"] = failure.what();
  record["diverged"] = dynamic_cast<const Diverged*>(&failure) != nullptr;
  try {
    if (is_claimed_) record_end(record);
  } catch (const std::runtime_error& error) {
    job_.options.warn(error.what());
  }
}

void save_array(const HeldArray& array, OutputFile file) {
  const std::vector<float> values = array.make();
  file.append(format_npy_header(array.shape, "f4"));
  file.append(std::as_bytes(std::span(values)));
  file.close();
}

}  // namespace gsyn
