#include "gsyn/simulation.hpp"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "compute/ops/routes.hpp"
#include "compute/ops/traits.hpp"
#include "compute/wiring/wiring.hpp"
#include "core/text.hpp"
#include "files/formats/home_path.hpp"
#include "files/params/yaml.hpp"
#include "interfaces/embed/nir_model.hpp"
#include "interfaces/embed/options.hpp"
#include "interfaces/embed/sequence_plan.hpp"
#include "interfaces/embed/stop_request.hpp"
#include "interfaces/embed/thread_scope.hpp"
#include "interfaces/jobs/checkpointer.hpp"
#include "interfaces/jobs/epochs.hpp"
#include "interfaces/jobs/learned_weights.hpp"
#include "interfaces/jobs/report.hpp"
#include "model/sections.hpp"

namespace gsyn::embed {
namespace {

Value embeddable_params(const ModelOptions& options, bool has_output) {
  Value params = single_params(options);
  const auto leave_out = [&](const std::string& section, const std::string& subject) {
    if (const Entry* entry = params.entry(section))
      options.warn(entry->location.prefix(
          fmt::format("{}: {} left out, since the simulation has no output folder", section, subject)));
    drop_templates_of(params, section);
    params.erase(section);
  };
  if (has_output) return params;
  leave_out("checkpoint", "it is");
  if (const Entry* probes = params.entry("probes"); probes != nullptr && !probes->value.entries.empty())
    leave_out("probes", "they are");
  return params;
}

void mark_readable(Model& model, const std::optional<std::vector<std::string>>& names) {
  for (const std::string& name : names.value_or(model.layer_names.all())) {
    const std::optional<std::size_t> layer = model.layer_names.find(name);
    if (!layer)
      throw InputError(fmt::format("readable: there is no layer {}; {}", quote(name),
                                   expected_one_of(name, model.layer_names.all())));
    model.layers[*layer].read_by_host = true;
  }
}

}  // namespace

class Simulation::Run {
 public:
  Run(const Params& params, const SimulationOptions& given)
      : threads_(checked_threads(given.threads)), stream_(given.stream), has_output_(given.output.has_value()) {
    const ThreadScope scope(threads_);
    if (given.resume && !has_output_) throw InputError("resume: it needs the output folder that has the checkpoints");
    // The host may change its working directory.
    const std::filesystem::path output = std::filesystem::current_path() / expand_home(given.output.value_or(""));
    const ModelOptions options = model_options(params, given, output);
    const Resume resume = given.resume ? Resume::yes : Resume::no;
    job_ = plan_job(embeddable_params(options, has_output_), options, output, resume, alone_);
    if (has_output_) {
      folder_ = std::make_unique<JobFolder>(*job_, output, given.resume);
      checkpoints_.emplace(*job_, folder_.get(), resume, checksums_, false);
    } else {
      job_->find_start_weights();
    }
    stepper_.emplace(job_->own, job_->program, backend(), alone_);
    job_->start_weights.close();
    arrays_.emplace(*job_, *stepper_, folded_);
    if (given.train) epochs_.emplace(*job_, runner()).follow();
    // Its figures come through a probe.
    if (given.train && !has_output_) runner().open({});
    // The results of an earlier run stay as they are until the first step.
    if (folder_ && (checkpoints_->resumes() || !folder_->has_earlier_run())) claim_folder();
  }

  void step(Index count, const std::function<bool()>& should_stop) {
    require_steppable();
    const Index left = job_->own.simulation.steps - steps_done();
    if (count < 0 || count > left) throw InputError(fmt::format("step: found {} steps, expected 0 to {}", count, left));
    if (const Index batch = epochs_ ? job_->model.training->sample_steps() : 1; count % batch != 0)
      throw InputError(fmt::format("step: found {} steps, expected a multiple of the {} of a batch", count, batch));
    if (count == 0) return;
    const ThreadScope scope = enter();
    StopRequest stop(should_stop);
    const auto poll = [&](Index steps) {
      polled_steps_ = steps;
      const bool saves = checkpoints_ && job_->model.checkpointing.wanted;
      if (saves) checkpoints_->prepare();
      return Runner::Wish{side_failure() || stop.is_made(), saves && checkpoints_->is_overdue()};
    };
    try {
      has_sound_weights_ = false;
      if (folder_ && !folder_->is_claimed()) claim_folder();
      arrays_->before_steps();
      stepper_->advance(steps_done() + count, poll, [this](const RunResult& so_far) { save(so_far); });
      arrays_->after_steps();
      require_numbers(job_->model, result());
      has_sound_weights_ = true;
      if (!result().bad_sample.empty()) throw InputError::placed_already(result().bad_sample);
      if (const std::exception_ptr error = side_failure()) std::rethrow_exception(error);
    } catch (...) {
      failure_ = std::current_exception();
      throw;
    }
    stop.rethrow();
  }

  void reset() {
    if (closed_) throw std::logic_error("this simulation is closed, and cannot be reset");
    require_own_time("reset");
    const ThreadScope scope = enter();
    arrays_->before_steps();
    stepper_->restart();
    polled_steps_ = 0;
    failure_ = nullptr;
  }

  std::vector<Values> run_sequences(const std::vector<Sequences>& inputs, const SequenceOptions& options,
                                    const std::function<bool()>& should_stop) {
    if (!options.reset) {
      require_steppable();
      require_own_time("a call without a reset");
    }
    const ThreadScope scope = enter();
    const SequenceCall call(arrays_->model(), inputs, options, sequence_defaults_, steps_done());
    if (!sequences_ || !sequences_->suits(call.form)) sequences_.emplace(call.form, *job_, *stepper_, *arrays_);
    StopRequest stop(should_stop);
    if (!options.reset) arrays_->before_steps();
    std::vector<Values> outputs =
        sequences_->run(call, [&stop](Index /*steps*/) { return Runner::Wish{stop.is_made()}; });
    if (!options.reset) arrays_->after_steps();
    stop.rethrow();
    return outputs;
  }

  std::string save_checkpoint() {
    if (!has_output_) throw InputError("a checkpoint needs an output folder");
    require_steppable();
    if (steps_done() == 0) throw InputError("a checkpoint follows a step, and none has been taken");
    const ThreadScope scope = enter();
    stepper_->arrays().take_in_changes();
    save(result());
    if (checkpoints_->failure()) std::rethrow_exception(failure_ = checkpoints_->failure());
    return checkpoints_->latest()->string();
  }

  Values read(const std::string& part, const std::string& variable) {
    const ThreadScope scope = enter();
    return arrays_->read(part, variable);
  }

  std::vector<double> synapses(const std::string& name) {
    const std::vector<gsyn::Connection>& all = arrays_->model().connections;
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
    has_unsaved_writes_ = true;
  }

  Array view(const std::string& part, const std::string& variable) {
    const ThreadScope scope = enter();
    return arrays_->view(part, variable);
  }

  void close(bool finished) {
    const ThreadScope scope = enter();
    if (std::exchange(closed_, true)) return;
    std::exception_ptr new_failure;
    try {
      if (folder_ && folder_->is_claimed()) complete_folder(finished);
      if (!folder_ && epochs_) runner().close_probes(stepper_->result());
    } catch (const std::exception& error) {
      if (folder_) folder_->record_failure(error);
      // A step's failure has been thrown once already.
      if (!failure_) new_failure = failure_ = std::current_exception();
    }
    checkpoints_.reset();
    folder_.reset();
    if (epochs_) {
      epochs_->restore_best();
      arrays_->after_steps();
    }
    if (new_failure) std::rethrow_exception(new_failure);
  }

  std::string report() const {
    nlohmann::ordered_json all = record();
    if (epochs_) all.update({{"epoch_steps", job_->model.training->epoch_steps()}, {"epochs", epochs_->history()}});
    try {
      if (failure_) std::rethrow_exception(failure_);
    } catch (const std::exception& error) {
      all["error"] = error.what();
    }
    return all.dump(2, ' ', false, nlohmann::json::error_handler_t::replace);
  }

  Progress progress() const {
    const Index steps = std::max(polled_steps_, steps_done());
    const std::string figures = epochs_ ? epochs_->progress_text(steps) : "";
    return {steps, figures.substr(0, figures.rfind(", "))};
  }

  std::string resolved_params() const { return format_yaml(job_->model.resolved); }
  Backend& backend() const { return *job_->device.backend; }
  Index steps_done() const { return result().steps; }
  std::optional<Index> steps_planned() const {
    return job_->model.is_endless() ? std::nullopt : std::optional(job_->model.simulation.steps);
  }
  const std::vector<std::string>& warnings() const { return warnings_; }

 private:
  Runner& runner() { return stepper_->runner(); }
  const RunResult& result() const { return stepper_->result(); }

  ModelOptions model_options(const Params& params, const SimulationOptions& given,
                             const std::filesystem::path& output) {
    ModelOptions options = options_of(params, warnings_, has_output_ ? std::optional(output) : std::nullopt);
    options.device = checked_choice("--device", given.device, {device_choices.begin(), device_choices.end()});
    options.plan.route = checked_choice("--route", given.route, route_choices());
    if (is_nir(params)) {
      options.translate = [this, file = options.file, flags = params.nir] {
        NirModel model = read_nir_model(file, flags);
        append(warnings_, model.warnings);
        sequence_defaults_ = {model.outputs, true};
        return std::move(model.params);
      };
    } else if (!params.nir.empty()) {
      throw InputError("nir: these flags are for a .nir file");
    }
    options.embedding->prepare = [this, readable = given.readable](Model& model) {
      mark_readable(model, readable);
      folded_.fold(model);
    };
    if (!given.train) return options;
    if (given.readable && !given.readable->empty()) throw InputError("readable: a training keeps no activity");
    // It is planned just as the command's is.
    options.purpose = Purpose::train;
    options.embedding.reset();
    options.file = std::filesystem::absolute(options.file).string();
    return options;
  }

  void require_steppable() const {
    if (closed_) throw std::logic_error("this simulation is closed, and cannot be stepped");
    if (failure_) std::rethrow_exception(failure_);
  }

  void require_own_time(const std::string& action) const {
    if (epochs_) throw InputError(action + " is not for a training, whose samples each start from rest");
    if (has_output_)
      throw InputError(action +
                       " is for a simulation without an output folder, whose files follow one run step by step");
  }

  ThreadScope enter() const {
    backend().follow(stream_);
    return ThreadScope(threads_);
  }

  void claim_folder() {
    folder_->claim(checkpoints_->resumes());
    runner().open(folder_->probe_files());
    checkpoints_->keep_fixed(arrays_->fixed_weights());
    checkpoints_->also_keep([this](Index steps) { return epochs_ ? epochs_->state(steps) : arrays_->fed_values(); });
    checkpoints_->start(runner());
    stepper_->result() = runner().start();
  }

  void save(const RunResult& so_far) {
    checkpoints_->save(runner(), so_far);
    has_unsaved_writes_ = false;
  }

  // Of a file or of a validation.
  std::exception_ptr side_failure() {
    if (epochs_ && epochs_->failure()) return epochs_->failure();
    if (runner().probe_failure() || !folder_) return runner().probe_failure();
    return folder_->files().write_failure() ? folder_->files().write_failure() : checkpoints_->failure();
  }

  void complete_folder(bool finished) {
    folder_->release_space();
    std::exception_ptr unsaved;
    // A training that has stopped still has its last good weights, and a step that failed at once has learned nothing.
    if (epochs_ && steps_done() > 0) unsaved = epochs_->save(&folder_->files());
    if (!epochs_ && has_sound_weights_ && (steps_done() > 0 || !failure_))
      unsaved = save_learned_weights(*job_, runner().executor(), &folder_->files());
    if (has_sound_weights_ && has_unsaved_writes_ && checkpoints_->latest()) {
      stepper_->arrays().take_in_changes();
      save(result());
    } else if (has_sound_weights_) {
      checkpoints_->save_last(runner(), result(), job_->model.checkpointing.wanted || unsaved);
    }
    if (unsaved) std::rethrow_exception(unsaved);
    runner().close_probes(stepper_->result());
    if (const std::exception_ptr error = failure_ ? failure_ : side_failure()) std::rethrow_exception(error);
    folder_->remove_replaced_runs(result(), finished && status() == "done");
    folder_->record_end(record());
  }

  nlohmann::ordered_json record() const {
    nlohmann::ordered_json record = report_of(*job_, status(), &result());
    if (epochs_) epochs_->describe(record);
    return record;
  }

  std::string status() const {
    if (failure_) return "failed";
    if (!closed_) return "running";
    return steps_done() < steps_planned().value_or(0) ? "interrupted" : "done";
  }

  int threads_;
  void* stream_;
  bool has_output_;
  std::vector<std::string> warnings_;
  Group alone_;
  SequenceDefaults sequence_defaults_;
  std::unique_ptr<Job> job_;
  FoldedNorms folded_;
  std::unique_ptr<JobFolder> folder_;
  Checksums checksums_;
  std::optional<Checkpointer> checkpoints_;
  std::optional<Stepper> stepper_;
  std::optional<NamedArrays> arrays_;
  std::optional<Epochs> epochs_;
  std::optional<SequencePlan> sequences_;
  std::exception_ptr failure_;
  Index polled_steps_ = 0;  // ahead of the result while steps are under way
  bool has_sound_weights_ = true;
  bool has_unsaved_writes_ = false;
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
void Simulation::reset() { run().reset(); }
std::vector<Values> Simulation::operator()(const std::vector<Sequences>& inputs, const SequenceOptions& options,
                                           const std::function<bool()>& should_stop) {
  return run().run_sequences(inputs, options, should_stop);
}
std::string Simulation::save_checkpoint() { return run().save_checkpoint(); }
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
std::string Simulation::resolved_params() const { return run().resolved_params(); }
Progress Simulation::progress() const { return run().progress(); }
void Simulation::close(bool finished) { run().close(finished); }

}  // namespace gsyn::embed
