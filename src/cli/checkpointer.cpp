#include "cli/checkpointer.hpp"

#include <fmt/core.h>

#include <iostream>

#include "checkpoint/identity.hpp"
#include "core/text.hpp"
#include "gsyn/version.hpp"
#include "params/yaml.hpp"
#include "ranks/on_root.hpp"

namespace gsyn {
namespace {

std::vector<std::string> probe_files(const Model& model) {
  std::vector<std::string> names;
  for (const Probe& probe : model.probes) {
    for (const PlannedFile& file : probe.observation.files) names.push_back(file.name);
  }
  return names;
}

}  // namespace

Checkpointer::Checkpointer(Job& job, OutputFolder* folder, Resume resume, bool quiet)
    : job_(job), folder_(folder), series_(folder != nullptr ? folder->path() : "") {
  const std::string path = on_root(job.ranks, [&] { return choose(resume, quiet); });
  if (!path.empty()) {
    source_.emplace(path, Hdf5File::Mode::read);
    job.start_weights.resume_from(path);
    return;
  }
  job.find_start_weights();
  on_root(job.ranks, [this] {
    refuse_to_lose_start_weights();
    return std::string();
  });
}

std::string Checkpointer::choose(Resume resume, bool quiet) {
  identity_ = identity_of(job_.model);
  if (resume != Resume::no) found_ = series_.newest_good();
  if (!found_.good && !found_.damaged.empty()) {
    throw InputError(fmt::format("--resume: every checkpoint in {} is damaged; remove them to start again",
                                 quote(series_.folder().string())));
  }
  if (!found_.good) {
    if (resume == Resume::yes && !quiet)
      std::cerr << fmt::format("warning: there is no checkpoint in {}, so the run starts at its first step\n",
                               quote(folder_->path().string()));
    refuse_to_lose_work();
    return "";
  }
  const Hdf5File file(*found_.good, Hdf5File::Mode::read);
  const Index step = file.number("step").value_or(0);
  std::optional<std::string> objection = difference(file.text("identity"), identity_);
  if (objection) objection = "is from a different model: " + *objection;
  if (!objection && step > job_.model.simulation.steps)
    objection = fmt::format("follows step {}, and the run has only {}; --steps counts from the start of the whole run",
                            step, job_.model.simulation.steps);
  if (objection && resume == Resume::yes)
    throw InputError(fmt::format("--resume: {} {}", quote(found_.good->string()), *objection));
  if (objection) {
    found_ = {};
    refuse_to_lose_work();
    return "";
  }
  if (const Index settled = file.number("settled_step").value(); settled < step && step < job_.model.simulation.steps)
    go_back_to(settled);
  if (!found_.good) return "";
  const Hdf5File chosen(*found_.good, Hdf5File::Mode::read);
  for (const std::string& name : probe_files(job_.model)) {
    if (const std::optional<Index> bytes = chosen.number("files/" + name)) {
      folder_->go_on_with(name, *bytes);
    } else {
      std::cerr << fmt::format("warning: an earlier version of gsyn did not write {}, so it starts after step {}\n",
                               quote(name), chosen.number("step").value());
    }
  }
  return std::filesystem::absolute(*found_.good).string();
}

// The earlier run ended within a time block, and chose its routes from that part of it.
void Checkpointer::go_back_to(Index step) {
  // The source of the first step's weights may have changed since.
  if (step == 0 && !job_.model.simulation.weights_from.empty()) return;
  const std::filesystem::path earlier = series_.file_at(step);
  if (step > 0 && !(std::filesystem::exists(earlier) && is_intact_checkpoint(earlier))) return;
  superseded_ = std::exchange(found_.good, step > 0 ? std::optional(earlier) : std::nullopt);
}

void Checkpointer::refuse_to_lose_work() const {
  if (!folder_->awaits_resume() || series_.files().empty()) return;
  throw InputError(fmt::format(
      "{} has the checkpoints of a run that did not finish; go on with --resume, or remove them to start again",
      quote(series_.folder().string())));
}

void Checkpointer::refuse_to_lose_start_weights() const {
  for (const std::filesystem::path& file : series_.files()) {
    if (std::error_code gone; std::filesystem::equivalent(job_.start_weights.found(), file, gone))
      throw InputError(fmt::format("the run would replace {}, but reads it; choose another folder with --output",
                                   quote(file.string())));
  }
}

void Checkpointer::clear_the_way() {
  if (folder_ == nullptr) return;
  series_.discard_draft();
  if (superseded_) std::filesystem::remove(*superseded_);
  if (!found_.good) series_.keep_newest(0);
  for (const std::filesystem::path& damaged : found_.damaged) {
    std::cerr << fmt::format(
        "warning: a checkpoint is damaged, so the run goes on from an older one. It is kept as {}\n",
        quote(CheckpointSeries::set_aside(damaged).string()));
  }
}

Index Checkpointer::start(Runner& runner) {
  fixed_arrays_ =
      arrays_of(job_.fixed_weights, fixed_arrays(job_.own, job_.program.plan, runner.executor()), job_.ranks.is_root());
  job_.start_weights.close();
  if (!source_) return 0;
  RunResult so_far;
  so_far.steps = source_->number("step").value();
  restore_arrays(*source_, state_arrays(job_.own, job_.program.plan, runner.executor(), so_far.steps),
                 source_->text("split") == job_.own.seat.split.text());
  // A layer that only one of the two plans has folded away has no count.
  runner.for_each_count(so_far, [this](const std::string& name, Index& count) {
    const std::optional<Index> saved = source_->number(name);
    count = saved.value_or(0);
    if (folder_ != nullptr && name.starts_with("layers/") && !saved)
      std::cerr << fmt::format("warning: the earlier plan did not count {}, so the summary understates it\n",
                               quote(name));
  });
  runner.resume(so_far);
  source_.reset();
  return so_far.steps;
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
  file.add_text("split", job_.own.seat.split.text());
  file.add_text("params", format_yaml(job_.model.resolved));
  file.add_text("identity", identity_);
  job_.start_weights.describe(file);
  for (const std::string& name : probe_files(job_.model)) file.add_number("files/" + name, folder_->sync(name));
  runner.for_each_count(so_far, [&file](const std::string& name, Index& count) { file.add_number(name, count); });
}

void Checkpointer::save(Runner& runner, RunResult so_far) {
  std::vector<StateArray> arrays = state_arrays(job_.own, job_.program.plan, runner.executor(), so_far.steps);
  arrays.insert(arrays.end(), fixed_arrays_.begin(), fixed_arrays_.end());
  if (folder_ == nullptr) {
    save_arrays(nullptr, arrays, job_.ranks);
  } else {
    try {
      Hdf5File file(series_.new_draft(), Hdf5File::Mode::create);
      describe(file, runner, so_far);
      save_arrays(&file, arrays, job_.ranks);
      file.close();
      found_.good = series_.commit_draft(so_far.steps);
    } catch (...) {
      series_.discard_draft();
      throw;
    }
    series_.keep_newest(job_.model.checkpointing.keep +
                        (job_.program.settled_steps(so_far.steps) < so_far.steps ? 1 : 0));
  }
  last_saved_ = std::chrono::steady_clock::now();
}

}  // namespace gsyn
