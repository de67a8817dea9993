// A type of each kind, and a connection of each pattern. tests/cli/test_plugins.py has the same in NumPy.

#include <algorithm>

#include "gsyn/plugin.hpp"

namespace {

using namespace gsyn::plugin;

// The weighted sum of the activity, which then fades in each post neuron.
struct Linger {
  float keep;

  GSYN_KERNEL void operator()(const Delivery& delivery, const Position& post) const {
    float& current = delivery.states[0][post];
    current *= keep;
    delivery.for_each_synapse(post, [&](const Position& pre, float weight) { current += weight * delivery.pre[pre]; });
    delivery.gsyn[post] += current;
  }
};

Connection build_lingering(const Params& params) {
  return {.post_states = {{"current", 0.25}},
          .kernels = {each(&Delivery::gsyn, Linger{static_cast<float>(params.number("keep"))})}};
}

struct Pass {
  GSYN_KERNEL void operator()(const Delivery& delivery, const Position& pre) const {
    delivery.states[0][pre] = *delivery.step % 2 == 0 ? delivery.pre[pre] : 0;
  }
};

Connection build_blinking(const Params& /*params*/) {
  return {.pre_states = {{"passed"}}, .kernels = {each(&Delivery::pre, Pass{})}, .sends = 0};
}

struct Count {
  float limit;
  bool clears;

  GSYN_KERNEL void operator()(const Update& update, const Position& at) const {
    float& count = update.states[0][at];
    count += update.channels[0][at] - update.channels[1][at] + 2 * update.channels[2][at];
    const bool fires = count >= limit;
    if (fires) count = clears ? 0 : count - limit;
    update.activity[at] = fires ? 1 : 0;
  }
};

Layer build_counter(const Params& params) {
  const Count count{static_cast<float>(params.integer("limit")), params.choice("reset") == "zero"};
  return {{"excitatory", "inhibitory", "doubled"}, {{"count", 1}}, true, each(&Update::activity, count)};
}

struct Offset {
  float offset;

  GSYN_KERNEL void operator()(const Watch& watch, const Position& at) const {
    watch.values[0][at] = 0.5F * watch.values[0][at] + watch.activity[at] - offset;
  }
};

struct Move {
  float rate;

  GSYN_KERNEL void operator()(const Change& change, const Position& at) const {
    float& velocity = change.states[0][at];
    velocity = 0.5F * velocity + rate * change.sums[0][at];
    change.weights[at] += velocity;
  }
};

Rule build_covariance(const Params& params) {
  const float rate = static_cast<float>(params.number("rate")) * (params.boolean("anti") ? -1 : 1);
  return {.pre_values = {"pre"},
          .post_values = {"post"},
          .watch_pre = each(&Watch::activity, Offset{0.25}),
          .watch_post = each(&Watch::activity, Offset{0.125}),
          .sums = {{"product", 0, 0}},
          .weight_states = {"velocity"},
          .change = each(&Change::weights, Move{rate})};
}

Probe build_peak(const Params& params) {
  return {{"peak", "feature"}, [features = params.shape().back()](std::span<const float> values, std::span<float> row) {
            const auto peak = std::max_element(values.begin(), values.end());
            row[0] = *peak;
            row[1] = static_cast<float>((peak - values.begin()) % features);
          }};
}

void add_types(Registry& registry) {
  using Pattern = Delivery::Pattern;
  const Key keep{.name = "keep", .doc = "What is left after a step.", .fallback = "0.5"};
  for (const auto& [name, pattern] :
       {std::pair{"one_to_one", Pattern::one_to_one}, std::pair{"window", Pattern::window},
        std::pair{"all_to_all", Pattern::all_to_all}}) {
    registry.connections.push_back({std::string("lingering_") + name, "It fades.", pattern, {keep}, build_lingering});
    registry.connections.push_back({std::string("blinking_") + name, "On even steps.", pattern, {}, build_blinking});
  }
  registry.layers.push_back(
      {"counter",
       "Fires when its input adds up to a limit.",
       {{.name = "limit", .doc = "The limit.", .kind = Key::Kind::integer, .above = 0, .most = 100},
        {.name = "reset",
         .doc = "After a spike.",
         .kind = Key::Kind::choice,
         .fallback = "zero",
         .choices = {"zero", "subtract"}}},
       build_counter});
  registry.rules.push_back(
      {"covariance",
       "Hebbian, on traces with an offset.",
       {{.name = "rate", .doc = "The learning rate."},
        {.name = "anti", .doc = "Turns it round.", .kind = Key::Kind::boolean, .fallback = "false"}},
       build_covariance});
  registry.probes.push_back({"peak", "The largest value, and its feature.", {}, build_peak});
}

}  // namespace

GSYN_PLUGIN(add_types);
