#include "gsyn/simulation.hpp"

#include <fmt/core.h>

#include <nlohmann/json.hpp>
#include <set>

#include "core/text.hpp"
#include "cpu/cpu_backend.hpp"
#include "embed/arrays.hpp"
#include "embed/options.hpp"
#include "engine/placement.hpp"
#include "jobs/job_folder.hpp"
#include "jobs/learned_weights.hpp"
#include "jobs/report.hpp"
#include "ops/routes.hpp"

namespace gsyn::embed {
namespace {

// OpenMP keeps this number for each of the host's threads, which get theirs back.
class ThreadScope {
 public:
  explicit ThreadScope(int threads) { set_cpu_threads(threads); }
  ThreadScope(const ThreadScope&) = delete;
  ThreadScope& operator=(const ThreadScope&) = delete;
  ~ThreadScope() { set_cpu_threads(hosts_); }

 private:
  int hosts_ = cpu_threads();
};

int threads_of(const SimulationOptions& options) {
  if (options.threads < 0 || options.threads > most_cpu_threads)
    throw InputError(fmt::format("--threads: found {}, expected 1 to {}", options.threads, most_cpu_threads));
  return options.threads > 0 ? options.threads : cpu_threads();
}

Value embeddable_params(const ModelOptions& options, bool has_output) {
  Value params = single_params(options);
  const auto leave_out = [&](const std::string& section, const std::string& reason) {
    if (const Entry* entry = params.entry(section)) options.warn(entry->place.prefix(section + ": " + reason));
    params.erase(section);
  };
  leave_out("checkpoint", "only gsyn run writes checkpoints");
  if (const Entry* probes = params.entry("probes"); !has_output && probes != nullptr && !probes->value.entries.empty())
    leave_out("probes", "they are left out, since the simulation has no output folder");
  return params;
}

bool is_of_connections(const std::string& variable) {
  return variable == "weights" || variable == "bias" || variable.starts_with("parameter_");
}

}  // namespace

class Simulation::Run {
 public:
  Run(const Params& params, const SimulationOptions& given) : threads_(threads_of(given)), stream_(given.stream) {
    const ThreadScope scope(threads_);
    ModelOptions options = options_of(params, warnings_);
    options.device = checked_choice("--device", given.device, {device_choices.begin(), device_choices.end()});
    options.plan.route = checked_choice("--route", given.route, route_choices());
    options.embedding->readable_layers = given.readable;
    job_.emplace(embeddable_params(options, given.output.has_value()), options, alone_);
    if (given.output) folder_ = open_folder(*job_, *given.output);
    job_->find_start_weights();
    runner_.emplace(job_->own, job_->program, backend(), alone_);
    job_->start_weights.close();
    result_ = runner_->start();
    if (!folder_) return;
    claim_folder(*folder_, *job_);
    write_params(*folder_, *job_);
    runner_->open(std::bind_front(&OutputFolder::create, folder_.get()));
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
        return Runner::Wish{should_stop && should_stop()};
      } catch (...) {
        hosts_error = std::current_exception();
        return Runner::Wish{true};
      }
    };
    try {
      take_in_changes();
      result_ = runner_->advance(result_, result_.steps + count, poll);
      require_numbers(job_->model, result_);
      if (!result_.bad_sample.empty()) throw InputError::placed_already(result_.bad_sample);
    } catch (...) {
      failure_ = std::current_exception();
      throw;
    }
    if (hosts_error) std::rethrow_exception(hosts_error);
  }

  Values read(const std::string& part, const std::string& variable) {
    const ThreadScope scope = enter();
    return access().read(find(part, variable));
  }

  void write(const std::string& part, const std::string& variable, const ConstTensorView& values) {
    const ThreadScope scope = enter();
    const Exposed array = find(part, variable);
    if (variable == "activity")
      throw InputError(array.name + ": it cannot be written; write a state, or feed an input layer without a source");
    access().write(array, values);
    note_access(array, variable);
  }

  Array view(const std::string& part, const std::string& variable) {
    const Exposed array = find(part, variable);
    note_access(array, variable);
    Array found = access().view(array);
    found.writable = variable != "activity";
    return found;
  }

  void close() {
    if (std::exchange(closed_, true) || !folder_) return;
    const ThreadScope scope = enter();
    const std::unique_ptr<OutputFolder> folder = std::move(folder_);
    try {
      runner_->close_probes(result_);
      if (!failure_ || !result_.bad_sample.empty())
        save_learned_weights(*job_, runner_->executor(), std::bind_front(&OutputFolder::create, folder.get()));
      if (failure_) std::rethrow_exception(failure_);
    } catch (const std::exception& error) {
      record_failure(*folder, *job_, error);
      // A step's failure has been thrown once already.
      if (failure_) return;
      failure_ = std::current_exception();
      throw;
    }
    record_end(*folder, *job_, status(), result_);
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

  ArrayAccess access() { return {runner_->executor(), backend()}; }

  std::string status() const {
    if (failure_) return "failed";
    if (!closed_) return "running";
    return result_.steps < steps_planned().value_or(0) ? "interrupted" : "done";
  }

  static std::size_t position_of(const std::string& name, const std::string& kind,
                                 const std::vector<std::string>& names) {
    const auto found = std::ranges::find(names, name);
    if (found == names.end())
      throw InputError(fmt::format("there is no {} {}; {}", kind, quote(name), expected_one_of(name, names)));
    return found - names.begin();
  }

  Exposed find(const std::string& part, const std::string& variable) {
    const Model& model = job_->own;
    const Plan& plan = job_->program.plan;
    if (is_of_connections(variable))
      return Exposed::of_connection(model, plan, position_of(part, "connection", names_of(model.connections)),
                                    variable);
    const std::size_t i = position_of(part, "layer", model.layer_names.all());
    const gsyn::Layer& layer = model.layers[i];
    const LayerPlacement& placed = plan.placement->layers[i];
    const std::string subject = "layer " + quote(part);
    if (variable == "activity") {
      if (!layer.read_by_host) throw InputError(subject + " is not among the readable ones");
      return Exposed::of_layer(
          layer, variable, placed.activity.with(placed.activity.layout.at_step(runner_->executor().latest_frame())));
    }
    if (variable == "input") {
      if (!placed.fed.buffer) throw InputError(subject + " cannot be fed; expected one of type input without a source");
      return Exposed::of_layer(layer, variable, placed.fed);
    }
    std::vector<std::string> names = layer.dynamics.states;
    names.emplace_back("activity");
    const std::size_t state = blame({}, subject, [&] { return position_of(variable, "variable", names); });
    return Exposed::of_layer(layer, variable, placed.states[state]);
  }

  // Kernels keep what they have made of weights and inputs. States are read anew on every step.
  void note_access(const Exposed& array, const std::string& variable) {
    if (is_of_connections(variable)) touched_weights_.insert(*array.operand.buffer);
    if (variable == "input") touched_inputs_.insert(*array.operand.buffer);
  }

  void take_in_changes() {
    Executor& executor = runner_->executor();
    if (!touched_weights_.empty()) executor.pack_weights();
    if (!touched_weights_.empty() || !touched_inputs_.empty()) executor.refresh_held();
    // The host may write again through any view that it still has.
    for (std::set<BufferId>* touched : {&touched_weights_, &touched_inputs_})
      std::erase_if(*touched, [&](BufferId buffer) { return executor.memory(buffer).use_count() == 1; });
  }

  int threads_;
  void* stream_;
  std::vector<std::string> warnings_;
  Group alone_;
  std::optional<Job> job_;
  std::unique_ptr<OutputFolder> folder_;
  std::optional<Runner> runner_;
  RunResult result_;
  std::set<BufferId> touched_weights_;
  std::set<BufferId> touched_inputs_;
  std::exception_ptr failure_;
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
    if (run_) run_->close();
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
Device Simulation::device() const { return run().backend().device(); }
const std::vector<std::string>& Simulation::warnings() const { return run().warnings(); }
std::string Simulation::report() const { return run().report(); }
void Simulation::close() { run().close(); }

}  // namespace gsyn::embed
