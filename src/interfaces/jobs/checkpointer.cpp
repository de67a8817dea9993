#include "interfaces/jobs/checkpointer.hpp"

#include <fmt/core.h>

#include "core/text.hpp"
#include "files/params/yaml.hpp"
#include "gsyn/version.hpp"
#include "interfaces/jobs/saved_phases.hpp"
#include "model/checkpoint_export.hpp"
#include "runtime/checkpoint/identity.hpp"
#include "runtime/checkpoint/probe_files.hpp"
#include "runtime/ranks/on_root.hpp"

namespace gsyn {

std::unique_ptr<Job> plan_job(const Value& params, const ModelOptions& options, const std::filesystem::path& output,
                              Resume resume, Group& ranks) {
  auto job = std::make_unique<Job>(params, options, ranks);
  if (ranks.all(resume != Resume::yes || !ranks.is_root() || !ran_in_file_order(output, params, job->model)))
    return job;
  if (ranks.is_root())
    options.warn(
        "the checkpoint's layers updated in the order of the file, and go on so; a new run follows the connections");
  job.reset();
  return std::make_unique<Job>(in_file_order(params), options, ranks);
}

Checkpointer::Checkpointer(Job& job, JobFolder* folder, Resume resume, Checksums& checksums, bool quiet)
    : job_(job), folder_(folder), series_(folder != nullptr ? folder->files().path() : "") {
  const std::string path = on_root(job.ranks, [&] {
    identity_ = identity_of(job_.model);
    fingerprints_.emplace(job_.model, checksums, false);
    return choose(resume, quiet);
  });
  if (path.empty()) {
    job.find_start_weights();
  } else {
    source_.emplace(path, Hdf5File::Mode::read);
    job.start_weights.resume_from(path);
  }
  on_root(job.ranks, [this] {
    if (folder_ != nullptr) folder_->check(resumes());
    if (const auto& exported = job_.model.checkpointing.exported; exported && folder_ != nullptr) {
      if (job_.model.training)
        throw InputError("checkpoint: a training keeps no states, so its checkpoints have no copies");
      std::ranges::for_each(exported->check(folder_->files().path(), resumes() ? source_->number("step").value() : 0),
                            job_.options.warn);
    }
    fingerprints_->start_small();
    return std::string();
  });
}

std::string Checkpointer::choose(Resume resume, bool quiet) {
  if (resume != Resume::no) found_ = series_.newest_good();
  if (!found_.good && !found_.damaged.empty()) {
    throw InputError(fmt::format("--resume: every checkpoint in {} is damaged; remove them to start again",
                                 quote(series_.folder().string())));
  }
  if (!found_.good) {
    if (resume == Resume::yes && !quiet)
      job_.options.warn(fmt::format("there is no checkpoint in {}, so the run starts at its first step",
                                    quote(folder_->files().path().string())));
    refuse_to_lose_work();
    return "";
  }
  const Hdf5File file(*found_.good, Hdf5File::Mode::read);
  if (const std::optional<std::string> objection = objection_to(file)) {
    if (resume == Resume::yes)
      throw InputError(fmt::format("--resume: {} {}", quote(found_.good->string()), *objection));
    found_ = {};
    refuse_to_lose_work();
    return "";
  }
  const Index step = file.number("step").value();
  if (!has_probe_files(file)) {
    job_.options.warn(
        fmt::format("a probe's file was not whole at step {}, so the run goes on from before that", step));
    go_back_to(step - 1);
  } else if (const Index settled = file.number("settled_step").value();
             settled < step && step < job_.model.simulation.steps && !job_.model.embedded) {
    // The earlier run ended within a time block, and chose its routes from that part of it. A run that planned its
    // checkpoints has one at the block's start. At the first step, the source of the weights may be gone. A host
    // would not feed those steps again.
    const bool has_earlier = job_.model.checkpointing.wanted ? std::filesystem::exists(series_.file_at(settled))
                                                             : series_.files().back() != *found_.good;
    if (settled == 0 ? job_.model.simulation.weights_from.empty() : has_earlier) go_back_to(settled);
  }
  if (!found_.good) return "";
  const Hdf5File chosen(*found_.good, Hdf5File::Mode::read);
  for (const Probe& probe : job_.model.probes) {
    for (const std::string& name : names_of(probe.observation.files)) {
      if (restore_probe_file(chosen, name, folder_->files())) continue;
      job_.options.warn(fmt::format("an earlier version of gsyn did not write {}, so it starts after step {}",
                                    quote(name), chosen.number("step").value()));
    }
  }
  return std::filesystem::absolute(*found_.good).string();
}

std::optional<std::string> Checkpointer::objection_to(const Hdf5File& file) {
  if (const std::optional<std::string> keys = difference(file.text("identity"), identity_))
    return "is from a different model: " + *keys;
  if (const Index step = file.number("step").value_or(0); step > job_.own.simulation.steps)
    return fmt::format("follows step {}, and the run has only {}; --steps counts from the start of the whole run", step,
                       job_.model.simulation.steps);
  if (const std::string data = file.optional_text("data"); !data.empty()) {
    if (const std::optional<std::string> change = fingerprints_->change_since(parse_keys(data)))
      return "is from other data: " + *change;
  }
  if (const std::string sum = file.optional_text("weights_from_checksum");
      !sum.empty() && job_.start_weights.differs_from(sum)) {
    return fmt::format(
        "began with other weights than 'simulation.weights_from', {}, has now; start again without --resume, or "
        "rename that source to go on",
        quote(job_.model.simulation.weights_from));
  }
  return std::nullopt;
}

// To the newest checkpoint that follows no later step, or else to the start.
void Checkpointer::go_back_to(Index step) {
  found_.good.reset();
  for (const std::filesystem::path& path : series_.files()) {
    if (std::ranges::count(found_.damaged, path) > 0) continue;
    if (CheckpointSeries::step_of(path) <= step && is_intact_checkpoint(path) &&
        has_probe_files(Hdf5File(path, Hdf5File::Mode::read))) {
      found_.good = path;
      return;
    }
    superseded_.push_back(path);
  }
  // The folder sets them all aside.
  superseded_.clear();
  found_.damaged.clear();
}

void Checkpointer::refuse_to_lose_work() const {
  if (!folder_->files().awaits_resume() || series_.files().empty()) return;
  throw InputError(fmt::format(
      "{} has the checkpoints of a run that did not finish; go on with --resume, or remove them to start again",
      quote(series_.folder().string())));
}

std::vector<StateArray> Checkpointer::state_of(Runner& runner, Index steps) const {
  std::vector<StateArray> arrays = state_arrays(job_.own, job_.program.graph, runner.executor().arena(), steps);
  if (host_state_) append(arrays, host_state_(steps));
  return arrays;
}

Index Checkpointer::start(Runner& runner) {
  for (const std::filesystem::path& damaged : found_.damaged) {
    job_.options.warn("a checkpoint is damaged, so the run goes on from an older one. It is kept as " +
                      quote(CheckpointSeries::set_aside(damaged).string()));
  }
  fixed_arrays_ = hosts_fixed_arrays_ ? *hosts_fixed_arrays_
                                      : arrays_of(job_.fixed_weights,
                                                  fixed_arrays(job_.own, job_.program.graph, runner.executor().arena()),
                                                  job_.ranks.is_root());
  job_.start_weights.close();
  RunResult so_far;
  exported_steps_ = saved_steps_ = so_far.steps = source_ ? source_->number("step").value() : 0;
  const std::vector<StateArray> state = state_of(runner, so_far.steps);
  for (const std::vector<StateArray>* arrays : {&state, &std::as_const(fixed_arrays_)}) {
    for (const StateArray& array : *arrays) bytes_ += float_bytes(checked_count(array.shard.whole));
  }
  if (folder_ != nullptr) folder_->reserve_space(bytes_);
  if (!source_) {
    // A host may still change what the initial step sees.
    if (const auto& exported = job_.model.checkpointing.exported;
        exported && exported->includes_start && !job_.model.embedded) {
      runner.advance(runner.start(), 0, {});
      write_export(runner, 0);
    }
    return 0;
  }
  restore_arrays(*source_, state, source_->text("split") == job_.own.coords.split.text());
  if (hosts_fixed_arrays_) restore_arrays(*source_, fixed_arrays_, true);
  // A layer that only one of the two plans has folded away has no count.
  runner.for_each_count(so_far, [this](const std::string& name, Index& count) {
    const std::optional<Index> saved = source_->number(name);
    count = saved.value_or(0);
    if (folder_ != nullptr && name.starts_with("layers/") && !saved)
      job_.options.warn(fmt::format("the earlier plan did not count {}, so the summary understates it", quote(name)));
  });
  runner.resume(so_far);
  source_.reset();
  resumed_steps_ = so_far.steps;
  return so_far.steps;
}

void Checkpointer::prepare() {
  // A short run must not pay for data that it never reads.
  constexpr std::chrono::seconds short_run{5};
  if (!fingerprints_ || std::chrono::steady_clock::now() - started_ < short_run) return;
  if (!std::exchange(is_prepared_, true)) fingerprints_->start_all();
}

bool Checkpointer::is_overdue() const {
  const double interval = job_.model.checkpointing.seconds;
  return interval > 0 &&
         std::chrono::duration<double>(std::chrono::steady_clock::now() - last_saved_).count() >= interval;
}

void Checkpointer::describe(Hdf5File& file, Runner& runner, RunResult& so_far) const {
  file.add_number("format", checkpoint_format);
  file.add_number("step", so_far.steps);
  file.add_number("settled_step", job_.program.settled_steps(so_far.steps));
  file.add_text("version", std::string(version));
  file.add_text("split", job_.own.coords.split.text());
  file.add_text("params", format_yaml(job_.model.resolved));
  file.add_text("identity", identity_);
  file.add_text("data", format_keys(fingerprints_->record()));
  job_.start_weights.describe(file);
  for (const Connection& c : job_.model.connections) {
    if (const std::string sum = wiring_checksum(c); !sum.empty())
      file.add_text("connections/" + c.name + "/weights_wiring", sum);
  }
  runner.for_each_count(so_far, [&file](const std::string& name, Index& count) { file.add_number(name, count); });
}

std::exception_ptr Checkpointer::write(Runner& runner, RunResult& so_far, bool with_probes) {
  std::vector<StateArray> arrays = state_of(runner, so_far.steps);
  arrays.insert(arrays.end(), fixed_arrays_.begin(), fixed_arrays_.end());
  std::optional<Hdf5File> file;
  std::exception_ptr failure;
  const auto attempt = [&](const auto& work) {
    try {
      if (folder_ != nullptr && !failure) work();
    } catch (const std::system_error&) {
      failure = std::current_exception();
    }
  };
  attempt([&] {
    describe(file.emplace(series_.new_draft(), Hdf5File::Mode::create), runner, so_far);
    with_probes ? save_probe_files(*file, folder_->files()) : leave_out_probe_files(*file);
  });
  if (const std::exception_ptr lost = save_arrays(file && !failure ? &*file : nullptr, arrays, job_.ranks))
    failure = lost;
  attempt([&] {
    file->close();
    found_.good = series_.commit_draft(so_far.steps);
    if (!with_probes) return;
    for (const std::filesystem::path& path : std::exchange(superseded_, {})) {
      if (path != found_.good) std::filesystem::remove(path);
    }
    series_.keep_newest(job_.model.checkpointing.keep +
                        (job_.program.settled_steps(so_far.steps) < so_far.steps ? 1 : 0));
  });
  file.reset();
  if (failure) series_.discard_draft();
  return failure;
}

void Checkpointer::write_export(Runner& runner, Index steps) {
  const CheckpointExport& exported = *job_.model.checkpointing.exported;
  std::vector<StateArray> arrays = state_of(runner, steps);
  arrays.insert(arrays.end(), fixed_arrays_.begin(), fixed_arrays_.end());
  append(arrays, activity_arrays(job_.own, job_.program.graph, runner.executor().arena()));
  CheckpointExport::Arrays whole;
  for (const StateArray& array : arrays) {
    if (exported.wanted.contains(array.name)) whole[array.name] = gather_array(array, job_.ranks);
  }
  owes_export_ = false;
  const Index previous = std::exchange(exported_steps_, steps);
  try {
    if (folder_ != nullptr && !failure_) exported_ = exported.write(folder_->files().path(), previous, steps, whole);
  } catch (const std::runtime_error&) {
    failure_ = std::current_exception();
  }
}

void Checkpointer::save(Runner& runner, RunResult so_far) {
  bool with_probes = true;
  if (folder_ != nullptr) {
    folder_->files().require_held();
    folder_->release_space();
    with_probes = sync_probe_files(folder_->files()) && !runner.probe_failure();
  }
  std::exception_ptr failure = write(runner, so_far, with_probes);
  // The state alone may fit where a probe's backlog does not.
  if (!job_.ranks.all(!(failure && with_probes && folder_->files().write_failure())))
    failure = write(runner, so_far, false);
  if (!failure_) failure_ = failure;
  const Checkpointing& plan = job_.model.checkpointing;
  const Index last = job_.model.simulation.steps;
  // Nobody has asked for the one at the start of the last window.
  const bool is_extra = so_far.steps < last && so_far.steps == job_.program.settled_steps(last) &&
                        (plan.every == 0 || so_far.steps % plan.every != 0);
  // A checkpoint has no activity, so there is none to export until a resumed run has taken a step.
  owes_export_ = plan.exported != nullptr && so_far.steps != resumed_steps_;
  if (owes_export_ && !is_extra) write_export(runner, so_far.steps);
  if (folder_ != nullptr && !failure_ && so_far.steps < job_.model.simulation.steps) folder_->reserve_space(bytes_);
  saved_steps_ = so_far.steps;
  last_saved_ = std::chrono::steady_clock::now();
}

void Checkpointer::save_last(Runner& runner, const RunResult& result, bool needs) {
  if (fingerprints_ && !result.bad_sample.empty()) fingerprints_->leave_out_damaged(result.bad_sample);
  const bool is_outdated = saved_steps_ < result.steps || (result.steps > 0 && !result.bad_sample.empty());
  if (is_outdated && !job_.ranks.all(!needs && !found_.good)) save(runner, result);
  if (owes_export_) write_export(runner, result.steps);
}

}  // namespace gsyn
