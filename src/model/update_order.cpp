#include "model/update_order.hpp"

#include <utility>

#include "core/components.hpp"
#include "model/layer_graph.hpp"

namespace gsyn {
namespace {

// A rule on a connection that delivers nothing sees its pre layer's present step, unless that would close a loop.
void add_watched_layers(const Model& model, LayerGraph& feeders) {
  const auto watches = [](const Connection& c) { return c.silent && c.learning && !c.learning->pre_age; };
  LayerGraph with_all = feeders;
  for (const Connection& c : model.connections) {
    if (watches(c)) with_all[c.post].push_back(c.pre);
  }
  const std::vector<std::size_t> loops = loop_numbers(with_all);
  for (const Connection& c : model.connections) {
    if (watches(c) && loops[c.pre] != loops[c.post]) feeders[c.post].push_back(c.pre);
  }
}

// The feeders outside a layer's loop, and the last member before it among those of its loop that are not `left_out`.
LayerGraph predecessors_of(LayerGraph feeders, const std::vector<bool>& left_out) {
  const std::vector<std::size_t> loops = loop_numbers(feeders);
  std::vector<std::optional<std::size_t>> last_members(feeders.size());
  for (std::size_t i = 0; i < feeders.size(); ++i) {
    std::erase_if(feeders[i], [&](std::size_t feeder) { return loops[feeder] == loops[i]; });
    if (left_out[i]) continue;
    if (const auto last = std::exchange(last_members[loops[i]], i)) feeders[i].push_back(*last);
    std::ranges::sort(feeders[i]);
  }
  return feeders;
}

// It is the order of the file wherever that has each layer after its predecessors.
std::vector<std::size_t> feed_forward_order(const LayerGraph& feeders) {
  std::vector<std::size_t> order;
  order.reserve(feeders.size());
  for (const auto& single : ordered_components(predecessors_of(feeders, std::vector<bool>(feeders.size()))))
    order.push_back(single.front());
  return order;
}

}  // namespace

void order_updates(Model& model, const std::vector<bool>& given) {
  std::vector<Layer>& layers = model.layers;
  LayerGraph feeders = feeders_of(model);
  add_watched_layers(model, feeders);
  const std::vector<std::size_t> order = feed_forward_order(feeders);
  const LayerGraph predecessors = predecessors_of(feeders, given);

  for (Index position = 0; position < std::ssize(order); ++position) {
    if (!given[order[position]]) layers[order[position]].phase = position;
  }
  // Where the file's order had to change, its author never saw these positions, and so meant no lag by them.
  if (!std::ranges::is_sorted(order)) {
    for (std::size_t left = order.size(); left-- > 0;) {
      for (const std::size_t earlier : predecessors[order[left]]) {
        if (!given[earlier])
          layers[earlier].phase = std::clamp<Index>(layers[order[left]].phase - 1, 0, layers[earlier].phase);
      }
    }
  }
  for (const std::size_t i : order) {
    if (given[i]) continue;
    for (const std::size_t earlier : predecessors[i])
      layers[i].phase = std::max(layers[i].phase, layers[earlier].phase + 1);
  }
}

}  // namespace gsyn
