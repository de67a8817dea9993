#include "types/layers/lca.hpp"

#include "compute/ops/measure.hpp"
#include "compute/ops/movement.hpp"
#include "compute/ops/pointwise.hpp"
#include "compute/ops/traits.hpp"
#include "compute/ops/update.hpp"
#include "types/layers/layers.hpp"

namespace gsyn {
namespace {

// The coefficient that a live parameter becomes.
constexpr std::size_t time_scale_parameter = 0;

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
  return {op, error, time_scale_parameter};
}

Dynamics general_code(const LayerKeys& keys, Transfer transfer) {
  const bool self = !keys.params.has("self_drive") || keys.params.boolean("self_drive");
  const bool descends = keys.params.text("method") == "subgradient";
  if (descends && !keys.params.value("threshold").number())
    keys.params.fail("threshold", "the method subgradient needs one number");
  transfer.values.insert(
      {{"self", self && !descends ? 1 : 0}, {"leak", descends ? 0 : 1}, {"pull", descends ? keys["threshold"] : 0}});
  return sparse_code(keys, "general_lca", transfer);
}

Dynamics choose_neuron(const LayerKeys& keys) {
  const Params& params = keys.params;
  const std::string method = params.text("method");
  const bool is_general = method == "lca_drive" || method == "subgradient";
  const bool has_threshold = params.text("transfer") != "piecewise" || method == "subgradient";
  if (has_threshold && !params.has("threshold"))
    params.fail("threshold",
                "this key is missing; expected a number of 0 or more, or a list, distribution or .npy file");
  keys.only_for("threshold", has_threshold, "a soft, hard or firm transfer, or the method subgradient");
  keys.only_for("self_drive", method == "lca_drive", "the method lca_drive");
  keys.only_for("max", params.text("transfer") == "piecewise", "a piecewise transfer");
  if (params.text("transfer") == "piecewise") {
    if (!is_general) params.fail("transfer", "piecewise needs the method lca_drive or subgradient");
    if (params.boolean("signed")) params.fail("signed", "this key is only for a soft, hard or firm transfer");
    return general_code(keys, read_piecewise(params));
  }
  for (const char* key : {"points", "slopes"}) keys.only_for(key, false, "a piecewise transfer");
  if (is_general) return general_code(keys, read_threshold(keys));
  if (method == "ista") {
    if (params.text("transfer") != "soft") params.fail("transfer", "the method ista needs a soft threshold");
    return sparse_code(keys, "ista", read_threshold(keys));
  }
  return sparse_code(keys, keys["momentum"].is(0) ? "lca" : "lca_momentum", read_threshold(keys));
}

InputEdge read_time_scale(const LayerKeys& keys, const Model& model) {
  const Params& params = keys.params;
  const std::size_t source = params.lookup("time_scale", "layer", model.layer_names);
  if (model.layers[source].shape.neurons() != 1) params.fail("time_scale", "expected a layer with one neuron");
  if (decays_exactly(params) && !params.value("tau").number())
    params.fail("tau", "an exact decay with a time_scale needs one number");
  const AnyOp op = decays_exactly(params) ? AnyOp(ScaleDecay{keys.dt / params.number("tau")}) : Copy{};
  return {op, source, {}, {Variable::Kind::parameter, time_scale_parameter}};
}

Dynamics build_lca(Params& params, const Layer& layer, const Model& model) {
  const LayerKeys keys{params, layer, model};
  const bool adapts =
      params.has("adaptive_step") && (params.text("adaptive_step") != "none" || model.layer_names.find("none"));
  keys.only_for("width", params.text("transfer") == "firm", "a firm transfer");
  for (const char* key : {"step_growth", "longest_step"})
    keys.only_for(key, params.has("adaptive_step"), "an adaptive_step");
  keys.only_for("time_scale", !adapts, "a layer without an adaptive_step");
  Dynamics dynamics = choose_neuron(keys);
  if (adapts) dynamics.adaptive_step = read_adaptive_step(keys, model);
  if (params.has("time_scale")) dynamics.input_edges.push_back(read_time_scale(keys, model));
  if (adapts || params.has("time_scale")) {
    Update update = traits_of(dynamics.update).update.value();
    update.coefficients[time_scale_parameter].scope = Coefficient::Scope::element;
    dynamics.update = update;
  }
  return dynamics;
}

}  // namespace

bool decays_exactly(const Params& params) { return params.has("decay") && params.text("decay") == "exact"; }

Dynamics sparse_code(const LayerKeys& keys, const std::string& name, const Transfer& transfer) {
  Dynamics dynamics = dynamics_with(keys, name, transfer, {{"share", decays_exactly(keys.params) ? "exact" : "euler"}});
  const Index neurons = keys.layer.shape.neurons();
  const NeuronValues level = keys.or_else("threshold", 0).repeated_to(neurons);
  const NeuronValues slope =
      transfer.values.contains("slope") ? transfer.values.at("slope").repeated_to(neurons) : NeuronValues{1};
  const std::size_t first = dynamics.parameters.size();
  dynamics.parameters.insert(dynamics.parameters.end(), {level.by_neuron, slope.by_neuron});
  dynamics.cost = {Measure::cost_of(level.uniform, slope.uniform),
                   Measure::figures_of(keys.model.simulation.batch),
                   {first, first + 1}};
  return dynamics;
}

void add_lca_layer(Registry& registry) {
  registry.layers.add(
      {"lca",
       "Sparse coding by the locally competitive algorithm (LCA). Each step computes V += (dt / tau) · (G + A − V), "
       "and then A = transfer(V). G should be the reconstruction error, projected onto the dictionary.",
       {time_constant_key(
            "tau",
            "The time constant of V, in the unit of `dt`. If `tau` is too short, the code oscillates or diverges."),
        size_key("threshold",
                 "The V up to which a neuron is silent. A higher threshold gives a sparser code. With `transfer: "
                 "soft`, the threshold is the weight λ of the L1 penalty.")
            .optional("required, except with `transfer: piecewise` and `method: lca_drive`"),
        Key::choice("transfer", thresholds_doc, {"soft", "hard", "firm", "piecewise"}).fallback("soft"),
        time_constant_key("width",
                          "For `transfer: firm`: the range of V above `threshold` over which A rises from 0 to V.")
            .optional("the threshold"),
        Key::boolean("signed", "Allows negative activity too, with transfer(−V) = −transfer(V).").fallback("false"),
        Key::number("momentum", "The share of each step's change of V that is added to the next step's change.")
            .fraction()
            .or_array()
            .fallback("0"),
        Key::choice("method",
                    "The update rule, with r = dt / tau. `lca` adds r · (G + A − V) to V. `ista` sets V and A to A + r "
                    "· G, soft-thresholded at r · threshold. Two methods serve PetaVision's models: `lca_drive` is "
                    "`lca`, except that A outlasts a `reset_to` and `momentum` carries on only the previous step's r · "
                    "(G + A); `subgradient` adds r · (G − threshold · sign(A)) to V.",
                    {"lca", "ista", "lca_drive", "subgradient"})
            .fallback("lca"),
        Key::text(
            "adaptive_step",
            "Names the error layer, and gives each batch element its own step size in place of `dt`. The step grows "
            "while the energy of the code and the error does not rise, and returns to `dt` when the energy rises.",
            "a layer's name, or none")
            .optional("none"),
        Key::number("step_growth", "With `adaptive_step`: the share by which the step size grows on each step.")
            .positive()
            .optional("0.1"),
        Key::number("longest_step", "With `adaptive_step`: the largest step size, in the unit of `dt`.")
            .positive()
            .optional("tau"),
        Key::text("time_scale",
                  "A layer of one neuron, whose activity multiplies this layer's `dt` in each batch element.",
                  "a layer's name")
            .optional("1"),
        Key::choice("decay",
                    "The factor on each step's change of V: dt / tau for `euler`, and 1 − exp(−dt / tau) for `exact`.",
                    {"euler", "exact"})
            .optional("euler"),
        Key::boolean("self_drive",
                     "For `method: lca_drive`: with `false`, a neuron's own activity does not drive it, so V follows G "
                     "− V in place of G + A − V.")
            .optional("true"),
        points_key(), slopes_key(),
        Key::number("max", "For `transfer: piecewise`: the upper bound on the activity.").optional("no bound"),
        start_key()},
       build_lca,
       false,
       equations::built_in_text("lca")});
}

}  // namespace gsyn
