#include "engine/coding_loop.hpp"

#include <numeric>

#include "ops/linear.hpp"
#include "ops/movement.hpp"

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
      if (!is_plain<Conv>(forward, 0) || c.channel != 0 || c.wiring.op.as<Conv>().groups > 1 ||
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
    return c.wiring.op.is<Op>() && c.delay == 0 && age_of(model_, c) == age && !c.wiring.bias && !c.tiles.spills &&
           model_.layers[c.pre].tiles.cut.none() && model_.layers[c.post].tiles.cut.none() && !border.copies_cells() &&
           border.value == 0 && !strategy_.is_watched(c.post, Variable::Kind::channel);
  }

  // Whether the layer is a relay that may be updated as late as the code.
  bool can_wait(std::size_t layer, std::size_t next_in_loop) const {
    const auto reads_later = [&](std::size_t i) {
      return i == next_in_loop || model_.layers[model_.connections[i].post].phase > model_.layers[code_].phase;
    };
    return model_.layers[layer].dynamics.relays && !strategy_.layers[layer].loop_of &&
           std::ranges::all_of(strategy_.layers[layer].outgoing, reads_later);
  }

  // `last` is the connection into the error.
  std::optional<CodingLoop> through(std::size_t last, std::size_t forward) const {
    const Connection& c = model_.connections[last];
    CodingLoop loop{c.post, {}, {last, forward}, {model_.layers[code_].dynamics.update}};
    loop.op.gain = sign_of(c) * c.wiring.scale;
    if (const auto& incoming = strategy_.layers[c.pre].incoming; is_plain<Copy>(last, 0) && can_wait(c.pre, last) &&
                                                                 incoming.size() == 1 &&
                                                                 model_.connections[incoming[0]].channel == 0) {
      loop.reconstruction = c.pre;
      loop.connections.insert(loop.connections.begin(), incoming[0]);
    }
    const std::size_t backward = loop.connections.front();
    if (!is_plain<ConvTranspose>(backward, 1) || model_.connections[backward].pre != code_ ||
        model_.owner_of(backward) != model_.owner_of(forward))
      return std::nullopt;
    loop.op.window = model_.connections[backward].wiring.op.as<ConvTranspose>().forward.window;
    loop.op.restart_period = restart_period(model_, code_);
    loop.op.activity_period = activity_period(backward);
    return loop;
  }

  Index activity_period(std::size_t backward) const {
    const LayerStrategy& code = strategy_.layers[code_];
    if (!router_.options().pruning || code.outgoing.size() > 1) return 1;
    const std::optional<Learning>& learning = model_.connections[model_.owner_of(backward)].learning;
    return std::gcd(code.read_period, learning ? learning->period : 0);
  }

  bool is_possible(const CodingLoop& loop) const {
    Signature signature{{}, std::vector<Layout>(CodingStep::first_state), {}};
    const auto store_of = [this](std::size_t i) { return strategy_.store_of(model_, i).interior(); };
    signature.outputs[CodingStep::activity] = store_of(code_);
    signature.outputs[CodingStep::error] = store_of(loop.error);
    if (loop.reconstruction) signature.outputs[CodingStep::reconstruction] = store_of(*loop.reconstruction);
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
    if (!model.layers[code].dynamics.cost) continue;
    const auto& loop = strategy.layers[code].loop = LoopFinder(model, router, strategy, code).find();
    if (!loop) continue;
    strategy.layers[loop->error].loop_of = code;
    if (loop->reconstruction) strategy.layers[*loop->reconstruction].loop_of = code;
    for (const std::size_t c : loop->connections) strategy.connections[c].in_loop = true;
  }
}

}  // namespace gsyn
