#include <fmt/core.h>

#include <atomic>
#include <csignal>
#include <iostream>
#include <nlohmann/json.hpp>

#include "cli/learned_weights.hpp"
#include "cli/progress.hpp"
#include "cli/summary.hpp"
#include "core/text.hpp"
#include "output/output_folder.hpp"
#include "params/yaml.hpp"

namespace gsyn {
namespace {

constexpr const char* resolved_name = "resolved.yaml";

std::atomic<bool> stop_requested = false;

// The first signal lets the run close its files. A second one ends the process at once.
void stop_on_signals() {
  struct sigaction action {};
  action.sa_handler = [](int /*signal*/) { stop_requested = true; };
  action.sa_flags = static_cast<int>(SA_RESETHAND | SA_RESTART);
  const auto require = [](bool succeeded) {
    if (!succeeded) throw std::system_error(errno, std::generic_category(), "cannot handle signals");
  };
  struct sigaction hangup {};
  require(sigaction(SIGHUP, nullptr, &hangup) == 0);
  const bool under_nohup = hangup.sa_handler == SIG_IGN;
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) {
    if (signal != SIGHUP || !under_nohup) require(sigaction(signal, &action, nullptr) == 0);
  }
  // The results matter more than a reader of the messages that has gone away.
  require(std::signal(SIGPIPE, SIG_IGN) != SIG_ERR);
}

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

RunResult run_into(OutputFolder& folder, const Job& job, Runner& runner, const std::string& resolved) {
  OutputFile params = folder.create(resolved_name);
  params.append(resolved);
  params.close();
  folder.seal(resolved_name);
  folder.write_report(report_of(job, "running"));

  ProgressDisplay display(job.model.simulation.steps);
  const CreateFile create = std::bind_front(&OutputFolder::create, &folder);
  RunResult result = runner.run(create, [&display](Index steps) {
    display.show(steps);
    return !stop_requested;
  });
  require_numbers(job.model, result);
  save_learned_weights(job.model, runner.executor(), create);
  if (result.bad_sample) std::rethrow_exception(result.bad_sample);
  return result;
}

void record_failure(OutputFolder& folder, const Job& job, const std::string& message) {
  nlohmann::ordered_json report = report_of(job, "failed");
  report["error"] = message;
  folder.seal_all();
  try {
    folder.write_report(report);
  } catch (const std::system_error& error) {
    std::cerr << "warning: " << error.what() << '\n';
  }
}

}  // namespace

void run_model(const ModelOptions& options, const std::optional<std::string>& output) {
  const Job job(options);
  const std::string resolved = format_yaml(job.model.resolved);
  OutputFolder folder(output ? std::filesystem::path(*output) : default_output_folder(options.file),
                      planned_files(job.model, resolved), job.model.scope.files);
  std::cout << job.headline() << std::endl;
  std::optional<Runner> runner(std::in_place, job.model, job.program, *job.device.backend);

  stop_on_signals();
  for (const std::filesystem::path& kept : folder.claim(report_of(job, "running"))) {
    std::cerr << fmt::format("warning: an earlier run did not finish, so its file is kept as {}\n",
                             quote(kept.string()));
  }
  RunResult result;
  try {
    result = run_into(folder, job, *runner, resolved);
  } catch (const std::exception& error) {
    // The probes' files must be closed before they are sealed.
    runner.reset();
    record_failure(folder, job, error.what());
    throw;
  }
  const bool complete = result.steps == job.model.simulation.steps;
  folder.seal_all();
  folder.write_report(report_of(job, complete ? "done" : "interrupted", &result));
  print_summary(job, result);
  for (const PlannedFile& file : learned_weight_files(job.model))
    std::cout << "learned weights are in " << file.name << '\n';
  std::cout << "results are in " << folder.path().string() << std::endl;
  if (!complete) {
    throw std::runtime_error(fmt::format("interrupted after step {} of {}", result.steps, job.model.simulation.steps));
  }
}

}  // namespace gsyn
