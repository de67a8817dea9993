#include <set>

#include "compute/ops/learning.hpp"
#include "compute/ops/movement.hpp"
#include "compute/ops/synapses.hpp"
#include "core/text.hpp"
#include "frontends/plugins/adapters.hpp"
#include "frontends/plugins/operands.hpp"
#include "frontends/plugins/plugin_params.hpp"

namespace gsyn {
namespace {

plugin::Watch watch_of(const Binding& io) {
  plugin::Watch watch{};
  watch.activity = array_of(io.input(0));
  take_arrays(io.outputs, 0, watch.values);
  watch.step = step_of(io);
  return watch;
}

plugin::Change change_of(const Binding& io) {
  plugin::Change change{};
  change.weights = array_of(io.output(0));
  take_arrays(io.inputs, 0, change.sums);
  take_arrays(io.outputs, 1, change.states);
  change.step = step_of(io);
  return change;
}

template <class Operands>
PluginOp op_of(const std::string& type, const plugin::Kernel<Operands>& kernel,
               Operands (*operands_of)(const Binding&)) {
  return {type, kernel.cuda != nullptr, [=](const PluginOp::Target& target, const Signature& /*signature*/) {
            return Kernel{[=, launch = launcher_of(kernel, target)](const Binding& io) { launch(operands_of(io)); }};
          }};
}

Learning build_plugin_rule(const plugin::Type<plugin::Rule>& type, Params& params, const BuildContext& context) {
  using Kind = Learning::Array::Kind;
  const PluginParams given(params, context.model, context.post.shape);
  const plugin::Rule rule = type.build(given);
  given.require_arrays({rule.pre_values, rule.post_values, names_of(rule.sums), rule.weight_states});
  given.require(rule.watch_pre.cpu && rule.watch_post.cpu && rule.change.cpu, "lacks one of its kernels for the CPU");

  if (!SynapseWalk::knows(context.connection.lowered.op))
    params.fail("type", "this rule is not for a patch or a sparse connection");
  Learning learning;
  const auto add_arrays = [&learning](const std::vector<std::string>& names, Kind kind) {
    std::vector<std::size_t> operands;
    operands.reserve(names.size());
    for (const std::string& name : names)
      operands.push_back(learning.add_array(name, kind, kind == Kind::pre || kind == Kind::post));
    return operands;
  };
  const std::vector<std::size_t> pre = add_arrays(rule.pre_values, Kind::pre);
  const std::vector<std::size_t> post = add_arrays(rule.post_values, Kind::post);
  const std::vector<std::size_t> sums = add_arrays(names_of(rule.sums), Kind::changes);
  std::vector<std::size_t> changed = add_arrays(rule.weight_states, Kind::weights);
  changed.insert(changed.begin(), Learning::weights);

  learning.watch.push_back({op_of(type.name, rule.watch_pre, watch_of), {Learning::pre}, pre});
  learning.watch.push_back({op_of(type.name, rule.watch_post, watch_of), {Learning::post}, post});
  learning.update.push_back({op_of(type.name, rule.change, change_of), sums, changed});
  std::set<std::size_t> masked;
  for (std::size_t i = 0; i < sums.size(); ++i) {
    const plugin::Rule::Sum& sum = rule.sums[i];
    given.require(sum.pre < pre.size() && sum.post < post.size(), "sums a value that it lacks in " + quote(sum.name));
    // This zeroes the spare elements of a short batch, which must not learn.
    if (masked.insert(sum.pre).second) learning.watch.push_back({FollowActivity{}, {pre[sum.pre]}, {pre[sum.pre]}});
    learning.watch.push_back({Correlate{Pairing::of(context.connection.lowered.op)},
                              {pre[sum.pre], post[sum.post]},
                              {sums[i]},
                              Blend::add()});
    learning.update.push_back({Fill{0}, {}, {sums[i]}});
  }
  return learning;
}

}  // namespace

RuleType adapt(const plugin::Type<plugin::Rule>& type) {
  return {type.name, type.doc, keys_of(type.keys), std::bind_front(build_plugin_rule, type)};
}

}  // namespace gsyn
