#include <fmt/core.h>

#include "compute/ops/learning.hpp"
#include "compute/ops/movement.hpp"
#include "compute/ops/patches.hpp"
#include "compute/ops/pointwise.hpp"
#include "compute/ops/sparse_learning.hpp"
#include "compute/ops/traits.hpp"
#include "core/text.hpp"
#include "model/weight_keys.hpp"
#include "types/learning/learning.hpp"

namespace gsyn {
namespace {

using ArrayKind = Learning::Array::Kind;

// A rule's own copy of one side's activity, and its trace.
struct Side {
  std::size_t now = Learning::none;
  std::size_t trace = Learning::none;
};

class RuleBuilder {
 public:
  RuleBuilder(Params& params, const BuildContext& context) : params_(params), context_(context) {}

  double decay(const std::string& tau_key) const {
    return std::exp(-context_.model.simulation.dt / params_.number(tau_key));
  }

  /// With a key for its time constant, it has a trace. That of the pre side has this step's activity too.
  Side follow(Learning::Operand side, const std::string& tau_key = "") {
    const bool is_pre = side == Learning::pre;
    const std::string name = is_pre ? "pre" : "post";
    const bool traced = !tau_key.empty();
    const float factor = traced ? static_cast<float>(decay(tau_key)) : 0;
    if (listed_) {
      const Side kept{
          learning.add_array(name, is_pre ? ArrayKind::pre_history : ArrayKind::post_history, !is_pre),
          traced ? learning.add_array(name + "_trace", is_pre ? ArrayKind::pre_traces : ArrayKind::post_traces, true)
                 : Learning::none};
      learning.watch.push_back(
          {RememberActivity{is_pre ? listed_->delays().end - 1 : 0, factor, is_pre}, {side}, {kept.now, kept.trace}});
      return kept;
    }
    const ArrayKind kind = is_pre ? ArrayKind::pre : ArrayKind::post;
    const Side kept{learning.add_array(name, kind, traced),
                    traced ? learning.add_array(name + "_trace", kind, true) : Learning::none};
    learning.watch.push_back({FollowActivity{factor, is_pre}, {side}, {kept.now, kept.trace}});
    return kept;
  }

  std::size_t add_changes(const std::string& name = "pending") { return learning.add_array(name, ArrayKind::changes); }
  std::size_t add_eligibility() {
    return per_element_ = learning.add_array("eligibility", ArrayKind::element_changes, true);
  }

  void correlate(std::size_t pre, std::size_t post, double factor, std::size_t target) {
    const OpTraits delivery = traits_of(context_.connection.lowered.op);
    if (!delivery.pairing && target == per_element_) params_.fail("type", "this rule is not for a patch");
    const AnyOp op = target == per_element_ ? Correlate{*delivery.pairing, true} : *delivery.correlation;
    learning.watch.push_back({op, {pre, post}, {target}, {factor, 1}});
  }

  const std::optional<Sparse>& listed() const { return listed_; }

  /// For listed synapses, whose history needs every step.
  void correlate(CorrelateSynapses op, const Side& pre, const Side& post, std::size_t of_posts,
                 std::size_t of_arrivals) {
    op.per_element = of_arrivals == per_element_;
    learning.watch.push_back({op,
                              {Learning::by_pre, op.on_post != 0 ? Learning::by_post : Learning::none, pre.now,
                               pre.trace, post.now, post.trace},
                              {of_posts, of_arrivals},
                              Blend::overwrite(),
                              !learning.watches_every_step});
    if (!op.per_element) last_correlation_ = op;
  }

  /// Both orders of spikes. Where they have one target, they share their launches.
  void correlate(const Side& pre, const Side& post, double gain, double loss, std::size_t gains, std::size_t losses) {
    if (listed_) return correlate({*listed_, gain, -loss}, pre, post, gains, losses);
    const std::optional<Pairing> pairing = traits_of(context_.connection.lowered.op).pairing;
    if (pairing && gain != 0 && loss != 0 && gains == losses) {
      learning.watch.push_back({Correlate{*pairing, gains == per_element_, -loss},
                                {pre.trace, post.now, pre.now, post.trace},
                                {gains},
                                {gain, 1}});
      return;
    }
    if (gain != 0) correlate(pre.trace, post.now, gain, gains);
    if (loss != 0) correlate(pre.now, post.trace, -loss, losses);
  }

  /// Ends with the change of the weights, within `min` and `max`.
  Learning finish(ChangeWeights op, std::size_t pending, std::size_t pending_loss = Learning::none) {
    if (params_.has("min")) op.least = params_.single("min");
    if (params_.has("max")) op.most = params_.single("max");
    if (op.most < op.least)
      params_.fail("max", fmt::format("found {}, expected at least min, which is {}", op.most, op.least));
    const bool starts_moving = params_.has("start_change");
    const std::size_t velocity =
        op.momentum > 0 || starts_moving ? learning.add_array("velocity", ArrayKind::weights) : Learning::none;
    if (starts_moving)
      (learning.arrays.back().start = read_like_weights(params_, "start_change", context_))->adapts = true;
    // Such an update leaves the other weights as they are.
    if (last_correlation_ && learning.update.empty() && velocity == Learning::none && op.decay == 0 &&
        op.l1_decay == 0) {
      last_correlation_->change = op;
      (learning.at_once = learning.watch.back())->op = *last_correlation_;
      learning.at_once->outputs.push_back(Learning::weights);
    }
    learning.watches_every_step |= listed_.has_value();
    learning.update.push_back({op, {}, {Learning::weights, pending, pending_loss, velocity}});
    return std::move(learning);
  }

  Learning learning;

 private:
  Params& params_;
  const BuildContext& context_;
  std::optional<Sparse> listed_ = traits_of(context_.connection.lowered.op).listed_synapses;
  std::size_t per_element_ = Learning::none;
  std::optional<CorrelateSynapses> last_correlation_;
};

Key min_key() { return Key::number("min", "The lower bound on each weight, applied after each change."); }
Key max_key() { return Key::number("max", "The upper bound on each weight, applied after each change."); }

// Returns the counts.
std::size_t count_active_synapses(RuleBuilder& rule, const Side& pre, const Side& post) {
  Learning& learning = rule.learning;
  if (rule.listed()) {
    const std::size_t counts = rule.add_changes("counts");
    rule.correlate({.synapses = *rule.listed(), .on_arrival = 1, .counts = true}, pre, post, counts, counts);
    return counts;
  }
  const std::size_t active = learning.add_array("pre_active", ArrayKind::pre);
  const std::size_t ones = learning.add_array("post_ones", ArrayKind::post);
  const std::size_t counts = rule.add_changes("counts");
  learning.watch.push_back({Where{Where::Kind::mark_not_zero}, {pre.now}, {active}});
  learning.watch.push_back({Fill{1}, {}, {ones}});
  rule.correlate(active, ones, 1, counts);
  return counts;
}

void settle_change(RuleBuilder& rule, const Params& params, const Side& pre, const Side& post, std::size_t pending) {
  const auto is_set = [&params](const char* key) { return params.has(key) && params.boolean(key); };
  const std::size_t counts = is_set("average") ? count_active_synapses(rule, pre, post) : Learning::none;
  const std::size_t kept = is_set("late") ? rule.learning.add_array("kept", ArrayKind::weights) : Learning::none;
  if (params.has("fading_every") && !params.has("fading"))
    params.fail("fading_every", "this key is only for a rule with fading");
  if (counts == Learning::none && kept == Learning::none && !params.has("fading")) return;
  const SettleChange op{params.has("fading") ? 1 - params.number("fading") : 1,
                        params.has("fading_every") ? params.integer("fading_every") : 1};
  rule.learning.update.push_back({op, {}, {pending, counts, kept}});
}

Index read_pre_age(const Params& params, const Connection& c) {
  const Value& ages = params.value("pre_age");
  if (!ages.items.empty() && std::ssize(ages.items) != c.sets) params.reject("pre_age", ages);
  return params.integer_in("pre_age", ages.items.empty() ? ages : ages.items[c.set], 0,
                           std::numeric_limits<int>::max());
}

RuleType hebbian() {
  const auto build = [](Params& params, const BuildContext& context) {
    RuleBuilder rule(params, context);
    rule.learning.watches_every_step = params.boolean("accumulate");
    const Side pre = rule.follow(Learning::pre);
    const Side post = rule.follow(Learning::post);
    const std::size_t pending = rule.add_changes();
    if (rule.listed()) {
      rule.correlate({.synapses = *rule.listed(), .on_arrival = params.number("rate")}, pre, post, pending, pending);
    } else {
      rule.correlate(pre.now, post.now, params.number("rate"), pending);
    }
    settle_change(rule, params, pre, post, pending);
    if (params.has("pre_age")) rule.learning.pre_age = read_pre_age(params, context.connection);
    return rule.finish({.momentum = params.single("momentum"),
                        .decay = params.single("decay"),
                        .l1_decay = params.has("l1_decay") ? params.single("l1_decay") : 0},
                       pending);
  };
  return {
      "hebbian",
      "Hebbian learning from the product of pre and post activity. Each change of a weight W is rate · Σ pre · post − "
      "decay · W + momentum · (the previous change). The sum runs over the batch and over the synapses that share the "
      "weight.",
      {Key::number("rate",
                   "The learning rate, which multiplies Σ pre · post. A negative rate gives anti-Hebbian learning."),
       Key::number("momentum", "The share of each change of the weights that is added to the next change.")
           .fraction()
           .fallback("0"),
       Key::number("decay", "L2 weight decay: the share of each weight that every change subtracts.")
           .fraction()
           .fallback("0"),
       Key::boolean("accumulate",
                    "With `true`, Σ pre · post also runs over all steps since the previous change. With `false`, only "
                    "the step of the change counts.")
           .fallback("false"),
       min_key().optional("no bound"), max_key().optional("no bound"),
       Key::number("l1_decay",
                   "L1 weight decay: every change moves each weight towards 0 by this amount, or by the weight's "
                   "absolute value if that is less.")
           .non_negative()
           .optional("0"),
       Key::boolean("average",
                    "Divides each weight's Σ pre · post by the number of terms in which the pre activity is not 0.")
           .optional("false"),
       Key::boolean(
           "late",
           "Applies each Σ pre · post one change later, as PetaVision does with `immediateWeightUpdate = false`.")
           .optional("false"),
       Key::number("fading",
                   "The share by which the learning rate falls after the first change, and again after every "
                   "`fading_every` further changes.")
           .fraction()
           .optional("0"),
       Key::integer("fading_every",
                    "With `fading`: the number of changes of the weights between two falls of the learning rate.", 1)
           .optional("1"),
       Key::custom("pre_age",
                   "The rule uses the pre activity of this many steps ago, whatever the layers' phases and the "
                   "connection's `delay`.",
                   "a whole number, or one for each weight set")
           .optional("the activity that the connection delivered"),
       weights_key(
           "start_change",
           "The previous change that `momentum` carries into the run's first change, in the shape of the weights.")
           .optional("0")},
      build};
}

Keys timing_keys() {
  return {
      Key::number("potentiation",
                  "The increase of the weight when a pre spike arrives in the same step as a post spike."),
      Key::number("depression",
                  "The decrease of the weight when a pre spike arrives just after a post spike, as a positive number."),
      Key::number("tau_pre",
                  "The time constant, in the unit of `dt`, with which potentiation falls as the pre spike comes longer "
                  "before the post spike.")
          .positive()
          .fallback("20"),
      Key::number("tau_post",
                  "The time constant, in the unit of `dt`, with which depression falls as the pre spike comes longer "
                  "after the post spike.")
          .positive()
          .fallback("20"),
      min_key().fallback("0"),
      max_key().optional("no bound")};
}

void pair_spikes(RuleBuilder& rule, const Params& params, std::size_t gains, std::size_t losses) {
  const Side pre = rule.follow(Learning::pre, "tau_pre");
  const Side post = rule.follow(Learning::post, "tau_post");
  const double potentiation = params.number("potentiation");
  const double depression = params.number("depression");
  if (potentiation > 0 && depression < 0)
    params.warn("depression", "depression is taken off, so a negative one makes both orders of spikes potentiate");
  rule.correlate(pre, post, potentiation, depression, gains, losses);
}

RuleType stdp() {
  const auto build = [](Params& params, const BuildContext& context) {
    const bool soft = params.text("bounds") == "soft";
    if (soft && !params.has("max")) params.fail("bounds", "soft bounds need the key 'max'");
    RuleBuilder rule(params, context);
    const std::size_t gains = rule.add_changes();
    const std::size_t losses = soft ? rule.add_changes("pending_loss") : gains;
    pair_spikes(rule, params, gains, losses);
    return rule.finish({}, gains, soft ? losses : Learning::none);
  };
  return {"stdp",
          "Spike-timing-dependent plasticity (STDP) over all pairs of spikes. Let t be the time from a pre spike's "
          "arrival to a post spike. The pair adds potentiation · exp(−t / tau_pre) to the weight if t ≥ 0, and "
          "otherwise subtracts depression · exp(t / tau_post).",
          timing_keys() + Keys{Key::choice("bounds",
                                           "`hard` clips each weight W to `min` and `max`. `soft` also multiplies "
                                           "increases by max − W and decreases by W − min, and needs the key `max`.",
                                           {"hard", "soft"})
                                   .fallback("hard")},
          build};
}

RuleType reward_stdp() {
  const auto build = [](Params& params, const BuildContext& context) {
    RuleBuilder rule(params, context);
    rule.learning.reward_layer = params.lookup("reward", "layer", context.model.layer_names);
    if (const Layer& reward = context.model.layers[*rule.learning.reward_layer]; reward.shape.neurons() != 1)
      params.fail("reward", fmt::format("{} has shape {}, expected [1]", quote(reward.name), reward.shape.text()));
    const std::size_t pending = rule.add_changes();
    const std::size_t eligibility = rule.add_eligibility();
    pair_spikes(rule, params, eligibility, eligibility);
    const GateByReward gate{params.number("tau_eligibility") > 0 ? static_cast<float>(rule.decay("tau_eligibility"))
                                                                 : 0};
    rule.learning.watch.push_back({gate, {Learning::reward}, {pending, eligibility}});
    return rule.finish({}, pending);
  };
  return {"reward_stdp",
          "STDP that is gated by a reward. Pairs of spikes count as in `stdp`, but add to an eligibility trace for "
          "each weight and batch element. Each step changes the weight by reward · eligibility.",
          Keys{Key::text("reward", "A layer of one neuron, whose activity is the reward of each batch element.",
                         "a layer's name"),
               Key::number("tau_eligibility",
                           "The time constant with which the eligibility trace decays, in the unit of `dt`. With 0, a "
                           "pair of spikes is eligible only in its own step.")
                   .non_negative()
                   .fallback("0")} +
              timing_keys(),
          build};
}

}  // namespace

void add_learning_rules(Registry& registry) {
  for (const auto& describe : {hebbian, stdp, reward_stdp}) registry.rules.add(describe());
}

}  // namespace gsyn
