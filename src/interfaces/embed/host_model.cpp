#include "interfaces/embed/host_model.hpp"

#include <fmt/core.h>

#include <set>

#include "core/text.hpp"
#include "interfaces/api/arguments.hpp"
#include "interfaces/embed/options.hpp"

namespace gsyn::embed {
namespace {

std::string subject_of(const Layer& layer) { return "layer " + quote(layer.name); }

api::Form form_of(const Layer& layer) {
  const std::string subject = subject_of(layer);
  const api::Arguments check(subject);
  api::Form form = check.form("shape", {layer.shape, Format::nhwc, false});
  form.extent.n = check.integer("batch", layer.batch, 1, std::numeric_limits<int>::max());
  return form;
}

Index size_of(const Dims& extent, Index copies) {
  return checked_count(std::array{copies, extent.n, extent.z, extent.y, extent.x, extent.f});
}

Value layers_section(const std::vector<Layer>& layers, const SourceLocation& location) {
  Value section = Value::map(location);
  for (const Layer& layer : layers) {
    const std::string subject = subject_of(layer);
    const api::Arguments check(subject);
    if (section.entry(layer.name) != nullptr) check.fail("name", "it twice", "layers with names of their own");
    if (form_of(layer).extent.n != layers.front().batch)
      check.fail("batch", std::to_string(layer.batch), fmt::format("{}, as the first layer has", layers.front().batch));
    if (std::set(layer.channels.begin(), layer.channels.end()).size() < layer.channels.size())
      check.fail("channels", "a name twice", "channels with names of their own");
    Value& keys = section.set(layer.name, Value::map(location));
    keys.set("type", Value::scalar("host layer"));
    keys.set("shape", Value::list(layer.shape));
    keys.set("border", Value::scalar(layer.border));
  }
  return section;
}

void refuse_key(const Value& map, const std::string& key, const std::string& reason) {
  if (const Entry* entry = map.entry(key)) throw InputError(entry->location, key + ": " + reason);
}

}  // namespace

Halo halo_of(const Layer& layer) {
  const std::string subject = subject_of(layer);
  const api::Arguments check(subject);
  const auto cells = [&](std::string_view name, const Extents& values) {
    return check.per_axis(name, values, form_of(layer), 0, std::numeric_limits<int>::max());
  };
  const Spatial before = cells("halo_before", layer.halo_before);
  return {before, layer.halo_after.empty() ? before : cells("halo_after", layer.halo_after)};
}

std::int64_t Layer::store_size() const { return size_of(halo_of(*this).around(form_of(*this).extent), 1); }

std::int64_t Layer::gsyn_size() const {
  return channels.empty() ? 0 : size_of(form_of(*this).extent, std::ssize(channels));
}

Value with_one_connection(Value keys, const Layer& pre, const Layer& post) {
  for (const char* key : {"pre", "post"}) refuse_key(keys, key, "the layers are arguments, so leave this key out");
  refuse_key(keys, "connections", "expected the keys of one connection; gsyn::embed::connect takes several");
  Value root = Value::map(keys.location);
  if (keys.is(Value::Kind::map)) {
    keys.set("pre", Value::scalar(pre.name, keys.location));
    keys.set("post", Value::scalar(post.name, keys.location));
  }
  root.set("connections", Value::map(keys.location))
      .entries.push_back({pre.name + "_" + post.name, keys.location, keys});
  return root;
}

Model host_model(const std::vector<Layer>& layers, Value params, const ModelOptions& options) {
  if (layers.empty()) throw InputError("found no layers, expected those that the connections join");
  if (!params.is(Value::Kind::map))
    throw InputError(params.location,
                     fmt::format("found {}, expected a mapping with connections", params.description()));
  for (const char* key : {"layers", "probes", "checkpoint"})
    refuse_key(params, key, "the host owns the layers, so these params cannot have this section");
  params.set("layers", layers_section(layers, params.location));
  Value* simulation = params.find("simulation");
  if (simulation == nullptr || simulation->is(Value::Kind::nothing))
    simulation = &params.set("simulation", Value::map(params.location));
  for (const char* key : {"batch", "steps"})
    refuse_key(*simulation, key, "the host decides this, so leave the key out");
  if (simulation->is(Value::Kind::map)) simulation->set("batch", Value::scalar(std::to_string(layers.front().batch)));
  if (const Entry* connections = params.entry("connections")) {
    for (const Entry& connection : connections->value.entries) {
      if (const Entry* channel = connection.value.entry("channel"); channel != nullptr && channel->value.text == "none")
        refuse_key(connection.value, "channel", "a host's connection delivers when the host asks, so name a channel");
      refuse_key(connection.value, "by", "a host's connection has one pre layer; use a Simulation");
      if (const Entry* learn = connection.value.entry("learn"); learn != nullptr && learn->value.text != "none")
        refuse_key(connection.value, "learn", "a host's connection does not learn; use set_weights, or a Simulation");
    }
  }

  Types types(params, options);
  const Names names(names_of(layers));
  const auto build = [&](gsyn::Params& /*params*/, const gsyn::Layer& part, const Model& /*model*/) {
    const Layer& layer = layers[names.find(part.name).value()];
    return Dynamics{.update = {}, .channels = layer.channels, .spiking = layer.binary, .has_own_halo = true};
  };
  types.registry.layers.add({"host layer", "", {}, build});
  return load_model(params, options, types);
}

void fit_halos(std::vector<Layer>& layers, const Params& params) {
  std::vector<std::string> warnings;
  const ModelOptions options = options_of(params, warnings);
  for (const gsyn::Connection& c : host_model(layers, single_params(options), options).connections) {
    Layer& layer = layers[c.pre];
    const Halo halo = halo_of(layer).merged(c.lowered.reach);
    const int first = form_of(layer).first_axis();
    if (first == spatial_axes) continue;
    layer.halo_before.assign(halo.before.begin() + first, halo.before.end());
    layer.halo_after.assign(halo.after.begin() + first, halo.after.end());
  }
}

}  // namespace gsyn::embed
