#include "interfaces/cli/run.hpp"

#include <fmt/core.h>

#include <iostream>
#include <nlohmann/json.hpp>

#include "files/formats/home_path.hpp"
#include "interfaces/cli/commands.hpp"
#include "interfaces/cli/progress.hpp"
#include "interfaces/cli/report.hpp"
#include "interfaces/cli/signals.hpp"
#include "interfaces/cli/summary.hpp"
#include "interfaces/jobs/epochs.hpp"
#include "interfaces/jobs/learned_weights.hpp"
#include "interfaces/jobs/report.hpp"
#include "interfaces/jobs/run_inputs.hpp"
#include "runtime/ranks/on_root.hpp"

namespace gsyn {
namespace {

// The weights and a checkpoint are saved before any failure is thrown.
RunResult run_into(JobFolder* folder, const Job& job, Runner& runner, Checkpointer& checkpoints, Epochs* epochs,
                   bool is_owner) {
  runner.open(folder != nullptr ? folder->probe_files() : CreateFile());
  const Index first_step = checkpoints.start(runner);
  if (is_owner && first_step > 0) std::cout << "resuming after step " << first_step << std::endl;
  ProgressDisplay display(first_step, job.model.simulation.steps);
  const auto print_epoch = [&](const std::string& line) {
    if (!is_owner) return;
    display.clear();
    std::cout << line << std::endl;
  };
  if (epochs != nullptr) epochs->follow(print_epoch);
  const auto failure = [&]() -> std::exception_ptr {
    if (epochs != nullptr && epochs->failure()) return epochs->failure();
    if (folder == nullptr) return nullptr;
    for (const std::exception_ptr& error : {folder->files().write_failure(), runner.probe_failure()}) {
      if (error) return error;
    }
    return checkpoints.failure();
  };
  bool signalled = false;
  const auto poll = [&](Index steps) {
    if (is_owner) display.show(steps, epochs != nullptr ? epochs->progress_text(steps) : "");
    checkpoints.prepare();
    const bool stops = was_told_to_stop();
    signalled = take_save_signal();
    return Runner::Wish{stops || failure(), stops || signalled || (folder != nullptr && checkpoints.is_overdue())};
  };
  RunResult result = runner.run(poll, [&](const RunResult& so_far) {
    checkpoints.save(runner, so_far);
    if (is_owner && signalled && !checkpoints.failure())
      std::cout << "saved a checkpoint after step " << so_far.steps << std::endl;
  });
  if (epochs == nullptr) require_numbers(job.model, result);
  if (folder != nullptr) folder->release_space();
  std::exception_ptr unsaved;
  OutputFolder* files = folder != nullptr ? &folder->files() : nullptr;
  if (result.steps > 0)
    unsaved = epochs != nullptr ? epochs->save(files) : save_learned_weights(job, runner.executor(), files);
  // A training that has stopped still has its last good weights.
  require_numbers(job.model, result);
  checkpoints.save_last(runner, result, unsaved || failure());
  runner.close_probes(result);
  if (folder != nullptr && !unsaved && result.steps > 0)
    folder->remove_replaced_runs(result, !failure() && result.steps == job.model.simulation.steps);
  if (const std::exception_ptr error = unsaved ? unsaved : failure()) std::rethrow_exception(error);
  if (!result.bad_sample.empty()) throw JointError(InputError::placed_already(result.bad_sample));
  return result;
}

}  // namespace

Index run_job(Job& job, const std::filesystem::path& output, Resume resume, Checksums& checksums, bool in_sweep) {
  const bool is_owner = job.ranks.is_root() && !in_sweep;
  std::unique_ptr<JobFolder> folder;
  on_root(job.ranks, [&] {
    folder = std::make_unique<JobFolder>(job, output, resume == Resume::yes);
    return std::string();
  });
  Checkpointer checkpoints(job, folder.get(), resume, checksums, in_sweep);
  std::optional<Fingerprints> data;
  if (folder && in_sweep) data.emplace(job.model, checksums, true).start_small();
  if (is_owner) std::cout << job.headline() << std::endl;
  std::optional<Runner> runner(std::in_place, job.own, job.program, *job.device.backend, job.ranks);
  std::unique_ptr<Epochs> epochs;
  if (job.model.training) {
    epochs = std::make_unique<Epochs>(job, *runner);
    checkpoints.also_keep(std::bind_front(&Epochs::state, epochs.get()));
  }

  // Again, since a library that MPI or a plugin loads, such as LLVM, may have taken the signal.
  listen_for_save_signal();
  if (!was_told_to_stop()) listen_for_stop_signals();
  RunResult result;
  try {
    if (folder) folder->claim(checkpoints.resumes());
    result = run_into(folder.get(), job, *runner, checkpoints, epochs.get(), is_owner);
  } catch (const std::exception& error) {
    // The probes' files must be closed before they are sealed.
    runner.reset();
    if (folder) folder->record_failure(error);
    if (is_owner) std::cout << report_hint(output) << std::endl;
    throw;
  }
  if (!folder) return result.steps;
  nlohmann::ordered_json record =
      report_of(job, result.steps == job.model.simulation.steps ? "done" : "interrupted", &result);
  if (data) record["inputs"] = inputs_of(job, *data);
  if (epochs) epochs->describe(record);
  folder->record_end(record);
  if (in_sweep) return result.steps;
  print_summary(job, result);
  for (const PlannedFile& file : learned_weight_files(job.model))
    std::cout << "learned weights are in " << file.name << '\n';
  if (epochs) std::cout << epochs->ending_text(output) << '\n';
  if (checkpoints.latest())
    std::cout << "the newest checkpoint is " << checkpoints.latest()->lexically_relative(output).string() << '\n';
  if (!checkpoints.exported().empty())
    std::cout << "its copy for other programs is in " << std::filesystem::proximate(checkpoints.exported()).string()
              << '\n';
  std::cout << "results are in " << output.string() << '\n' << report_hint(output) << std::endl;
  return result.steps;
}

void run_model(const ModelOptions& options, const std::optional<std::string>& output, bool resumes, Group& ranks) {
  const Request request(options, ranks.is_root());
  const std::filesystem::path folder = on_root(ranks, [&] {
    const std::optional<std::filesystem::path> named = output ? expand_home(*output) : request.output_folder(options);
    return (named ? *named : default_output_folder(options.file)).string();
  });
  if (request.sweep) return run_sweep(request, options, folder, resumes, ranks);
  const Resume resume = resumes ? Resume::yes : Resume::no;
  const std::unique_ptr<Job> job = plan_job(request.root, options, folder, resume, ranks);
  Checksums checksums;
  const Index steps = run_job(*job, folder, resume, checksums, false);
  if (steps < job->model.simulation.steps)
    throw std::runtime_error(fmt::format("interrupted after step {} of {}; --resume goes on from there", steps,
                                         job->model.simulation.steps));
}

}  // namespace gsyn
