#include "compute/neurons/sparse_coding.hpp"
#include "compute/ops/measure.hpp"
#include "compute/ops/movement.hpp"
#include "compute/ops/pointwise.hpp"
#include "types/layers/layers.hpp"
#include "types/layers/transfer_keys.hpp"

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
      static_cast<float>(std::clamp<double>(longest / keys.dt, 1, std::numeric_limits<float>::max()))};
  return {op, error, Shared::time_scale_parameter};
}

bool is_exact(const Params& params) { return params.has("decay") && params.text("decay") == "exact"; }

template <class Builder>
Dynamics dynamics_of(const LayerKeys& keys, Builder&& builder, std::vector<std::string> states) {
  Threshold& threshold = builder.neuron.threshold;
  const PerNeuron level = keys.or_else("threshold", 0);
  builder.set(threshold.level, level);
  if (keys.params.text("transfer") != "piecewise") builder.set(threshold.slope, threshold_slope(keys, level));
  threshold.two_sided = keys.params.boolean("signed");
  builder.set(builder.neuron.dt_over_tau,
              is_exact(keys.params) ? keys.approach(keys["tau"]) : keys.dt_over(keys["tau"]));
  builder.set(builder.neuron.momentum, keys["momentum"]);
  Dynamics dynamics = builder.dynamics(std::move(states), {keys.or_else("start", 0)});
  dynamics.cost = {
      Measure{true, threshold.level, threshold.slope}, {}, {Shared::level_parameter, Shared::slope_parameter}};
  dynamics.initial = {InitialOutput::Kind::shows_start,
                      Update<RateNeuron>{{{}, {Transfer::Kind::threshold, threshold}}}, dynamics.cost->parameters};
  return dynamics;
}

template <class Function>
Dynamics general_dynamics(const LayerKeys& keys, const Function& transfer) {
  GeneralLcaNeuron<Function> neuron{{}, transfer};
  const bool self = !keys.params.has("self_drive") || keys.params.boolean("self_drive");
  const bool descends = keys.params.text("method") == "subgradient";
  neuron.self = self && !descends ? 1 : 0;
  neuron.leak = descends ? 0 : 1;
  if (descends && !keys.params.value("threshold").number())
    keys.params.fail("threshold", "the method subgradient needs one number");
  if (descends) neuron.pull = keys.params.single("threshold");
  Dynamics dynamics = dynamics_of(keys, NeuronBuilder(keys.layer, neuron), {"v", "last_activity", "last_drive"});
  dynamics.initial.state = 1;
  if constexpr (std::is_same_v<Function, Transfer>) {
    dynamics.initial.transfer = Update<RateNeuron>{{{}, transfer}};
    dynamics.initial.parameters.clear();
  }
  return dynamics;
}

// Where lca_drive differs from lca only in a reset, the neuron needs one state and not three.
std::optional<Dynamics> with_one_state(const LayerKeys& keys, const Model& model) {
  const Params& params = keys.params;
  const auto has = [&params](const char* key) { return params.has(key); };
  if (!model.simulation.step_zero || params.text("method") != "lca_drive" || params.text("transfer") != "soft" ||
      params.boolean("signed") || !keys["momentum"].is(0) ||
      std::ranges::any_of(std::array{"self_drive", "time_scale", "adaptive_step", "restart_on", "every", "step_zero"},
                          has))
    return std::nullopt;
  NeuronBuilder<LcaNeuron<false>> builder(keys.layer);
  Dynamics dynamics = dynamics_of(keys, builder, {"v"});
  const auto& neuron = builder.neuron;
  if (dynamics.varies() || neuron.dt_over_tau >= 1) return std::nullopt;
  dynamics.reset = ResetSoftCode{neuron.threshold.level, neuron.dt_over_tau};
  return dynamics;
}

Dynamics choose_neuron(const LayerKeys& keys, const Model& model) {
  const Params& params = keys.params;
  const std::string method = params.text("method");
  const bool is_general = method == "lca_drive" || method == "subgradient";
  const bool has_threshold = params.text("transfer") != "piecewise" || method == "subgradient";
  if (has_threshold && !params.has("threshold"))
    params.fail("threshold", "this key is missing; expected a number of 0 or more, or a .npy file");
  keys.only_for("threshold", has_threshold, "a soft, hard or firm transfer, or the method subgradient");
  keys.only_for("self_drive", method == "lca_drive", "the method lca_drive");
  keys.only_for("max", params.text("transfer") == "piecewise", "a piecewise transfer");
  if (params.text("transfer") == "piecewise") {
    if (!is_general) params.fail("transfer", "piecewise needs the method lca_drive or subgradient");
    if (params.boolean("signed")) params.fail("signed", "this key is only for a soft, hard or firm transfer");
    return general_dynamics(keys, read_piecewise(params));
  }
  for (const char* key : {"points", "slopes"}) keys.only_for(key, false, "a piecewise transfer");
  if (std::optional<Dynamics> plain = with_one_state(keys, model)) return std::move(*plain);
  if (is_general) return general_dynamics(keys, Threshold{});
  if (method == "ista") {
    if (params.text("transfer") != "soft") params.fail("transfer", "the method ista needs a soft threshold");
    Dynamics dynamics = dynamics_of(keys, NeuronBuilder<IstaNeuron>(keys.layer), {"v", "change"});
    dynamics.initial = {InitialOutput::Kind::shows_start, Update<LinearNeuron>{}};
    return dynamics;
  }
  if (keys["momentum"].is(0)) return dynamics_of(keys, NeuronBuilder<LcaNeuron<false>>(keys.layer), {"v"});
  return dynamics_of(keys, NeuronBuilder<LcaNeuron<true>>(keys.layer), {"v", "change"});
}

InputEdge read_time_scale(const LayerKeys& keys, const Model& model) {
  const Params& params = keys.params;
  const std::size_t source = params.lookup("time_scale", "layer", model.layer_names);
  if (model.layers[source].shape.neurons() != 1) params.fail("time_scale", "expected a layer with one neuron");
  if (is_exact(params) && !params.value("tau").number())
    params.fail("tau", "an exact decay with a time_scale needs one number");
  const AnyOp op = is_exact(params) ? AnyOp(ScaleDecay{keys.dt / params.number("tau")}) : Copy{};
  return {op, source, {}, {Variable::Kind::parameter, Shared::time_scale_parameter}};
}

Dynamics build_lca(Params& params, const Layer& layer, const Model& model) {
  const LayerKeys keys(params, layer, model);
  const bool adapts =
      params.has("adaptive_step") && (params.text("adaptive_step") != "none" || model.layer_names.find("none"));
  keys.only_for("width", params.text("transfer") == "firm", "a firm transfer");
  for (const char* key : {"step_growth", "longest_step"})
    keys.only_for(key, params.has("adaptive_step"), "an adaptive_step");
  keys.only_for("time_scale", !adapts, "a layer without an adaptive_step");
  Dynamics dynamics = choose_neuron(keys, model);
  dynamics.cost->result = Measure::figures_of(model.simulation.batch);
  if (adapts) dynamics.adaptive_step = read_adaptive_step(keys, model);
  if (params.has("time_scale")) dynamics.input_edges.push_back(read_time_scale(keys, model));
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
        size_key("threshold", "The level of the threshold, which is the price of activity.")
            .optional("required, unless nothing uses it"),
        Key::choice("transfer", thresholds_doc, {"soft", "hard", "firm", "piecewise"}).fallback("soft"),
        time_constant_key("width", "Of a firm threshold.").optional("the threshold"),
        Key::boolean("signed", "Allows negative activity too: f(−V) = −f(V).").fallback("false"),
        Key::number("momentum", "The share of a step's change that is added to the next.")
            .fraction()
            .or_file()
            .fallback("0"),
        Key::choice(
            "method",
            "With r = dt / tau, ista sets V and A to A + r · G, soft-thresholded at r · threshold. lca_drive keeps A "
            "through a reset of V, and its momentum carries on the last step's r · (G + A) alone. subgradient adds r · "
            "(G − threshold · sign(A)) to V.",
            {"lca", "ista", "lca_drive", "subgradient"})
            .fallback("lca"),
        Key::text("adaptive_step",
                  "Gives each batch element its own dt for this layer. It grows while the energy of the code and of "
                  "this error layer does not rise, and returns to dt when it does.",
                  "a layer's name, or none")
            .optional("none"),
        Key::number("step_growth", "The share by which an adaptive step grows.").positive().optional("0.1"),
        Key::number("longest_step", "The bound on an adaptive step.").positive().optional("tau"),
        Key::text("time_scale", "Its one neuron's activity multiplies dt, for each batch element.", "a layer's name")
            .optional("1"),
        Key::choice("decay", "exact puts 1 − exp(−dt / tau) in place of dt / tau.", {"euler", "exact"})
            .optional("euler"),
        Key::boolean("self_drive", "With false, lca_drive leaves A out of G + A.").optional("true"), points_key(),
        slopes_key(), Key::number("max", "Clamps a piecewise transfer.").optional("no bound"), start_key()},
       build_lca});
}

}  // namespace gsyn
