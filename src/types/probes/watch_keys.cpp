#include "types/probes/watch_keys.hpp"
#include "compute/ops/traits.hpp"

namespace gsyn {
namespace {

Variable read_variable(const Params& params, const Dynamics& dynamics) {
  std::vector<std::string> names;
  std::vector<Variable> variables;
  const auto offer = [&](Variable::Kind kind, const std::vector<std::string>& more) {
    for (std::size_t i = 0; i < more.size(); ++i) variables.push_back({kind, i});
    names.insert(names.end(), more.begin(), more.end());
  };
  offer(Variable::Kind::activity, {"activity"});
  offer(Variable::Kind::state, dynamics.states);
  offer(Variable::Kind::channel, dynamics.channels);
  if (dynamics.adaptive_step) offer(Variable::Kind::time_scale, {"time_scale"});
  return variables[params.lookup("variable", "variable", Names(names))];
}

// Gives the region's shape, and its corner in `origin`.
Shape read_region(Params& params, const Shape& layer, Dims& origin) {
  if (!params.has("region")) return layer;
  std::vector<std::string> axes{"z", "y", "x", "features"};
  axes.erase(axes.begin(), axes.begin() + layer.first_axis());
  std::vector<Index> extents = layer.extents();
  std::array<Index, spatial_axes + 1> corner{};
  const Value& region = params.value("region");
  if (!region.is(Value::Kind::map)) params.reject("region", region);
  Value resolved = Value::map();
  for (const Entry& entry : region.entries) {
    const auto axis = std::find(axes.begin(), axes.end(), entry.key) - axes.begin();
    if (axis == std::ssize(axes)) {
      throw InputError(entry.location, params.subject() + ": region: " + unknown_key_message(entry, axes));
    }
    if (entry.value.items.size() != 2) params.reject("region", entry.value);
    const Index start = params.integer_in("region", entry.value.items[0], 0, extents[axis] - 1);
    const Index stop = params.integer_in("region", entry.value.items[1], start + 1, extents[axis]);
    corner[layer.first_axis() + axis] = start;
    extents[axis] = stop - start;
    resolved.set(entry.key, Value::list(std::array{start, stop}));
  }
  params.resolve("region", resolved);
  origin = {0, corner[0], corner[1], corner[2], corner[3]};
  return Shape::of(extents);
}

// The region is the least box that holds them.
Watched with_chosen_neurons(const Params& params, Watch watch, const Shape& layer, Index batch) {
  if (params.has("region")) params.fail("neurons", "give this key or a region, not both");
  const Value& list = params.value("neurons");
  if (list.items.empty()) params.reject("neurons", list);
  std::vector<Dims> places;
  places.reserve(list.items.size());
  for (const Value& item : list.items)
    places.push_back(unravel(params.integer_in("neurons", item, 0, layer.neurons() - 1), layer.batched(1)));
  watch.extent.n = batch;
  for (const auto axis : {&Dims::z, &Dims::y, &Dims::x, &Dims::f}) {
    const auto [first, last] = std::ranges::minmax(places, {}, axis);
    watch.origin.*axis = first.*axis;
    watch.extent.*axis = last.*axis - first.*axis + 1;
  }
  Watched watched{watch, Shape::of(std::array{std::ssize(places)})};
  const Layout box = Layout::nhwc(watch.extent);
  for (const Dims& place : places) watched.chosen.push_back(box.at(place) - box.at(watch.origin));
  return watched;
}

}  // namespace

Key chosen_neurons_key() {
  return Key::custom("neurons",
                     "The neurons to watch, numbered from 0 through the whole layer with the features running fastest. "
                     "Give this key or `region`.",
                     "a list of neurons' numbers")
      .optional("all");
}

Key watched_layer_key() { return Key::text("layer", "The layer to watch.", "a layer's name"); }

Key variable_key() {
  return Key::text(
             "variable",
             "The variable to watch. A state is read after the step's reset, and a channel after all its input has "
             "arrived. `time_scale` is the next step size of an `lca` layer with `adaptive_step`, divided by `dt`.",
             "activity, a state such as v, a channel, or time_scale")
      .fallback("activity");
}

Key region_key() {
  return Key::custom("region",
                     "The part of the layer to watch, such as `{y: [0, 4], features: [8, 16]}`. As in Python, a range "
                     "leaves out its stop.",
                     "[start, stop] for any of z, y, x and features")
      .optional("the whole layer");
}

Key format_key(std::string doc) { return Key::choice("format", std::move(doc), {"csv", "npy"}).optional("csv"); }

std::size_t read_watched_connection(const Params& params, const Model& model) {
  Names names;
  for (std::size_t i = 0; i < model.connections.size(); ++i) {
    if (model.connections[i].set == 0) names.add(model.connections[i].declared_name(), i);
  }
  const std::size_t found = params.lookup("connection", "connection", names);
  const OpTraits traits = traits_of(model.connections[model.owner_of(found)].lowered.op);
  if (!traits.has_weight_sets && !traits.listed_synapses)
    params.fail("connection",
                "expected a conv, conv_transpose, local, patch, dense or sparse, or a clone or transpose of one");
  return found;
}

Watched read_watch(Params& params, const Model& model) {
  Watch watch{params.lookup("layer", "layer", model.layer_names)};
  const Layer& layer = model.layers[watch.part];
  if (params.has("variable")) watch.variable = read_variable(params, layer.dynamics);
  if (params.has("neurons") && params.find_key("neurons")->kind == Key::Kind::custom)
    return with_chosen_neurons(params, watch, layer.shape, model.simulation.batch);
  const Shape region = read_region(params, layer.shape, watch.origin);
  watch.extent = region.batched(model.simulation.batch);
  return {watch, region};
}

}  // namespace gsyn
