#include "layers/layers.hpp"
#include "layers/transfer_keys.hpp"
#include "neurons/sparse_coding.hpp"
#include "ops/measure.hpp"

namespace gsyn {
namespace {

using Shared = SparseCodingNeuron<1>;

AdaptiveStep read_adaptive_step(const LayerKeys& keys, const Model& model) {
  const Params& params = keys.params;
  const std::size_t error = params.lookup("adaptive_step", "layer", model.layer_names);
  if (&model.layers[error] == &keys.layer)
    params.fail("adaptive_step", "expected the layer that holds the error, not the code");
  const double longest = params.has("longest_step") ? params.number("longest_step") : keys["tau"].least();
  if (params.has("longest_step") && longest < keys.dt) params.fail("longest_step", "it lies below dt");
  constexpr double usual_growth = 0.1;
  const double growth = params.has("step_growth") ? params.number("step_growth") : usual_growth;
  const AdaptTimeScale op{
      static_cast<float>(1 + growth),
      static_cast<float>(std::clamp<double>(longest / keys.dt, 1, std::numeric_limits<float>::max())),
      model.layers[error].phase <= keys.layer.phase};
  return {op, error, Shared::time_scale_parameter};
}

template <class Neuron>
Dynamics dynamics_of(const LayerKeys& keys, const PerNeuron& momentum, std::vector<std::string> states) {
  NeuronBuilder<Neuron> builder(keys.layer);
  Threshold& threshold = builder.neuron.threshold;
  const PerNeuron level = keys["threshold"];
  builder.set(threshold.level, level);
  builder.set(threshold.slope, threshold_slope(keys, level));
  threshold.two_sided = keys.params.boolean("signed");
  builder.set(builder.neuron.dt_over_tau, keys.dt_over(keys["tau"]));
  builder.set(builder.neuron.momentum, momentum);
  Dynamics dynamics = builder.dynamics(std::move(states));
  dynamics.cost = {
      Measure{true, threshold.level, threshold.slope}, {}, {Shared::level_parameter, Shared::slope_parameter}};
  return dynamics;
}

Dynamics choose_neuron(const LayerKeys& keys) {
  const PerNeuron momentum = keys["momentum"];
  if (keys.params.text("method") == "ista") {
    if (keys.params.text("transfer") != "soft") keys.params.fail("transfer", "the method ista needs a soft threshold");
    return dynamics_of<IstaNeuron>(keys, momentum, {"v", "change"});
  }
  if (momentum.is(0)) return dynamics_of<LcaNeuron<false>>(keys, momentum, {"v"});
  return dynamics_of<LcaNeuron<true>>(keys, momentum, {"v", "change"});
}

Dynamics build_lca(Params& params, const Layer& layer, const Model& model) {
  const LayerKeys keys(params, layer, model);
  const bool adapts =
      params.has("adaptive_step") && (params.text("adaptive_step") != "none" || model.layer_names.find("none"));
  keys.only_for("width", params.text("transfer") == "firm", "a firm transfer");
  for (const char* key : {"step_growth", "longest_step"})
    keys.only_for(key, params.has("adaptive_step"), "an adaptive_step");
  Dynamics dynamics = choose_neuron(keys);
  dynamics.cost->result = Measure::figures_of(model.simulation.batch);
  if (adapts) dynamics.adaptive_step = read_adaptive_step(keys, model);
  return dynamics;
}

}  // namespace

void add_lca_layer(Registry& registry) {
  registry.layers.add(
      {"lca",
       "Sparse coding by the locally competitive algorithm: V += (dt / tau) · (G + A − V); then A = transfer(V). G "
       "should "
       "be the reconstruction error, projected back through the dictionary.",
       {time_constant_key("tau", "The time constant. Too short a one makes the loop oscillate."),
        size_key("threshold", "The level of the threshold, which is the price of activity."),
        Key::choice("transfer", thresholds_doc, {"soft", "hard", "firm"}).fallback("soft"),
        time_constant_key("width", "Of a firm threshold.").optional("the threshold"),
        Key::boolean("signed", "Allows negative activity too: f(−V) = −f(V).").fallback("false"),
        Key::number("momentum", "The share of a step's change that is added to the next.")
            .fraction()
            .or_file()
            .fallback("0"),
        Key::choice("method", "With r = dt / tau, ista sets V and A to A + r · G, soft-thresholded at r · threshold.",
                    {"lca", "ista"})
            .fallback("lca"),
        Key::text("adaptive_step",
                  "Gives each batch element its own dt for this layer. It grows while the energy of the code and of "
                  "this error layer does not rise, and halves, down to dt, when it does.",
                  "a layer's name, or none")
            .optional("none"),
        Key::number("step_growth", "The share by which an adaptive step grows.").positive().optional("0.1"),
        Key::number("longest_step", "The bound on an adaptive step.").positive().optional("tau")},
       build_lca});
}

}  // namespace gsyn
