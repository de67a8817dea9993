#include "model/spread_restarts.hpp"

#include <fmt/core.h>

#include "compute/ops/traits.hpp"
#include "core/text.hpp"
#include "model/layer_graph.hpp"
#include "model/update_order.hpp"

namespace gsyn {
namespace {

bool has_memory(const Layer& layer) {
  const auto equations = traits_of(layer.dynamics.update).equations;
  return equations ? equations->has_memory() : !layer.dynamics.states.empty();
}

class RestartSpreader {
 public:
  explicit RestartSpreader(Model& model) : model_(model), sources_(feeders_of(model)), loops_(loop_numbers(sources_)) {
    for (std::size_t i = 0; i < model.layers.size(); ++i) {
      if (has_memory(model.layers[i]) && !model.layers[i].restart_on) lasting_loops_.insert(loops_[i]);
      if (const auto& adaptive = model.layers[i].dynamics.adaptive_step) sources_[i].push_back(adaptive->error);
    }
    find_loops_behind_inputs();
    for (const Connection& c : model.connections) {
      if (!c.learning) continue;
      sources_[c.post].push_back(c.pre);
      if (c.learning->reward_layer) sources_[c.post].push_back(*c.learning->reward_layer);
    }
  }

  void spread() {
    std::set<Index> periods;
    for (std::size_t i = 0; i < model_.layers.size(); ++i) {
      model_.layers[i].restarts.add(restart_period(model_, i));
      if (model_.layers[i].restart_on) periods.insert(restart_period(model_, i));
    }
    for (const Index period : periods) apply(period, starting_afresh(period));
    for (Connection& c : model_.connections) {
      c.restarts.add(model_.layers[c.pre].restarts);
      c.trace_restarts.add(model_.layers[c.pre].restarts);
    }
  }

 private:
  void find_loops_behind_inputs() {
    std::vector<std::size_t> order(sources_.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::sort(order, {}, [this](std::size_t i) { return loops_[i]; });
    const auto is_fed = [this](std::size_t i) { return fed_loops_.contains(loops_[i]); };
    for (const std::size_t i : order) {
      if (model_.layers[i].dynamics.source || std::ranges::any_of(sources_[i], is_fed)) fed_loops_.insert(loops_[i]);
    }
  }

  // What is meant to outlast a sample stays: a state, a loop with one, and a rare update that no input leads to.
  bool follows_restarts(std::size_t i, Index period) const {
    const Layer& layer = model_.layers[i];
    return !has_memory(layer) && !lasting_loops_.contains(loops_[i]) &&
           (layer.updates.period <= period || fed_loops_.contains(loops_[i]));
  }

  // The layers that restart with this period, and those that lead to them without a state.
  std::vector<bool> starting_afresh(Index period) const {
    std::vector<bool> afresh(sources_.size());
    std::vector<std::size_t> open;
    for (std::size_t i = 0; i < afresh.size(); ++i) {
      afresh[i] = restart_period(model_, i) == period;
      if (afresh[i]) open.push_back(i);
    }
    while (!open.empty()) {
      const std::size_t layer = open.back();
      open.pop_back();
      for (const std::size_t source : sources_[layer]) {
        if (afresh[source] || !follows_restarts(source, period)) continue;
        afresh[source] = true;
        open.push_back(source);
      }
    }
    return afresh;
  }

  // Otherwise a stimulus would play in the first sample alone.
  void restart_time(Layer& layer, Index period) {
    const auto equations = traits_of(layer.dynamics.update).equations;
    bool reads_time = equations && equations->reads_time();
    for (InputEdge& edge : layer.dynamics.input_edges) {
      const OpTraits traits = traits_of(edge.op);
      if (traits.within) edge.op = traits.within({{}, {}, true});
      reads_time |= static_cast<bool>(traits.within);
    }
    for (std::size_t i = 0; reads_time && !layer.restart_on; ++i) {
      if (restart_period(model_, i) != period) continue;
      layer.restart_on = model_.layers[i].restart_on;
      layer.restarts.add(period);
    }
  }

  // Other readers of such a layer keep its past, unless the layer itself would show the previous sample.
  void apply(Index period, const std::vector<bool>& afresh) {
    for (std::size_t i = 0; i < afresh.size(); ++i) {
      if (!afresh[i]) continue;
      Layer& layer = model_.layers[i];
      restart_time(layer, period);
      if (layer.updates != Schedule{}) layer.restarts.add(period);
      if (period % layer.updates.period != 0) {
        model_.scope.warnings.push_back(layer.location.prefix(fmt::format(
            "layer {}: every: {} does not divide a sample's {} steps, so each batch sees it update at other "
            "times, and results depend on the batch size",
            quote(layer.name), layer.updates.period, period)));
      }
      for (const InputEdge& edge : model_.layers[i].dynamics.input_edges) {
        if (edge.layer && afresh[*edge.layer] && update_rank(model_, *edge.layer) >= update_rank(model_, i))
          model_.layers[*edge.layer].restarts.add(period);
      }
    }
    for (Connection& c : model_.connections) {
      if (!afresh[c.post]) continue;
      if (afresh[c.pre]) c.restarts.add(period);
      if (!reads_trace(model_, c)) continue;
      Connection& original = model_.connections[*c.lowered.adjoint_of];
      const Layer& noting = model_.layers[original.post];
      if (afresh[original.pre] && (noting.phase > model_.layers[c.post].phase || noting.updates != Schedule{}))
        original.trace_restarts.add(period);
    }
  }

  Model& model_;
  LayerGraph sources_;
  std::vector<std::size_t> loops_;
  std::set<std::size_t> lasting_loops_;  // with a state that never restarts
  std::set<std::size_t> fed_loops_;      // that an input leads to
};

}  // namespace

void spread_restarts(Model& model) { RestartSpreader(model).spread(); }

}  // namespace gsyn
