#include "model/plasticity_keys.hpp"

#include <fmt/core.h>

#include "compute/ops/traits.hpp"
#include "model/schedule_keys.hpp"
#include "model/typed_params.hpp"

namespace gsyn {
namespace {

bool asks_for(const Params& params, const std::string& key, const Connection& c) {
  if (!params.has(key) || params.text(key) == "none") return false;
  if (c.lowered.weights_of)
    params.fail(key, fmt::format("a {} follows the weights of {}, so give that connection this key", c.type,
                                 quote(params.text("of"))));
  const OpTraits traits = traits_of(c.lowered.op);
  if (traits.listed_synapses && key == "learn" && c.silent)
    params.fail("channel", "a sparse connection learns only if it delivers");
  if (traits.listed_synapses) return true;
  if (key == "learn" && !traits.has_weight_sets)
    params.fail(key, "it is for a conv, conv_transpose, local, patch, dense or sparse");
  if (key != "learn" && !SynapseWalk::knows(c.lowered.op))
    params.fail(key, "it is for a conv, conv_transpose, local, dense or sparse; a patch takes normalise_patches");
  return true;
}

template <class T>
TypedParams<T> typed(const Params& params, const std::string& key, const Value& value, const Catalogue<T>& catalogue) {
  if (value.is(Value::Kind::scalar) && std::ranges::count(names_of(catalogue.types), value.text) > 0)
    params.fail(key, fmt::format("write a {} as {{type: {}, ...}}", catalogue.kind, value.text));
  if (!value.is(Value::Kind::map)) params.reject(key, value);
  return {catalogue, value, params.subject() + ": " + key, value.location, params.scope()};
}

Learning read_rule(Params& params, const BuildContext& context) {
  TypedParams rule = typed(params, "learn", params.value("learn"), context.registry.rules);
  Learning learning = rule.type->build(rule.params, context);
  const bool once = rule.params.text("every") == "once";
  if (once) refuse_followed_input(rule.params);
  learning.changes = read_schedule(
      rule.params, once ? most_steps : read_probe_schedule(rule.params, context.post, context.model).period);
  for (Learning::Work& work : learning.update) {
    if (const auto timed = traits_of(work.op).with_learning_period) work.op = timed(learning.changes.period);
  }
  params.resolve("learn", rule.params.resolved());
  return learning;
}

std::vector<AnyOp> read_normalisers(Params& params, const BuildContext& context) {
  Value given = params.value("normalise");
  std::vector<AnyOp> ops;
  for (Value& item : given.is(Value::Kind::list) ? std::span(given.items) : std::span(&given, 1)) {
    TypedParams normaliser = typed(params, "normalise", item, context.registry.normalisers);
    ops.push_back(normaliser.type->build(normaliser.params, context));
    item = normaliser.params.resolved();
  }
  params.resolve("normalise", given);
  return ops;
}

}  // namespace

void read_plasticity(Params& params, const BuildContext& context, Connection& connection) {
  if (asks_for(params, "learn", connection)) connection.learning = read_rule(params, context);
  if (asks_for(params, "normalise", connection)) connection.normalisers = read_normalisers(params, context);
  if (connection.learning || !connection.normalisers.empty()) connection.lowered.weights->adapts = true;
}

}  // namespace gsyn
