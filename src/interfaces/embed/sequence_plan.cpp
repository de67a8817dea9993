#include "interfaces/embed/sequence_plan.hpp"

#include <fmt/core.h>

#include "core/text.hpp"

namespace gsyn::embed {
namespace {

// So that one plan serves any call, its sources have more samples than a call can have, in whole batches.
Index stored_samples(const Model& model, const SequenceCall::Form& form) {
  constexpr Index most_samples = Index{1} << 39;
  constexpr Index most_values = Index{1} << 52;
  Index samples = most_samples;
  for (const SequenceCall::Input& input : form.inputs)
    samples = std::min(samples, most_values / input.sample_frames / model.layers[input.layer].shape.neurons());
  return round_up(std::max<Index>(samples, 1), model.simulation.batch);
}

}  // namespace

SequencePlan::SequencePlan(SequenceCall::Form form, const Job& job, Stepper& main, NamedArrays& arrays)
    : form_(std::move(form)), main_(main), arrays_(arrays), described_(arrays.model()), version_(arrays.version()) {
  ModelOptions options = job.options;
  options.purpose = Purpose::run;
  options.device = device_name(job.device.backend->device());
  // The resolved params list them, and the simulation has given its warnings.
  options.plugins.clear();
  options.warn = [](const std::string& /*warning*/) {};
  options.embedding = {std::bind_front(&SequencePlan::prepare, this)};
  for (const SequenceCall::Output& output : form_.outputs)
    targets_.push_back({described_.layers[output.layer].shape, form_.features_first});
  job_.emplace(params(), options, alone_);
  stepper_.emplace(job_->own, job_->program, *job_->device.backend, alone_);
  stepper_->runner().open({});
  // Those were normalised once more as they were loaded.
  needs_weights_ = std::ranges::any_of(described_.connections, [](const auto& c) { return !c.normalisers.empty(); });
}

bool SequencePlan::suits(const SequenceCall::Form& form) {
  return form == form_ && (!has_trained_parameters_ || version_ == arrays_.version());
}

Value SequencePlan::params() {
  Value params = described_.resolved;
  for (const char* section : {"probes", "checkpoint", "training"}) params.erase(section);
  for (const char* key : {"steps", "duration", "weights_from"}) params.find("simulation")->erase(key);
  Value& layers = *params.find("layers");
  add_sources(layers);
  add_trained_parameters(layers);
  for (const gsyn::Layer& layer : described_.layers) {
    Value* keys = layers.find(layer.name);
    if (form_.reset && keys != nullptr && !layer.dynamics.source && keys->entry("restart_on") == nullptr)
      keys->set("restart_on", Value::scalar(described_.layers[form_.inputs[0].layer].name));
  }
  return params;
}

void SequencePlan::add_sources(Value& layers) {
  for (const SequenceCall::Input& input : form_.inputs) {
    const gsyn::Layer& layer = described_.layers[input.layer];
    Extents shape = frame_shape(layer.shape, form_.features_first);
    shape.insert(shape.begin(), {stored_samples(described_, form_), input.sample_frames});
    Value& keys = *layers.find(layer.name);
    const Names kept(
        {"shape", "border", "phase", "restart_on", "mask", "inverse_mask", "step_zero", "scale", "normalise"});
    std::erase_if(keys.entries, [&kept](const Entry& entry) { return !kept.find(entry.key); });
    const auto set = [&keys](const char* key, const std::string& text) { keys.set(key, Value::scalar(text)); };
    set("type", "input");
    set("source", sources_.emplace_back(shape, input.of_spikes).path().string());
    set("sequence", "true");
    set("hold", std::to_string(frame_steps_of(layer)));
    set("features", form_.features_first ? "first" : "last");
    set("shuffle", "false");
  }
}

// As a trained model's file gives them.
void SequencePlan::add_trained_parameters(Value& layers) {
  for (const TrainedArray& array : described_.training ? described_.training->arrays : std::vector<TrainedArray>()) {
    if (!array.of_layer) continue;
    const std::string& name = described_.layers[array.part].name;
    const std::vector<float> values = arrays_.read(name, array.key).data;
    Value list(Value::Kind::list);
    for (const double value : values) list.items.push_back(Value::scalar(fmt::format("{}", value)));
    layers.find(name)->set(array.key, values.size() == 1 ? Value::scalar(fmt::format("{}", values[0])) : list);
    has_trained_parameters_ = true;
  }
}

void SequencePlan::prepare(Model& model) {
  for (gsyn::Connection& c : model.connections) {
    for (const auto& [path, key, weights] : keyed_weights(c)) {
      weights->drawn.reset();
      weights->open = [this, name = c.name, which = key, shape = weights->shape] {
        return Weights::of(shape, arrays_.weights(name, which)).open();
      };
    }
  }
  for (const gsyn::Layer& layer : described_.layers) {
    if (!form_.reset && layer.read_by_host) model.layers[*model.layer_names.find(layer.name)].read_by_host = true;
  }
  for (std::size_t i = 0; i < form_.outputs.size(); ++i) {
    const SequenceCall::Output& output = form_.outputs[i];
    const gsyn::Layer& named = described_.layers[output.layer];
    const std::size_t layer = *model.layer_names.find(named.name);
    const Variable variable = output.state ? Variable{Variable::Kind::state, *output.state} : Variable{};
    const auto open = [this, i](const CreateFile& /*create*/) { return sink_into(targets_[i]); };
    model.probes.push_back({{fmt::format("output/{}", i), "record", named.location},
                            {{{layer, variable, {}, model.extent_of(layer)}}, {}, {}, open}});
  }
  fold_for_host(model);
}

std::vector<Values> SequencePlan::run(const SequenceCall& call, const Runner::Poll& poll) {
  const Index batch = described_.simulation.batch;
  const Index first = form_.reset ? 0 : main_.result().steps;
  const auto placement = [&](Index frame_steps) {
    return Placement{call.steps / frame_steps, call.samples, call.batch_first, batch,
                     form_.reset ? std::nullopt : std::optional(first / frame_steps)};
  };
  auto source = sources_.begin();
  for (std::size_t i = 0; i < form_.inputs.size(); ++i)
    (source++)->show(call.values[i], placement(frame_steps_of(described_.layers[form_.inputs[i].layer])));
  std::vector<Values> outputs;
  for (SequenceTarget& target : targets_) {
    Extents shape = frame_shape(target.shape, form_.features_first);
    shape.insert(shape.begin(), {call.steps, call.samples});
    if (call.batch_first) std::swap(shape[0], shape[1]);
    target.data = outputs.emplace_back(Values{std::vector<float>(checked_count(shape)), shape}).data.data();
    target.placement = placement(1);
  }

  if (const Index version = arrays_.version(); std::exchange(version_, version) != version || needs_weights_)
    stepper_->reload();
  // An unfinished call may have learned something.
  needs_weights_ = true;
  if (form_.reset) {
    // The device's clock takes the count of samples from here, and lets the rest of a short batch idle.
    const gsyn::Layer& input = job_->model.layers[*job_->model.layer_names.find(call.values[0].layer)];
    const std::vector<SampleSchedule>& schedules = job_->model.schedules;
    job_->own.schedules[std::ranges::find(schedules, input.dynamics.source->stream.schedule) - schedules.begin()]
        .samples = call.samples;
    stepper_->restart();
  } else {
    stepper_->take_over(main_);
  }
  const Index end = first + ceil_div(call.samples, batch) * call.steps;
  stepper_->advance(end, poll);
  const RunResult& result = stepper_->result();
  require_numbers(job_->model, result);
  if (!result.bad_sample.empty()) throw InputError::placed_already(result.bad_sample);
  if (result.steps < end) return {};
  form_.reset ? keep_learned_weights() : main_.take_over(*stepper_);
  needs_weights_ = false;
  return outputs;
}

void SequencePlan::keep_learned_weights() {
  for (const gsyn::Connection& c : job_->own.connections) {
    for (const auto& [path, key, weights] : keyed_weights(c)) {
      if (weights->adapts) arrays_.set_weights(c.name, key, stepper_->arrays().weights(c.name, key));
    }
  }
}

}  // namespace gsyn::embed
