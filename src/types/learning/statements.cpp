// The rule that users write as statements.

#include "compute/ops/sparse_learning.hpp"
#include "compute/ops/traits.hpp"
#include "core/text.hpp"
#include "equations/evaluate.hpp"
#include "neurons/neuron_type.hpp"
#include "types/learning/learning.hpp"

namespace gsyn {
namespace {

using equations::NeuronType;
using ArrayKind = Learning::Array::Kind;

// The parameters and the starts of a synapse type, which are the same for all its synapses.
class Numbers {
 public:
  Numbers(const Params& params, const NeuronType& type, double dt) : parameters_(type.parameters.size() + 1, dt) {
    const auto value_of = [&](const char* key, const equations::Declared& declared) {
      if (!declared.expression)
        params.fail(key, quote(declared.name) + " needs a number, or an expression of earlier names");
      const double value = evaluate(type.step.program, *declared.expression);
      if (std::isnan(value)) params.fail(key, quote(declared.name) + " is not a number");
      return value;
    };
    for (std::size_t p = 0; p < type.parameters.size(); ++p)
      parameters_[p] = value_of("parameters", type.parameters[p]);
    for (const equations::Declared& state : type.states) starts_.push_back(value_of("states", state));
  }

  float start(std::size_t state) const { return equations::nearest_float(starts_[state]); }

  Update update_of(const NeuronType& type, const Sites& sites) const {
    equations::Hoisted hoisted = hoist(type.step, std::nullopt);
    Update update = Update::of(std::move(hoisted.step));
    update.sites = sites;
    for (const equations::Id id : hoisted.coefficients)
      update.coefficients.push_back({equations::nearest_float(evaluate(hoisted.parameters, id))});
    return update;
  }

 private:
  double evaluate(const equations::Program& program, equations::Id root) const {
    equations::Evaluator evaluator(program, std::span(&root, 1));
    evaluator.run([this](const equations::Node& leaf) {
      return (leaf.op == equations::Op::state ? starts_ : parameters_)[leaf.index()];
    });
    return evaluator[root];
  }

  std::vector<double> parameters_;  // and dt
  std::vector<double> starts_;
};

Learning build_statements(Params& params, const BuildContext& context) {
  const Connection& c = context.connection;
  const std::optional<Sparse> listed = traits_of(c.lowered.op).listed_synapses;
  if (!listed) params.fail("type", "statements are for a sparse connection; one with probability: 1 joins all pairs");
  if (params.text("every") != "1") params.fail("every", "statements change the weights at once");
  Value definition = Value::map();
  for (const Key& key : equations::synapse_keys()) {
    if (params.has(key.name)) definition.set(key.name, params.value(key.name));
  }
  const equations::SynapseType type =
      equations::translate_synapse(definition, params.subject(), params.location("type"));
  for (const std::string& warning : type.on_pre.warnings) params.scope().warnings.push_back(warning);
  const Model& model = context.model;
  const Numbers numbers(params, type.on_pre, model.simulation.dt);

  Learning learning;
  learning.takes_elements_in_turn = type.on_pre.step.writes(0) || type.on_post.step.writes(0);
  std::vector<std::size_t> outputs{learning.add_array("sent", ArrayKind::sent),
                                   learning.add_array("last_event", ArrayKind::element_times, true), Learning::weights};
  for (std::size_t s = 1; s < type.on_pre.states.size(); ++s) {
    outputs.push_back(learning.add_array("states/" + type.on_pre.states[s].name, ArrayKind::element_states, true));
    learning.arrays.back().start_value = numbers.start(s);
  }
  const SynapseTime time{restart_period(model, c.pre), restart_period(model, c.post),
                         static_cast<float>(model.simulation.dt)};
  const auto op = [&](bool on_post) {
    const Sites sites{RandomStream(model.simulation.seed, c.name + (on_post ? "/on_post" : "/on_pre")).key(),
                      model.simulation.dt,
                      {},
                      time.post_period > 0};
    return SynapseStatements{*listed, on_post, numbers.update_of(on_post ? type.on_post : type.on_pre, sites), time};
  };
  learning.before_delivery.push_back({op(false), {Learning::by_pre, Learning::delivered}, outputs});
  if (!params.has("on_post")) return learning;
  const std::size_t post = learning.add_array("post", ArrayKind::post_history, true);
  outputs[SynapseStatements::sent] = Learning::none;
  learning.watch = {{RememberActivity{}, {Learning::post}, {post}}, {op(true), {Learning::by_post, post}, outputs}};
  return learning;
}

}  // namespace

void add_statement_rule(Registry& registry) {
  registry.rules.add({"statements",
                      "A rule of your own for a `sparse` connection, in the language of neuron equations. The rule "
                      "runs only at the synapses that a spike reaches.",
                      equations::synapse_keys(), build_statements});
}

}  // namespace gsyn
