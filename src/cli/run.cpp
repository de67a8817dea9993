#include "cli/run.hpp"

#include <fmt/core.h>

#include <iostream>
#include <nlohmann/json.hpp>

#include "cli/learned_weights.hpp"
#include "cli/progress.hpp"
#include "cli/signals.hpp"
#include "cli/summary.hpp"
#include "core/text.hpp"
#include "params/yaml.hpp"
#include "ranks/on_root.hpp"

namespace gsyn {
namespace {

std::vector<PlannedFile> planned_files(const Model& model, const std::string& resolved) {
  std::vector<PlannedFile> files = learned_weight_files(model);
  files.insert(files.begin(), {resolved_name, static_cast<double>(resolved.size())});
  const Names names(names_of(files));
  for (const Probe& probe : model.probes) {
    for (const PlannedFile& file : probe.observation.files) {
      if (names.find(file.name))
        throw InputError(probe.place, fmt::format("probe {}: learned weights go to {}, so it needs another name",
                                                  quote(probe.name), quote(file.name)));
      files.push_back(file);
    }
  }
  return files;
}

void claim(OutputFolder& folder, const Job& job) {
  for (const std::filesystem::path& kept : folder.claim(report_of(job, "running")))
    std::cerr << fmt::format("warning: an earlier run did not finish, so its file is kept as {}\n",
                             quote(kept.string()));
}

void write_params(OutputFolder& folder, const Job& job, const std::string& resolved) {
  OutputFile params = folder.create(resolved_name);
  params.append(resolved);
  params.close();
  folder.seal(resolved_name);
  folder.write_report(report_of(job, "running"));
}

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

void record_failure(OutputFolder& folder, const Job& job, const std::exception& failure) {
  nlohmann::ordered_json report = report_of(job, "failed");
  report["error"] = failure.what();
  report["diverged"] = dynamic_cast<const Diverged*>(&failure) != nullptr;
  folder.seal_all();
  try {
    folder.write_report(report);
  } catch (const std::system_error& error) {
    std::cerr << "warning: " << error.what() << '\n';
  }
}

}  // namespace

Index run_job(Job& job, const std::filesystem::path& output, Resume resume, bool quiet) {
  const std::string resolved = format_yaml(job.model.resolved);
  const bool speaks = job.ranks.is_root() && !quiet;
  std::unique_ptr<OutputFolder> folder;
  on_root(job.ranks, [&] {
    folder = std::make_unique<OutputFolder>(output, planned_files(job.model, resolved), job.model.scope.files,
                                            resume == Resume::yes);
    return std::string();
  });
  Checkpointer checkpoints(job, folder.get(), resume, quiet);
  if (speaks) std::cout << job.headline() << std::endl;
  std::optional<Runner> runner(std::in_place, job.own, job.program, *job.device.backend, job.ranks);

  if (!was_told_to_stop()) listen_for_stop_signals();
  checkpoints.clear_the_way();
  if (folder) claim(*folder, job);
  RunResult result;
  try {
    if (folder) write_params(*folder, job, resolved);
    result = run_into(folder.get(), job, *runner, checkpoints, speaks);
  } catch (const std::exception& error) {
    // The probes' files must be closed before they are sealed.
    runner.reset();
    if (folder) record_failure(*folder, job, error);
    throw;
  }
  if (!folder) return result.steps;
  folder->seal_all();
  folder->write_report(report_of(job, result.steps == job.model.simulation.steps ? "done" : "interrupted", &result));
  if (quiet) return result.steps;
  print_summary(job, result);
  for (const PlannedFile& file : learned_weight_files(job.model))
    std::cout << "learned weights are in " << file.name << '\n';
  if (checkpoints.latest())
    std::cout << "the newest checkpoint is " << checkpoints.latest()->lexically_relative(output).string() << '\n';
  std::cout << "results are in " << output.string() << std::endl;
  return result.steps;
}

void run_model(const ModelOptions& options, const std::optional<std::string>& output, bool resume, Group& ranks) {
  const Request request(options);
  const std::filesystem::path folder =
      on_root(ranks, [&] { return output ? *output : default_output_folder(options.file).string(); });
  if (request.sweep) return run_sweep(request, options, folder, resume, ranks);
  Job job(request.root, options, ranks);
  const Index steps = run_job(job, folder, resume ? Resume::yes : Resume::no, false);
  if (steps < job.model.simulation.steps)
    throw std::runtime_error(
        fmt::format("interrupted after step {} of {}; --resume goes on from there", steps, job.model.simulation.steps));
}

}  // namespace gsyn
