#include "interfaces/embed/sequence_call.hpp"

#include <fmt/core.h>

#include "core/text.hpp"
#include "interfaces/embed/sequence_arrays.hpp"

namespace gsyn::embed {
namespace {

// Null for a layer that gsyn has added.
const Value* keys_of(const Model& model, const gsyn::Layer& layer) {
  const Entry* entry = model.resolved.entry("layers")->value.entry(layer.name);
  return entry != nullptr ? &entry->value : nullptr;
}

std::size_t layer_named(const Model& model, const Names& names, const std::string& what, const std::string& name) {
  const std::optional<std::size_t> layer = names.find(name);
  if (!layer || keys_of(model, model.layers[*layer]) == nullptr)
    throw InputError(fmt::format("there is no {} {}; {}", what, quote(name), expected_one_of(name, names.all())));
  return *layer;
}

std::vector<std::string> fed_inputs(const Model& model) {
  std::vector<std::string> names;
  for (const gsyn::Layer& layer : model.layers) {
    if (layer.dynamics.source && layer.dynamics.source->is_fed()) names.push_back(layer.name);
  }
  return names;
}

std::string usual_input(const Model& model) {
  std::vector<std::string> names = fed_inputs(model);
  if (names.empty()) names = model.input_names.all();
  if (names.empty()) throw InputError("this model has no input layer to show the sequences");
  if (names.size() > 1) throw InputError("this model has several inputs; name those of " + format_choices(names));
  return names[0];
}

std::vector<std::string> usual_outputs(const Model& model, const SequenceDefaults& defaults) {
  if (!defaults.outputs.empty()) return defaults.outputs;
  if (model.training) return {model.layers[model.training->loss_layer].name};
  std::vector<std::string> names;
  for (std::size_t i = 0; i < model.layers.size(); ++i) {
    const auto leads_on = [i](const gsyn::Connection& c) { return c.pre == i && c.post != i; };
    if (keys_of(model, model.layers[i]) != nullptr && !model.layers[i].dynamics.source &&
        std::ranges::none_of(model.connections, leads_on))
      names.push_back(model.layers[i].name);
  }
  if (names.size() != 1)
    throw InputError("this model has no single last layer; name the one to return, such as " +
                     format_choices(names.empty() ? model.layer_names.all() : names));
  return names;
}

SequenceCall::Output output_of(const Model& model, const std::string& name, const std::string& variable) {
  const std::size_t layer = layer_named(model, model.layer_names, "layer", name);
  std::vector<std::string> names = model.layers[layer].dynamics.states;
  const std::optional<std::size_t> state = Names(names).find(variable);
  names.emplace_back("activity");
  if (!state && variable != "activity")
    throw InputError(
        fmt::format("layer {} has no {}; {}", quote(name), quote(variable), expected_one_of(variable, names)));
  return {layer, state};
}

bool has_features_first(const Model& model, const gsyn::Layer& input) {
  const Entry* key = keys_of(model, input)->entry("features");
  return key != nullptr && key->value.text == "first";
}

void check_shape(const gsyn::Layer& layer, const Extents& found, bool batch_first, bool features_first) {
  // Extents of 1 change no value's place.
  const auto fits = [&found](Extents wanted) {
    Extents frame(found.begin() + std::min<Index>(std::ssize(found), 2), found.end());
    if (found.size() < 2 || frame.size() + 1 < wanted.size()) return false;
    std::erase(frame, 1);
    std::erase(wanted, 1);
    return frame == wanted;
  };
  const Extents wanted = frame_shape(layer.shape, features_first);
  if (fits(wanted) && found[0] > 0 && found[1] > 0) return;
  std::string hint = fits(wanted) ? " with at least one of each" : "";
  if (!fits(wanted) && fits(frame_shape(layer.shape, !features_first)))
    hint = fmt::format("; if its features come {}, say so", features_first ? "last" : "first");
  throw InputError(fmt::format("layer {}: found shape {}, expected [{}, {}{}", quote(layer.name), format_list(found),
                               batch_first ? "samples, frames" : "frames, samples", format_list(wanted).substr(1),
                               hint));
}

void check_going_on(const Model& model, const gsyn::Layer& layer, Index samples, Index steps_done) {
  const auto refuse = [&layer](const std::string& reason) {
    throw InputError(fmt::format("layer {}: without a reset, {}", quote(layer.name), reason));
  };
  if (!layer.dynamics.source->is_fed()) refuse("it must be fed; remove its source");
  if (samples != model.simulation.batch)
    refuse(fmt::format("found {} samples, expected the batch of {}", samples, model.simulation.batch));
  if (steps_done % frame_steps_of(layer) != 0)
    refuse(fmt::format("its frames must start at a multiple of its hold of {}, and {} steps are done",
                       frame_steps_of(layer), steps_done));
}

}  // namespace

SequenceCall::SequenceCall(const Model& model, const std::vector<Sequences>& given, const SequenceOptions& options,
                           const SequenceDefaults& defaults, Index steps_done)
    : values(given), batch_first(options.batch_first) {
  if (values.empty()) throw InputError("found no sequences, expected those of an input layer");
  for (Sequences& each : values) {
    if (each.layer.empty()) each.layer = usual_input(model);
    form.inputs.push_back({layer_named(model, model.input_names, "input layer", each.layer)});
  }
  for (const std::string& name : model.input_names.all()) {
    const Index count = std::ranges::count(values, name, &Sequences::layer);
    if (count > 1 || (count == 0 && std::ranges::count(fed_inputs(model), name) > 0))
      throw InputError(fmt::format("layer {}: found {} arrays of sequences, expected one", quote(name), count));
  }
  form.reset = options.reset;
  form.features_first = options.format
                            ? *options.format == Format::nchw
                            : defaults.features_first || has_features_first(model, model.layers[form.inputs[0].layer]);
  for (const auto& [name, variable] :
       options.outputs.empty() ? std::vector{SequenceOptions::Output{}} : options.outputs) {
    for (const std::string& each : name.empty() ? usual_outputs(model, defaults) : std::vector{name})
      form.outputs.push_back(output_of(model, each, variable));
  }

  for (std::size_t i = 0; i < values.size(); ++i) {
    const gsyn::Layer& layer = model.layers[form.inputs[i].layer];
    const Source& source = *layer.dynamics.source;
    const std::string subject = "layer " + quote(layer.name);
    if (layer.type != "input" && layer.type != "events" && layer.type != "images")
      throw InputError(fmt::format("{} is of type {}, expected input, events or images", subject, layer.type));
    const Extents& shape = values[i].shape;
    check_shape(layer, shape, batch_first, form.features_first);
    const Index frames = shape[batch_first ? 1 : 0];
    if (frames > (most_steps - steps_done) / source.frame_steps / shape[batch_first ? 0 : 1])
      throw InputError(fmt::format("{}: its sequences would last more than {} steps", subject, most_steps));
    const std::pair own(frames * source.frame_steps, shape[batch_first ? 0 : 1]);
    if (i > 0 && own != std::pair(steps, samples))
      throw InputError(fmt::format("{}: found {} samples of {} steps, expected {} of {}, as {} has", subject,
                                   own.second, own.first, samples, steps, quote(values[0].layer)));
    std::tie(steps, samples) = own;
    if (!form.reset) check_going_on(model, layer, samples, steps_done);
    const bool is_binary = source.is_fed() && source.spike_height;
    // A layer that may have shown other values keeps its past as floats.
    form.inputs[i].of_spikes = has_only_spikes(subject, values[i], is_binary) && (form.reset || is_binary);
    form.inputs[i].sample_frames = form.reset ? frames : source.stream.schedule.hold / source.frame_steps;
  }
}

}  // namespace gsyn::embed
