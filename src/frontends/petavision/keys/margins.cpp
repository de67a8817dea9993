#include <fmt/format.h>

#include <set>

#include "core/text.hpp"
#include "frontends/petavision/keys/readers.hpp"

namespace gsyn::petavision {
namespace {

Layer with_margin(Layer layer) {
  Source& source = *layer.dynamics.source;
  layer.name += "/margin";
  layer.shape.space = source.margin.around(layer.shape.batched(1)).space();
  layer.border = {};
  layer.dynamics.has_own_halo = false;
  // A start lacks the margin.
  if (layer.dynamics.initial) layer.dynamics.initial.emplace();
  layer.dynamics.starts.clear();
  source.open = source.open_with_margin;
  return layer;
}

}  // namespace

void add_margins(Model& model) {
  std::set<std::size_t> transposed;
  for (const Connection& c : model.connections) {
    if (c.lowered.adjoint_of) transposed.insert(*c.lowered.adjoint_of);
  }
  for (std::size_t i = 0; i < model.connections.size(); ++i) {
    Connection& c = model.connections[i];
    const Layer pre = model.layers[c.pre];
    Halo& reach = c.lowered.reach;
    if (!pre.dynamics.source || !pre.dynamics.has_own_halo || reach.empty()) continue;
    const Halo& margin = pre.dynamics.source->margin;
    const auto refuse = [&](const char* problem) {
      throw InputError(c.location, fmt::format("connection {} reads the margin of {}, {}", quote(c.declared_name()),
                                               quote(pre.name), problem));
    };
    if (margin.merged(reach) != margin) refuse("and reaches beyond it");
    if (transposed.contains(i)) refuse("so its transpose needs edges: own");
    for (int axis = 0; axis < spatial_axes; ++axis) {
      reach.before[axis] -= margin.before[axis];
      reach.after[axis] -= margin.after[axis];
    }
    const Layer companion = with_margin(pre);
    if (!model.layer_names.find(companion.name)) {
      model.layer_names.add(companion.name, model.layers.size());
      model.layers.push_back(companion);
    }
    c.pre = *model.layer_names.find(companion.name);
  }
}

}  // namespace gsyn::petavision
