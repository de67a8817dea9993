#include "gsyn/simulation.hpp"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "compute/cpu/cpu_backend.hpp"
#include "compute/ops/routes.hpp"
#include "compute/ops/traits.hpp"
#include "compute/wiring/wiring.hpp"
#include "core/text.hpp"
#include "files/formats/home_path.hpp"
#include "interfaces/embed/model_arrays.hpp"
#include "interfaces/embed/options.hpp"
#include "interfaces/embed/thread_scope.hpp"
#include "interfaces/jobs/job_folder.hpp"
#include "interfaces/jobs/learned_weights.hpp"
#include "interfaces/jobs/report.hpp"
#include "model/sections.hpp"

namespace gsyn::embed {
namespace {

Value embeddable_params(const ModelOptions& options, bool has_output) {
  Value params = single_params(options);
  const auto leave_out = [&](const std::string& section, const std::string& reason) {
    if (const Entry* entry = params.entry(section)) options.warn(entry->location.prefix(section + ": " + reason));
    drop_templates_of(params, section);
    params.erase(section);
  };
  leave_out("checkpoint", "only gsyn run writes checkpoints");
  if (const Entry* probes = params.entry("probes"); !has_output && probes != nullptr && !probes->value.entries.empty())
    leave_out("probes", "they are left out, since the simulation has no output folder");
  return params;
}

}  // namespace

class Simulation::Run {
 public:
  Run(const Params& params, const SimulationOptions& given)
      : threads_(checked_threads(given.threads)), stream_(given.stream) {
    const ThreadScope scope(threads_);
    ModelOptions options = options_of(params, warnings_);
    options.device = checked_choice("--device", given.device, {device_choices.begin(), device_choices.end()});
    options.plan.route = checked_choice("--route", given.route, route_choices());
    options.embedding->readable_layers = given.readable;
    job_.emplace(embeddable_params(options, given.output.has_value()), options, alone_);
    // The host may change its working directory.
    if (given.output)
      folder_ = std::make_unique<JobFolder>(*job_, std::filesystem::current_path() / expand_home(*given.output));
    job_->find_start_weights();
    if (folder_) folder_->check(false);
    runner_.emplace(job_->own, job_->program, backend(), alone_);
    job_->start_weights.close();
    arrays_.emplace(job_->own, job_->program.graph, runner_->executor(), backend());
    result_ = runner_->start();
    // The results of an earlier run stay as they are until the first step.
    if (folder_ && !folder_->has_earlier_run()) claim_folder();
  }

  void step(Index count, const std::function<bool()>& should_stop) {
    if (closed_) throw std::logic_error("this simulation is closed, and cannot be stepped");
    if (failure_) std::rethrow_exception(failure_);
    if (count < 0 || count > most_steps - result_.steps)
      throw InputError(fmt::format("step: found {} steps, expected 0 to {}", count, most_steps - result_.steps));
    if (count == 0) return;
    const ThreadScope scope = enter();
    std::exception_ptr hosts_error;
    // The steps under way must end in order, whatever the host's function does.
    const auto poll = [&](Index /*steps*/) {
      try {
        return Runner::Wish{write_failure() || (should_stop && should_stop())};
      } catch (...) {
        hosts_error = std::current_exception();
        return Runner::Wish{true};
      }
    };
    try {
      has_sound_weights_ = false;
      if (folder_ && !folder_->is_claimed()) claim_folder();
      arrays_->take_in_changes();
      result_ = runner_->advance(result_, result_.steps + count, poll);
      require_numbers(job_->model, result_);
      has_sound_weights_ = true;
      if (!result_.bad_sample.empty()) throw InputError::placed_already(result_.bad_sample);
      if (const std::exception_ptr error = write_failure()) std::rethrow_exception(error);
    } catch (...) {
      failure_ = std::current_exception();
      throw;
    }
    if (hosts_error) std::rethrow_exception(hosts_error);
  }

  Values read(const std::string& part, const std::string& variable) {
    const ThreadScope scope = enter();
    return arrays_->read(part, variable);
  }

  std::vector<double> synapses(const std::string& name) {
    const std::vector<gsyn::Connection>& all = job_->own.connections;
    const auto found = std::ranges::find(all, name, &gsyn::Connection::name);
    if (found == all.end())
      throw InputError(fmt::format("there is no connection {}; {}", quote(name), expected_one_of(name, names_of(all))));
    const std::optional<Sparse> listed = traits_of(found->lowered.op).listed_synapses;
    if (!listed || found->lowered.weights_of)
      throw InputError(fmt::format("connection {} is of type {}, expected a sparse one", quote(name), found->type));
    std::vector<double> rows;
    rows.reserve(listed->count() * Wiring::row_length);
    listed->wiring->for_each_rows(read(name, "weights").data, [&rows](std::span<const double> more) {
      rows.insert(rows.end(), more.begin(), more.end());
    });
    return rows;
  }

  void write(const std::string& part, const std::string& variable, const ConstTensorView& values) {
    const ThreadScope scope = enter();
    arrays_->write(part, variable, values);
  }

  Array view(const std::string& part, const std::string& variable) { return arrays_->view(part, variable); }

  void close(bool finished) {
    const ThreadScope scope = enter();
    if (std::exchange(closed_, true) || !folder_) return;
    std::exception_ptr new_failure;
    try {
      if (folder_->is_claimed()) complete_folder(finished);
    } catch (const std::exception& error) {
      folder_->record_failure(error);
      // A step's failure has been thrown once already.
      if (!failure_) new_failure = failure_ = std::current_exception();
    }
    folder_.reset();
    if (new_failure) std::rethrow_exception(new_failure);
  }

  std::string report() const {
    return report_of(*job_, status(), &result_).dump(2, ' ', false, nlohmann::json::error_handler_t::replace);
  }

  Backend& backend() const { return *job_->device.backend; }
  Index steps_done() const { return result_.steps; }
  std::optional<Index> steps_planned() const {
    return job_->model.is_endless() ? std::nullopt : std::optional(job_->model.simulation.steps);
  }
  const std::vector<std::string>& warnings() const { return warnings_; }

 private:
  ThreadScope enter() const {
    backend().follow(stream_);
    return ThreadScope(threads_);
  }

  void claim_folder() {
    folder_->claim(false);
    runner_->open(folder_->probe_files());
    folder_->reserve_space(0);
  }

  std::exception_ptr write_failure() const {
    if (runner_->probe_failure() || !folder_) return runner_->probe_failure();
    return folder_->files().write_failure();
  }

  void complete_folder(bool finished) {
    folder_->release_space();
    // A step that failed at once has learned nothing.
    if (has_sound_weights_ && (result_.steps > 0 || !failure_)) {
      if (const std::exception_ptr error = save_learned_weights(*job_, runner_->executor(), &folder_->files()))
        std::rethrow_exception(error);
    }
    runner_->close_probes(result_);
    if (const std::exception_ptr error = failure_ ? failure_ : write_failure()) std::rethrow_exception(error);
    folder_->remove_replaced_runs(result_, finished && status() == "done");
    folder_->record_end(report_of(*job_, status(), &result_));
  }

  std::string status() const {
    if (failure_) return "failed";
    if (!closed_) return "running";
    return result_.steps < steps_planned().value_or(0) ? "interrupted" : "done";
  }

  int threads_;
  void* stream_;
  std::vector<std::string> warnings_;
  Group alone_;
  std::optional<Job> job_;
  std::unique_ptr<JobFolder> folder_;
  std::optional<Runner> runner_;
  std::optional<ModelArrays> arrays_;
  RunResult result_;
  std::exception_ptr failure_;
  bool has_sound_weights_ = true;
  bool closed_ = false;
};

Simulation::Simulation(const Params& params, const SimulationOptions& options)
    : run_(std::make_unique<Run>(params, options)) {}

Simulation::Simulation(Simulation&& other) noexcept = default;

Simulation& Simulation::operator=(Simulation&& other) noexcept {
  Simulation replaced(std::move(other));
  run_.swap(replaced.run_);
  return *this;
}

Simulation::~Simulation() {
  try {
    if (run_) run_->close(run_->steps_planned().has_value());
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): run.json has it, if that could be written
  }
}

Simulation::Run& Simulation::run() const {
  if (!run_) throw std::logic_error("this Simulation was moved from");
  return *run_;
}

void Simulation::step(std::int64_t count, const std::function<bool()>& should_stop) { run().step(count, should_stop); }
std::int64_t Simulation::steps_done() const { return run().steps_done(); }
std::optional<std::int64_t> Simulation::steps_planned() const { return run().steps_planned(); }
Values Simulation::read(const std::string& part, const std::string& variable) { return run().read(part, variable); }
void Simulation::write(const std::string& part, const std::string& variable, const ConstTensorView& values) {
  run().write(part, variable, values);
}
Array Simulation::view(const std::string& part, const std::string& variable) { return run().view(part, variable); }
std::vector<double> Simulation::synapses(const std::string& connection) { return run().synapses(connection); }
Device Simulation::device() const { return run().backend().device(); }
const std::vector<std::string>& Simulation::warnings() const { return run().warnings(); }
std::string Simulation::report() const { return run().report(); }
void Simulation::close(bool finished) { run().close(finished); }

}  // namespace gsyn::embed
