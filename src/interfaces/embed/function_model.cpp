#include "interfaces/embed/function_model.hpp"

#include <fmt/core.h>

#include "compute/ops/traits.hpp"
#include "core/text.hpp"
#include "interfaces/embed/options.hpp"
#include "model/build_model.hpp"
#include "model/sections.hpp"
#include "types/training/trainable.hpp"

namespace gsyn::embed {
namespace {

using Role = TrainedArray::Role;

std::size_t position_of(const std::string& name, const char* kind, const std::vector<std::string>& names) {
  const auto found = std::ranges::find(names, name);
  if (found == names.end())
    throw InputError(fmt::format("there is no {} {}; {}", kind, quote(name), expected_one_of(name, names)));
  return found - names.begin();
}

ParameterChoices choices_of(const Value& params, const FunctionOptions& wanted) {
  using Sharing = ParameterChoice::Sharing;
  ParameterChoices choices;
  const Entry* layers = params.entry("layers");
  for (const FunctionArray& array : wanted.arrays) {
    const Entry* layer = layers != nullptr && array.count > 0 ? layers->value.entry(array.part) : nullptr;
    const Entry* shape = layer != nullptr ? layer->value.entry("shape") : nullptr;
    if (shape == nullptr || shape->value.items.empty()) continue;
    const bool by_feature = shape->value.items.back().integer() == array.count;
    choices[array.part].push_back(
        {array.key, array.count == 1 ? Sharing::layer : (by_feature ? Sharing::feature : Sharing::neuron)});
  }
  return choices;
}

TrainedArray array_of(Model& model, const FunctionArray& array) {
  const Role role = array.has_gradient ? Role::bias : Role::frozen;
  if (array.count > 0) {
    const std::size_t i = layer_named(model, array.part);
    const std::optional<TrainedParameters>& trained = model.layers[i].dynamics.trained;
    return {true, i, position_of(array.key, "parameter", trained ? names_of(trained->parameters) : Names().all()),
            array.key, role};
  }
  const std::size_t i = position_of(array.part, "connection", names_of(model.connections));
  const std::size_t index = position_of(array.key, "array", model.connections[i].array_keys());
  named_weights(model.connections[i])[index].second->adapts = true;
  return {false, i, index, array.key, role};
}

void take_batch_statistics(Model& model, const std::string& name) {
  std::vector<TrainedArray>& arrays = model.training->arrays;
  for (const char* key : {"mean", "variance"}) {
    const TrainedArray made = array_of(model, {name, key});
    const auto same = std::ranges::find_if(arrays, [&made](const TrainedArray& other) {
      return !other.of_layer && other.part == made.part && other.index == made.index;
    });
    (same != arrays.end() ? *same : arrays.emplace_back(made)).role = Role::statistic;
  }
}

void read_sequences(Model& model, const FunctionOptions& wanted) {
  Training& training = *model.training;
  Training::Host& host = training.host.emplace();
  std::set<std::size_t> inputs;
  for (const FunctionInput& input : wanted.inputs) {
    const std::size_t i = layer_named(model, input.layer);
    const std::optional<Source>& source = model.layers[i].dynamics.source;
    if (!source || !source->is_fed() || source->fed_scale != 1)
      throw InputError(fmt::format("inputs: {} is no input layer without a source or a scale", quote(input.layer)));
    inputs.insert(i);
    if (input.has_gradient) host.differentiated_inputs.insert(i);
  }
  if (inputs.empty() || inputs.size() != model.input_names.all().size() || inputs.size() != wanted.inputs.size())
    throw InputError("inputs: expected each input layer once, and at least one");
  for (const std::string& name : wanted.outputs) {
    const std::size_t i = layer_named(model, name);
    if (inputs.contains(i) || std::ranges::count(host.outputs, i) > 0)
      throw InputError(fmt::format("outputs: {} is an input, or an output already", quote(name)));
    host.outputs.push_back(i);
  }
  for (const FunctionDropout& dropout : wanted.dropout) {
    const std::size_t i = layer_named(model, dropout.layer);
    if (inputs.contains(i) || !(dropout.share >= 0 && dropout.share < 1))
      throw InputError(fmt::format("dropout: {}: expected no input layer, and a share below 1", quote(dropout.layer)));
    training.dropout[i] = dropout.share;
    if (dropout.by_step) host.masks_by_step.insert(i);
  }
}

}  // namespace

std::size_t layer_named(const Model& model, const std::string& name) {
  if (const std::optional<std::size_t> found = model.layer_names.find(name)) return *found;
  return position_of(name, "layer", model.layer_names.all());
}

Model function_model(const ModelOptions& options, const FunctionOptions& wanted) {
  const Value params = single_params(options);
  for (const char* section : {"probes", "checkpoint", "training"}) {
    if (const Entry* entry = params.entry(section))
      throw InputError(entry->location, fmt::format("{}: a function cannot have this section", section));
  }
  const Types types(params, options);
  Model model = build_model(params, options.file, types.registry, true, {}, choices_of(params, wanted));
  Training& training = model.training.emplace();
  read_sequences(model, wanted);
  require_trainable(model);
  training.loss.schedule = model.schedules.front();
  for (const FunctionArray& array : wanted.arrays) training.arrays.push_back(array_of(model, array));
  for (const std::string& name : wanted.batch_statistics) take_batch_statistics(model, name);
  training.validates =
      training.host->differentiated_inputs.empty() && std::ranges::none_of(wanted.arrays, &FunctionArray::has_gradient);
  return model;
}

}  // namespace gsyn::embed
