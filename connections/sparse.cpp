#include "compute/ops/sparse.hpp"

#include "connections/connections.hpp"
#include "connections/wiring_keys.hpp"
#include "model/weight_keys.hpp"

namespace gsyn {
namespace {

ShortTerm read_short_term(Params& params, double dt) {
  const Value& value = params.value("short_term");
  if (!value.is(Value::Kind::map)) params.reject("short_term", value);
  const Keys keys{Key::number("use", "").positive(), Key::number("tau_depression", "").non_negative().fallback("0"),
                  Key::number("tau_facilitation", "").non_negative().fallback("0")};
  const Params own(value, keys, params.subject() + ": short_term", value.location, params.scope());
  if (own.number("use") > 1) own.fail("use", "found " + own.text("use") + ", expected a share of at most 1");
  const auto share = [&](const char* tau) { return static_cast<float>(-std::expm1(-dt / own.number(tau))); };
  params.resolve("short_term", own.resolved());
  return {own.single("use"), share("tau_facilitation"), share("tau_depression")};
}

Lowered build_sparse(Params& params, const BuildContext& context) {
  if (params.value("delay").is(Value::Kind::list))
    params.fail("delay", "found a list, expected one number; for a delay of each synapse, use delay_range");
  Wired wired = read_wiring(params, context);
  if (!wired.weights && !params.has("weights")) params.fail("weights", "these synapses need this key");
  if (wired.wiring.count() == 0) params.warn("pre", "it has no synapses");

  WeightShape shape = WeightShape::flat(wired.wiring.count(), "synapses");
  shape.synapses = static_cast<double>(shape.rows());
  Sparse forward{std::make_shared<const Wiring>(std::move(wired.wiring)), false,
                 params.has("learn") && params.text("learn") != "none"};
  Lowered lowered{.op = {},
                  .weights = wired.weights ? Weights::of(shape, std::move(*wired.weights))
                                           : read_weights(params, "weights", context, shape),
                  .adjoint = Adjoint{Sparse{forward.wiring, true, forward.weights_adapt}}};
  if (params.has("short_term") && params.text("short_term") != "none") {
    forward.short_term = read_short_term(params, context.model.simulation.dt);
    lowered.states = {{"u"}, {"depleted"}};
  }
  lowered.op = forward;
  return lowered;
}

}  // namespace

void add_sparse_connection(Registry& registry) {
  const Keys keys =
      pair_keys() +
      Keys{weights_key("weights", "The weights. A .npy file has one value for each synapse.")
               .optional("the third column of `synapses`")} +
      synapse_delay_keys() +
      Keys{Key::custom("short_term",
                       "Short-term depression and facilitation after Tsodyks and Markram. A spike raises the "
                       "utilisation u by use · (1 − u), delivers the share u · x of the weight, and lowers the "
                       "resources x by u · x. Between spikes, u decays to 0 with `tau_facilitation`, and x recovers to "
                       "1 with `tau_depression`. Both times are in the unit of `dt`, and 0 by default.",
                       "{use, tau_depression, tau_facilitation}")
               .optional("none")};
  registry.connections.add({"sparse",
                            "Individual synapses, each with its own weight and delay. The synapses are drawn by one of "
                            "the keys `probability`, `indegree`, `outdegree` and `total`, or read from the file "
                            "`synapses`. Only the synapses of active neurons cost time.",
                            keys, build_sparse});
}

}  // namespace gsyn
