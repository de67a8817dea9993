// A connection with short-term depression. Each pre neuron has a share of its transmitter left. A spike uses up part
// of that, and only what it uses reaches the post layer. The rest recovers between spikes.

#include <cmath>
#include <gsyn/plugin.hpp>

namespace {

using gsyn::plugin::Connection;
using gsyn::plugin::Delivery;
using gsyn::plugin::Params;
using gsyn::plugin::Position;

// The pre states, in the order in which `build` lists them.
enum State { resources, released };

// It runs for each pre neuron that the windows reach, as a CPU loop or as a CUDA kernel.
struct Deplete {
  float use;
  float decay;

  GSYN_KERNEL void operator()(const Delivery& delivery, const Position& pre) const {
    float& left = delivery.states[resources][pre];
    const float amount = left * fminf(fmaxf(use * delivery.pre[pre], 0), 1);
    delivery.states[released][pre] = amount;
    left = 1 - (1 - (left - amount)) * decay;
  }
};

Connection build(const Params& params) {
  const Deplete deplete{static_cast<float>(params.number("use")),
                        static_cast<float>(std::exp(-params.dt() / params.number("tau")))};
  return {.pre_states = {{"resources", 1}, {"released", 0}},
          .kernels = {gsyn::plugin::each(&Delivery::pre, deplete)},
          .sends = released};
}

void add_types(gsyn::plugin::Registry& registry) {
  registry.connections.push_back({
      .name = "depressing",
      .doc = "A convolution with short-term depression. It delivers use · activity · resources, and the resources lose "
             "as much.",
      .pattern = Delivery::Pattern::window,
      .keys = {{.name = "use",
                .doc = "The share of the resources that a spike takes.",
                .fallback = "0.5",
                .above = 0,
                .most = 1},
               {.name = "tau", .doc = "The time constant of their recovery.", .fallback = "200", .above = 0}},
      .build = build,
  });
}

}  // namespace

GSYN_PLUGIN(add_types);
