#include "cli/run.hpp"

#include <fmt/core.h>

#include <iostream>

#include "cli/commands.hpp"
#include "cli/progress.hpp"
#include "cli/report.hpp"
#include "cli/signals.hpp"
#include "cli/summary.hpp"
#include "jobs/learned_weights.hpp"
#include "ranks/on_root.hpp"

namespace gsyn {
namespace {

RunResult run_into(const OutputFolder* folder, const Job& job, Runner& runner, Checkpointer& checkpoints, bool speaks) {
  const CreateFile create = std::bind_front(&OutputFolder::create, folder);
  runner.open(create);
  const Index first_step = checkpoints.start(runner);
  if (speaks && first_step > 0) std::cout << "resuming after step " << first_step << std::endl;
  ProgressDisplay display(first_step, job.model.simulation.steps);
  bool signalled = false;
  const auto poll = [&](Index steps) {
    if (speaks) display.show(steps);
    const bool stops = was_told_to_stop();
    signalled = take_save_signal();
    return Runner::Wish{stops, stops || signalled || (folder != nullptr && checkpoints.is_overdue())};
  };
  RunResult result = runner.run(poll, [&](const RunResult& so_far) {
    checkpoints.save(runner, so_far);
    if (speaks && signalled) std::cout << "saved a checkpoint after step " << so_far.steps << std::endl;
  });
  require_numbers(job.model, result);
  save_learned_weights(job, runner.executor(), create);
  if (!result.bad_sample.empty()) throw JointError(InputError::placed_already(result.bad_sample));
  return result;
}

}  // namespace

Index run_job(Job& job, const std::filesystem::path& output, Resume resume, bool quiet) {
  const bool speaks = job.ranks.is_root() && !quiet;
  std::unique_ptr<OutputFolder> folder;
  on_root(job.ranks, [&] {
    folder = open_folder(job, output, resume == Resume::yes);
    return std::string();
  });
  Checkpointer checkpoints(job, folder.get(), resume, quiet);
  if (speaks) std::cout << job.headline() << std::endl;
  std::optional<Runner> runner(std::in_place, job.own, job.program, *job.device.backend, job.ranks);

  // Again, since a library that MPI or a plugin loads, such as LLVM, may have taken the signal.
  listen_for_save_signal();
  if (!was_told_to_stop()) listen_for_stop_signals();
  checkpoints.clear_the_way();
  if (folder) claim_folder(*folder, job);
  RunResult result;
  try {
    if (folder) write_params(*folder, job);
    result = run_into(folder.get(), job, *runner, checkpoints, speaks);
  } catch (const std::exception& error) {
    // The probes' files must be closed before they are sealed.
    runner.reset();
    if (folder) record_failure(*folder, job, error);
    if (folder && !quiet) std::cout << report_hint(output) << std::endl;
    throw;
  }
  if (!folder) return result.steps;
  record_end(*folder, job, result.steps == job.model.simulation.steps ? "done" : "interrupted", result);
  if (quiet) return result.steps;
  print_summary(job, result);
  for (const PlannedFile& file : learned_weight_files(job.model))
    std::cout << "learned weights are in " << file.name << '\n';
  if (checkpoints.latest())
    std::cout << "the newest checkpoint is " << checkpoints.latest()->lexically_relative(output).string() << '\n';
  std::cout << "results are in " << output.string() << '\n' << report_hint(output) << std::endl;
  return result.steps;
}

void run_model(const ModelOptions& options, const std::optional<std::string>& output, bool resume, Group& ranks) {
  const Request request(options, ranks.is_root());
  const std::filesystem::path folder = on_root(ranks, [&] {
    const std::optional<std::filesystem::path> named = output ? *output : request.output_folder(options);
    return (named ? *named : default_output_folder(options.file)).string();
  });
  if (request.sweep) return run_sweep(request, options, folder, resume, ranks);
  Job job(request.root, options, ranks);
  const Index steps = run_job(job, folder, resume ? Resume::yes : Resume::no, false);
  if (steps < job.model.simulation.steps)
    throw std::runtime_error(
        fmt::format("interrupted after step {} of {}; --resume goes on from there", steps, job.model.simulation.steps));
}

}  // namespace gsyn
