#include "interfaces/embed/model_arrays.hpp"

#include <fmt/core.h>

#include "core/text.hpp"
#include "runtime/engine/state.hpp"

namespace gsyn::embed {
namespace {

std::vector<std::string> variables_of(const gsyn::Layer& layer) {
  std::vector<std::string> names = layer.dynamics.states;
  names.emplace_back("activity");
  return names;
}

void require_spikes(const Exposed& array, std::span<const float> values) {
  const auto is_other = [](float value) { return value != 0 && value != 1; };
  // A count is vectorised, which a search is not.
  if (std::ranges::count_if(values, is_other) == 0) return;
  const auto found = std::ranges::find_if(values, is_other);
  Extents position(array.shape.size());
  Index rest = found - values.begin();
  for (std::size_t axis = position.size(); axis-- > 0; rest /= array.shape[axis])
    position[axis] = rest % array.shape[axis];
  throw InputError(fmt::format("{}: found {} at {}, expected 0 or 1, since the layer is binary", array.name, *found,
                               format_list(position)));
}

// Values that are refused change nothing.
void write_spikes(const ArrayAccess& access, const Exposed& array, const ConstTensorView& values) {
  const Extents& shape = values.shape.extents;
  if (values.device == Device::cpu) {
    const bool lacks_last_axis = array.shape.back() == 1 && shape.size() < array.shape.size();
    access.check(array.name, values,
                 {array.shape, {array.shape.begin(), array.shape.end() - (lacks_last_axis ? 1 : 0)}});
    require_spikes(array, std::span(static_cast<const float*>(values.data), array.operand.layout.extent.count()));
    return access.write(array, values);
  }
  const Values before = access.read(array);
  access.write(array, values);
  try {
    require_spikes(array, access.read(array).data);
  } catch (const InputError&) {
    access.write(array, {before.data.data(), {before.shape}});
    throw;
  }
}

}  // namespace

bool names_layer(const Model& model, const std::string& part, const std::string& variable) {
  const std::optional<std::size_t> layer = model.layer_names.find(part);
  if (std::ranges::count(model.connections, part, &gsyn::Connection::name) > 0)
    return layer && (variable == "input" || std::ranges::count(variables_of(model.layers[*layer]), variable) > 0);
  if (layer) return true;
  std::vector<std::string> names = model.layer_names.all();
  for (const gsyn::Connection& c : model.connections) names.push_back(c.name);
  throw InputError(fmt::format("there is no layer or connection {}; {}", quote(part), expected_one_of(part, names)));
}

Values ModelArrays::read(const std::string& part, const std::string& variable) const {
  return access_.read(find(part, variable).array);
}

void ModelArrays::write(const std::string& part, const std::string& variable, const ConstTensorView& values) {
  const Found found = find(part, variable);
  if (!found.writable)
    throw InputError(found.array.name +
                     ": it cannot be written; write a state, or feed an input layer without a source");
  for (const std::size_t layer : found.cleared_by) {
    if (const Index period = restart_period(model_, layer); period > 0 && executor_.steps_queued() % period == 0) {
      throw InputError(fmt::format("{}: the next step starts a sample, where the restart_on of {} would erase it",
                                   found.array.name, quote(model_.layers[layer].name)));
    }
  }
  if (found.restarts.due(executor_.steps_queued())) {
    throw InputError(fmt::format(
        "{}: the next step starts a sample, where the restart_on of a layer that it leads to would erase it",
        found.array.name));
  }
  if (variable == "input" && model_.layer_names.find(part) &&
      model_.layers[*model_.layer_names.find(part)].dynamics.source->spike_height) {
    write_spikes(access_, found.array, values);
  } else {
    access_.write(found.array, values);
  }
  touched_.insert(*found.array.operand.buffer);
}

Array ModelArrays::view(const std::string& part, const std::string& variable) {
  const Found found = find(part, variable);
  Array array = access_.view(found.array);
  array.writable = found.writable;
  if (found.writable) touched_.insert(*found.array.operand.buffer);
  return array;
}

std::vector<float> ModelArrays::weights(const std::string& connection, const std::string& key) const {
  return access_.read(Exposed::of_connection(model_, graph_, connection_named(connection), key)).data;
}

void ModelArrays::set_weights(const std::string& connection, const std::string& key, std::span<const float> values) {
  const Exposed array = Exposed::of_connection(model_, graph_, connection_named(connection), key);
  if (!values.empty()) access_.write(array, {values.data(), {array.shape}});
  touched_.insert(*array.operand.buffer);
}

void ModelArrays::feed_unchecked(const std::string& layer, std::span<const float> values) {
  const Operand& fed = graph_.layers[*model_.layer_names.find(layer)].fed;
  executor_.arena().write(fed, values);
  touched_.insert(*fed.buffer);
}

void ModelArrays::take_in_changes() {
  if (touched_.empty()) return;
  for (const BufferId buffer : touched_) executor_.repack(buffer);
  for (std::size_t i = 0; i < model_.layers.size(); ++i) {
    const std::optional<std::size_t> shown = model_.layers[i].dynamics.shows;
    if (shown && touched_.contains(*graph_.layers[*shown].states[0].buffer)) show_again(i);
  }
  executor_.refresh_held();
  // The host may write again through any view that it still has.
  std::erase_if(touched_, [this](BufferId buffer) { return executor_.arena().memory(buffer).use_count() == 1; });
}

// Gap junctions read the last step's potentials from a companion layer.
void ModelArrays::show_again(std::size_t companion) const {
  const Index step = executor_.steps_queued();
  const gsyn::Layer& layer = model_.layers[companion];
  for (const StateArray& array : state_arrays(model_, graph_, executor_.arena(), step)) {
    if (step == 0 || array.name != "layers/" + layer.name + "/past") continue;
    std::vector<float> past = array.read();
    std::ranges::copy(executor_.arena().read(graph_.layers[*layer.dynamics.shows].states[0]), past.begin());
    array.write(past);
  }
}

std::size_t ModelArrays::connection_named(const std::string& name) const {
  return std::ranges::find(model_.connections, name, &gsyn::Connection::name) - model_.connections.begin();
}

ModelArrays::Found ModelArrays::find(const std::string& part, const std::string& variable) const {
  return names_layer(model_, part, variable) ? find_in_layer(*model_.layer_names.find(part), variable)
                                             : find_in_connection(connection_named(part), variable);
}

ModelArrays::Found ModelArrays::find_in_layer(std::size_t i, const std::string& variable) const {
  const gsyn::Layer& layer = model_.layers[i];
  const LayerArrays& arrays = graph_.layers[i];
  const std::string subject = "layer " + quote(layer.name);
  const auto exposed = [&](const Operand& operand) {
    return Exposed::of_neurons(subject, variable, operand, layer.shape.rank);
  };
  if (variable == "activity") {
    if (!layer.read_by_host) throw InputError(subject + " is not among the readable ones");
    return {exposed(arrays.latest), false};
  }
  if (variable == "input") {
    if (!arrays.fed.buffer) throw InputError(subject + " cannot be fed; expected one of type input without a source");
    return {exposed(arrays.fed)};
  }
  const std::vector<std::string> names = variables_of(layer);
  const std::optional<std::size_t> state = Names(names).find(variable);
  if (!state)
    throw InputError(fmt::format("{} has no {}; {}", subject, quote(variable), expected_one_of(variable, names)));
  return {exposed(arrays.states[*state]), true, {i}, layer.restarts};
}

ModelArrays::Found ModelArrays::find_in_connection(std::size_t i, const std::string& variable) const {
  const gsyn::Connection& c = model_.connections[i];
  const std::optional<std::size_t> state = Names(names_of(c.lowered.states)).find(variable);
  if (!state) return {Exposed::of_connection(model_, graph_, i, variable)};
  const int rank = model_.layers[c.lowered.states[*state].of_pre ? c.pre : c.post].shape.rank;
  return {Exposed::of_neurons("connection " + quote(c.name), variable, graph_.connections[i].states[*state], rank),
          true,
          {c.pre, c.post},
          synapse_restarts(model_, c)};
}

}  // namespace gsyn::embed
