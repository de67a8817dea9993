#include "runtime/engine/coding_loop.hpp"

#include <numeric>

#include "compute/ops/linear.hpp"
#include "compute/ops/movement.hpp"

namespace gsyn {
namespace {

float sign_of(const Connection& c) { return c.channel == 0 ? 1 : -1; }

class LoopFinder {
 public:
  LoopFinder(const Model& model, const Router& router, const Strategy& strategy, std::size_t code)
      : model_(model), router_(router), strategy_(strategy), code_(code) {}

  std::optional<CodingLoop> find() const {
    for (const std::size_t forward : strategy_.layers[code_].incoming) {
      const Connection& c = model_.connections[forward];
      if (!is_plain<Conv>(forward, 0) || c.channel != 0 || c.lowered.scale != 1 || c.lowered.op.as<Conv>().groups > 1 ||
          !can_wait(c.pre, forward))
        continue;
      for (const std::size_t last : strategy_.layers[c.pre].incoming) {
        std::optional<CodingLoop> loop = through(last, forward);
        if (loop && is_possible(*loop)) return loop;
      }
    }
    return std::nullopt;
  }

 private:
  template <class Op>
  bool is_plain(std::size_t i, Index age) const {
    const Connection& c = model_.connections[i];
    const Border& border = model_.layers[c.pre].border;
    return c.lowered.op.is<Op>() && c.delay == 0 && age_of(model_, c) == age && !c.lowered.bias &&
           !c.tiles.has_partial_sums && model_.layers[c.pre].tiles.cut.none() &&
           model_.layers[c.post].tiles.cut.none() && !border.copies_cells() && border.value == 0 &&
           !strategy_.is_watched(c.post, Variable::Kind::channel);
  }

  bool is_free_relay(std::size_t layer) const {
    const LayerStrategy& chosen = strategy_.layers[layer];
    return model_.layers[layer].dynamics.relays && !chosen.loop_of && !chosen.glanced_at &&
           chosen.updates == Schedule{};
  }

  // Whether `last` brings the error what a layer has made of the code in the step before, and that layer has no other
  // use on most steps.
  bool can_trail(std::size_t last, std::size_t backward) const {
    const Connection& c = model_.connections[last];
    const std::optional<Learning>& learning = model_.connections[model_.owner_of(backward)].learning;
    const auto shares_channel = [&](std::size_t i) { return i != last && model_.connections[i].channel == c.channel; };
    return is_plain<Copy>(last, 1) && is_free_relay(c.pre) && strategy_.layers[c.pre].outgoing.size() == 1 &&
           std::ranges::none_of(strategy_.layers[c.post].incoming, shares_channel) && c.restarts.empty() &&
           !model_.layers[code_].restart_on &&
           (!learning || (learning->changes.period > 1 && learning->changes.grid() == learning->changes.period));
  }

  // Whether the layer is a relay that may be updated as late as the code.
  bool can_wait(std::size_t layer, std::size_t next_in_loop) const {
    const auto reads_later = [&](std::size_t i) {
      return i == next_in_loop || model_.layers[model_.connections[i].post].phase > model_.layers[code_].phase;
    };
    return is_free_relay(layer) && std::ranges::all_of(strategy_.layers[layer].outgoing, reads_later);
  }

  // `last` is the connection into the error.
  std::optional<CodingLoop> through(std::size_t last, std::size_t forward) const {
    const Connection& c = model_.connections[last];
    CodingLoop loop{c.post, {}, {last, forward}, {model_.layers[code_].dynamics.update}};
    loop.op.gain = sign_of(c) * c.lowered.scale;
    if (const auto& incoming = strategy_.layers[c.pre].incoming; incoming.size() == 1 &&
                                                                 model_.connections[incoming[0]].channel == 0 &&
                                                                 model_.connections[incoming[0]].lowered.scale == 1) {
      loop.trails = can_trail(last, incoming[0]);
      if (loop.trails || (is_plain<Copy>(last, 0) && can_wait(c.pre, last))) {
        loop.reconstruction = c.pre;
        loop.connections.insert(loop.connections.begin(), incoming[0]);
      }
    }
    const std::size_t backward = loop.connections.front();
    if (!is_plain<ConvTranspose>(backward, loop.trails ? 0 : 1) || model_.connections[backward].pre != code_ ||
        model_.owner_of(backward) != model_.owner_of(forward) ||
        !model_.connections[model_.owner_of(forward)].changed_by.empty())
      return std::nullopt;
    loop.op.window = model_.connections[backward].lowered.op.as<ConvTranspose>().forward.window;
    loop.op.restart_period = restart_period(model_, code_);
    loop.op.activity_period = activity_period(loop);
    loop.op.starts_silent = !model_.has_initial_output(code_);
    return loop;
  }

  Index activity_period(const CodingLoop& loop) const {
    const std::size_t backward = loop.connections.front();
    const LayerStrategy& code = strategy_.layers[code_];
    if (!router_.options().pruning || code.outgoing.size() > 1) return 1;
    const std::optional<Learning>& learning = model_.connections[model_.owner_of(backward)].learning;
    const Index period = std::gcd(code.read_period, learning ? learning->changes.grid() : 0);
    return loop.trails ? std::gcd(period, strategy_.layers[*loop.reconstruction].read_period) : period;
  }

  bool is_possible(const CodingLoop& loop) const {
    Signature signature{{}, std::vector<Layout>(CodingStep::first_state), {}};
    const auto store_of = [this](std::size_t i) { return strategy_.store_of(model_, i).interior(); };
    signature.outputs[CodingStep::activity] = store_of(code_);
    signature.outputs[CodingStep::error] = store_of(loop.error);
    if (loop.reconstruction && !loop.trails)
      signature.outputs[CodingStep::reconstruction] = store_of(*loop.reconstruction);
    const std::optional<std::string> route = router_.route_of(loop.op, signature);
    return router_.everywhere(route && std::ranges::all_of(loop.connections, [&](std::size_t i) {
                                return router_.may_absorb(model_.connections[i], *route);
                              }));
  }

  const Model& model_;
  const Router& router_;
  const Strategy& strategy_;
  std::size_t code_;
};

}  // namespace

void fuse_coding_loops(const Model& model, const Router& router, Strategy& strategy) {
  for (std::size_t code = 0; code < model.layers.size(); ++code) {
    const Layer& layer = model.layers[code];
    const auto amends_activity = [](const InputEdge& edge) { return edge.to.kind == Variable::Kind::activity; };
    if (!layer.dynamics.cost || layer.updates != Schedule{} ||
        layer.dynamics.initial.kind == InitialOutput::Kind::updates ||
        std::ranges::any_of(layer.dynamics.input_edges, amends_activity))
      continue;
    const auto& loop = strategy.layers[code].loop = LoopFinder(model, router, strategy, code).find();
    if (!loop) continue;
    strategy.layers[loop->error].loop_of = code;
    for (const std::size_t c : std::span(loop->connections).subspan(loop->trails ? 1 : 0))
      strategy.connections[c].in_loop = true;
    if (!loop->reconstruction) continue;
    LayerStrategy& reconstruction = strategy.layers[*loop->reconstruction];
    if (loop->trails) {
      const std::optional<Learning>& learning = model.connections[model.owner_of(loop->connections.front())].learning;
      const Index period = std::gcd(reconstruction.read_period, learning ? learning->changes.period : 0);
      reconstruction.updates = Schedule::last_of(period > 0 ? period : most_steps);
      reconstruction.updates.on_save = true;
    } else {
      reconstruction.loop_of = code;
    }
  }
}

}  // namespace gsyn
