// The layers whose activity is a function of their drive or their potential.

#include "neurons/rate.hpp"

#include <fmt/core.h>

#include "layers/layers.hpp"
#include "layers/transfer_keys.hpp"

namespace gsyn {
namespace {

Keys transfer_keys(const std::string& usual) {
  return {
      Key::choice("transfer", std::string(thresholds_doc) + " A sigmoid is 1 / (1 + exp((threshold − V) / width)).",
                  {"linear", "soft", "hard", "firm", "sigmoid", "piecewise"})
          .fallback(usual),
      neuron_key("threshold", "The level of a threshold, or the middle of a sigmoid.").optional("0"),
      time_constant_key("width", "Of a firm threshold or a sigmoid.").optional("the threshold, or 1 for a sigmoid"),
      Key::boolean("signed", "Makes a threshold pass negative values too: f(−V) = −f(V).").optional("false"),
      Key::custom("points",
                  "A piecewise transfer joins these by lines, and is flat beyond them. A repeated V is a jump, where "
                  "the later A holds.",
                  "2 to 16 pairs [V, A], in order of V")
          .optional("none"),
      neuron_key("min", "Clamps the result.").optional("no bound"),
      neuron_key("max", "Clamps the result.").optional("no bound")};
}

void read_points(const Params& params, Transfer& transfer) {
  if (!params.has("points")) params.fail("transfer", "piecewise needs the key 'points'");
  const Value& list = params.value("points");
  if (list.items.size() < 2 || list.items.size() > transfer.points.size()) params.reject("points", list);
  for (std::size_t i = 0; i < transfer.points.size(); ++i) {
    const Value& pair = list.items[std::min(i, list.items.size() - 1)];
    if (pair.items.size() != 2) params.reject("points", pair);
    for (std::size_t axis = 0; axis < 2; ++axis) {
      if (!Key::number("", "").accepts(pair.items[axis])) params.reject("points", pair.items[axis]);
      transfer.points[i][axis] = static_cast<float>(*pair.items[axis].number());
    }
    if (i > 0 && transfer.points[i][0] < transfer.points[i - 1][0])
      params.fail("points", fmt::format("found V = {} after {}, expected the points in order of V",
                                        transfer.points[i][0], transfer.points[i - 1][0]));
  }
}

template <class Neuron>
void read_transfer(const LayerKeys& keys, NeuronBuilder<Neuron>& builder) {
  using Kind = Transfer::Kind;
  Transfer& transfer = builder.neuron.transfer;
  const std::string name = keys.params.text("transfer");
  transfer.kind = Kind::threshold;
  if (name == "linear") transfer.kind = Kind::linear;
  if (name == "soft") transfer.kind = Kind::soft;
  if (name == "sigmoid") transfer.kind = Kind::sigmoid;
  if (name == "piecewise") transfer.kind = Kind::piecewise;
  const bool is_threshold = transfer.kind == Kind::threshold || transfer.kind == Kind::soft;
  keys.only_for("threshold", is_threshold || name == "sigmoid", "a soft, hard, firm or sigmoid transfer");
  keys.only_for("width", name == "firm" || name == "sigmoid", "a firm or sigmoid transfer");
  keys.only_for("signed", is_threshold, "a soft, hard or firm transfer");
  keys.only_for("points", name == "piecewise", "a piecewise transfer");

  const PerNeuron level = keys.or_else("threshold", 0);
  builder.set(transfer.threshold.level, level);
  transfer.threshold.two_sided = keys.params.has("signed") && keys.params.boolean("signed");
  if (transfer.threshold.two_sided && level.least() < 0)
    keys.params.fail("threshold", "a signed threshold cannot be negative");
  if (is_threshold) builder.set(transfer.threshold.slope, threshold_slope(keys, level));
  if (name == "sigmoid")
    builder.set(transfer.threshold.slope,
                PerNeuron::of([](double width) { return 1 / width; }, keys.or_else("width", 1)));
  if (name == "piecewise") read_points(keys.params, transfer);

  const PerNeuron least = keys.or_else("min", transfer.least);
  const PerNeuron most = keys.or_else("max", transfer.most);
  if (PerNeuron::of(std::minus(), most, least).least() < 0) keys.params.fail("max", "it lies below min");
  builder.set(transfer.least, least);
  builder.set(transfer.most, most);
}

LayerType linear() {
  return {"linear", "A = G, where G = excitatory − inhibitory.", {}, [](Params&, const Layer& layer, const Model&) {
            Dynamics dynamics = NeuronBuilder<LinearNeuron>(layer).dynamics({});
            dynamics.relays = true;
            return dynamics;
          }};
}

LayerType rate() {
  const auto build = [](Params& params, const Layer& layer, const Model& model) {
    NeuronBuilder<RateNeuron> builder(layer);
    read_transfer({params, layer, model}, builder);
    return builder.dynamics({});
  };
  return {"rate", "A = transfer(V), with V = G. By default that is max(G, 0).", transfer_keys("soft"), build};
}

LayerType integrator() {
  return {
      "integrator", "V += dt · G; A = V.", {}, [](Params&, const Layer& layer, const Model& model) {
        return NeuronBuilder<IntegratorNeuron>(layer, {{}, static_cast<float>(model.simulation.dt)}).dynamics({"v"});
      }};
}

LayerType leaky_integrator() {
  const auto build = [](Params& params, const Layer& layer, const Model& model) {
    const LayerKeys keys(params, layer, model);
    const PerNeuron tau = keys["tau"];
    NeuronBuilder<LeakyIntegratorNeuron> builder(layer);
    builder.set(builder.neuron.leak, keys.approach(tau));
    builder.set(builder.neuron.gain, PerNeuron::of(std::multiplies(), tau, keys.approach(tau)));
    read_transfer(keys, builder);
    return builder.dynamics({"v"});
  };
  return {"leaky_integrator", "dV/dt = G − V / tau, solved exactly over each step; A = transfer(V).",
          Keys{time_constant_key("tau", "The time constant of the leak.")} + transfer_keys("linear"), build};
}

}  // namespace

void add_rate_layers(Registry& registry) {
  for (const auto& describe : {linear, rate, integrator, leaky_integrator}) registry.layers.add(describe());
}

}  // namespace gsyn
