// Normalisers and learning rules.

#include <cmath>

#include "compute/ops/normalise_patches.hpp"
#include "frontends/petavision/parts.hpp"
#include "model/patch_order.hpp"

namespace gsyn::pv {
namespace {

// Runs a portable op on the calling thread.
struct OneThread {
  static constexpr Index size = 1;
  static constexpr Index member = 0;

  static double sum(double own) { return own; }
  static double max(double own) { return own; }

  template <class Body>
  void teams(Index count, Index /*cost*/, const Body& body) const {
    for (Index unit = 0; unit < count; ++unit) body(unit, *this);
  }
};

PatchRule rule_of(const Link& head) {
  using Norm = WeightNorm::Kind;
  const Settings& keys = head.keys;
  const std::vector<std::string> methods{"normalizeSum", "normalizeL2", "normalizeMax", "normalizeContrastZeroMean"};
  const auto method = std::ranges::find(methods, keys.choice("normalizeMethod", methods)) - methods.begin();
  PatchRule rule{.norm = {static_cast<Norm>(method), keys.number("strength", 1)}};
  rule.norm.tolerance =
      keys.number(rule.norm.kind == Norm::l2 ? "minL2NormTolerated"
                                             : (rule.norm.kind == Norm::most ? "minMaxTolerated" : "minSumTolerated"),
                  0);
  if (rule.norm.kind == Norm::contrast) {
    if (head.group.size() > 1 || (head.arbors > 1 && !keys.flag("normalizeArborsIndividually", false)))
      keys.differs("normalizeMethod",
                   "corrupts memory when it takes the contrast of several arbors or connections together");
    return rule;
  }
  rule.hollow = {keys.number("rMinY", 0), keys.number("rMinX", 0)};
  rule.non_negative = keys.flag("nonnegativeConstraintFlag", false);
  rule.cutoff = keys.number("normalize_cutoff", 0);
  if (rule.norm.kind == Norm::sum && (rule.non_negative || rule.cutoff > 0 || std::ranges::min(rule.hollow) > 0.5))
    keys.differs("normalizeMethod",
                 "skips rMinX, rMinY, nonnegativeConstraintFlag and normalize_cutoff in normalizeSum");
  if (keys.flag("normalizeFromPostPerspective", false)) {
    if (!head.geometry.shared) keys.fail("normalizeFromPostPerspective", "this is only for shared weights");
    rule.norm.target *=
        static_cast<double>(checked_count(head.post->shape())) / static_cast<double>(checked_count(head.pre->shape()));
  }
  return rule;
}

// The key of PetaVision's versions up to 2024, which timeConstantTau overrides.
bool uses_momentum_tau(const Settings& keys) { return !keys.has("timeConstantTau") && keys.has("momentumTau"); }

double momentum_of(const Settings& keys) {
  const bool is_viscous = keys.choice("momentumMethod", {"viscosity", "simple"}) == "viscosity";
  const char* key = uses_momentum_tau(keys) ? "momentumTau" : "timeConstantTau";
  const double tau = keys.number(key, is_viscous ? 100 : 0.25);
  if (tau < 0 || (!is_viscous && tau >= 1))
    keys.fail(key, fmt::format("found {:g}, expected 0 or more{}", tau, is_viscous ? "" : ", below 1"));
  // It must stay below 1 in float32.
  return std::min<double>(is_viscous && tau > 0 ? std::exp(-1 / tau) : tau, std::nextafter(1.0F, 0.0F));
}

void set_momentum(Column& column, const Link& link, Mapping& rule) {
  const Settings& keys = link.keys;
  rule.set("momentum", momentum_of(keys))
      .set_unless("decay", keys.fraction("weightL2Decay", keys.fraction("momentumDecay", 0)), 0)
      .set_unless("l1_decay", keys.number("weightL1Decay", 0), 0)
      .set("start_change", 0);
  if (link.arbors > 1) keys.differs("numAxonalArbors", "gives momentum and decay only to the first arbor");
  std::optional<Patches> start = restored_patches(column, link, "prev_dW");
  if (const char* key = "initPrev_dWFile"; !start && !keys.text(key, "").empty()) {
    const Index frame = keys.whole("prev_dWFrameNumber", 0, -Settings::largest_whole);
    start = {keys.about(key, [&] { return patch_file(path_in(keys, key), link.geometry, link.arbors, frame); }),
             keys.text(key)};
  }
  if (start) rule.set("start_change", stored_array(column, link, link.name() + ".start_change", *start));
  column.write_pvp(keys, link.name() + ".prevDelta",
                   Mapping(keys.location()).set("type", "pvp").set("connection", link.name()).set("last_change", true));
}

}  // namespace

Patches start_patches(const Column& column, const Link& link) {
  if (link.head == nullptr || !link.head->keys.flag("normalizeOnInitialize", true))
    return initial_patches(column, link);
  const std::vector<Link*>& group = link.head->group;
  const bool apart = link.head->keys.flag("normalizeArborsIndividually", false);
  NormalisePatches op{rule_of(*link.head), {}, {}};
  std::vector<MakeArray> members;
  for (const Link* member : group) {
    members.push_back(initial_patches(column, *member).make);
    for (Index arbor = 0; arbor < link.arbors; ++arbor) {
      op.orders.push_back({PatchOrder::Kind::patches, member->geometry});
      op.families.push_back(apart ? arbor : 0);
    }
  }
  const auto normalised = [op, members, arbors = link.arbors, own = std::ranges::find(group, &link) - group.begin()] {
    std::vector<std::vector<float>> all;
    all.reserve(members.size());
    Binding io;
    for (const MakeArray& make : members) {
      std::vector<float>& values = all.emplace_back(make());
      const Index each = std::ssize(values) / arbors;
      for (Index arbor = 0; arbor < arbors; ++arbor) io.outputs.push_back({&values[arbor * each], Layout::flat(each)});
    }
    std::vector<WeightSums> sums(op.units() + 1);
    io.scratch = reinterpret_cast<std::byte*>(sums.data());
    op.run(OneThread{}, io, Blend::overwrite());
    return std::move(all[own]);
  };
  return {normalised, initial_patches(column, link).file};
}

// With momentumTau, the new change is added whole to what is left of the last one.
double share_of_change(const Link& link) {
  return link.is({"MomentumConn"}) && !uses_momentum_tau(link.keys) ? 1 - momentum_of(link.keys) : 1;
}

bool normalises_changes(const Link& link) {
  return link.head != nullptr && link.head->keys.flag("normalizeOnWeightUpdate", true);
}

void set_normalising(const Link& link, Mapping& connection) {
  if (!normalises_changes(link)) return;
  const PatchRule rule = rule_of(*link.head);
  Mapping keys(link.head->keys.location("normalizeMethod"));
  keys.set("norm", std::array{"sum", "l2", "max", "contrast"}.at(static_cast<std::size_t>(rule.norm.kind)))
      .set_unless("to", rule.norm.target, 1)
      .set_unless("tolerance", rule.norm.tolerance, 0)
      .set_unless("hollow_y", rule.hollow[0], 0)
      .set_unless("hollow_x", rule.hollow[1], 0)
      .set_unless("non_negative", rule.non_negative, false)
      .set_unless("cutoff", rule.cutoff, 0);
  if (link.head->keys.flag("normalizeArborsIndividually", false)) keys.set("sets", "apart");
  std::vector<std::string> others;
  for (const Link* member : link.head->group) {
    if (member != &link) others.push_back(member->name());
  }
  connection.set("normalise_patches", keys.set_unless("with", others, {}).value());
}

std::optional<Beat> learning_beat(const Column& column, const Link& link) {
  const Settings& keys = link.keys;
  if (!keys.flag("plasticityFlag", true)) return std::nullopt;
  if (const std::optional<Beat> beat = column.trigger_of(keys)) {
    if (keys.number("triggerOffset", 0) < 0) keys.fail("triggerOffset", "a connection's offset may not be negative");
    if (keys.has("weightUpdatePeriod"))
      keys.fail("weightUpdatePeriod", "a connection with a trigger may not have this key");
    return beat->never_in_a_run() ? std::nullopt : beat;
  }
  if (!keys.has("weightUpdatePeriod") && !keys.has("plasticityFlag"))
    keys.fail("plasticityFlag",
              "it is true unless it is given, and then dWMax and weightUpdatePeriod or a trigger are needed");
  const double period = keys.number("weightUpdatePeriod");
  const double start = keys.number("initialWeightUpdateTime", 0);
  if (period < 0) keys.fail("weightUpdatePeriod", "found a negative time, expected a multiple of dt");
  if (period <= column.dt) return Beat{};
  if (is_infinite(period)) {
    const Beat once{0, column.steps_of(keys, "initialWeightUpdateTime", start)};
    return once.never_in_a_run() ? std::nullopt : std::optional(once);
  }
  return Beat::of(column.steps_of(keys, "weightUpdatePeriod", period),
                  std::llround(std::fmod(start, period) / column.dt));
}

void set_learning(Column& column, const Link& link, const Beat& beat, Mapping& connection) {
  const Settings& keys = link.keys;
  if (keys.flag("combine_dW_with_W_flag", false))
    keys.refuse("combine_dW_with_W_flag", "true is not supported, since PetaVision then doubles the weights");
  Mapping rule(keys.location());
  const double share = share_of_change(link);
  rule.set("type", "hebbian").set("rate", keys.number("dWMax") * share);
  beat.write(rule);
  rule.set("pre_age", one_or_all(link.delays))
      .set_unless("average", keys.flag("normalizeDw", true) && link.geometry.shared, false)
      .set_unless("late", !keys.flag("immediateWeightUpdate", true), false);
  if (const Index interval = keys.whole("dWMaxDecayInterval", 0, 0, Settings::largest_whole - 1); interval > 0)
    rule.set("fading", keys.fraction("dWMaxDecayFactor", 0)).set("fading_every", interval + 1);
  if (auto kept = keys.flag("immediateWeightUpdate", true) ? std::nullopt : restored_patches(column, link, "dW")) {
    if (link.is({"MomentumConn"}))
      keys.differs("immediateWeightUpdate", "drops a MomentumConn's waiting change from a checkpoint");
    kept->make = mapped(kept->make, [share](double change) { return change * share; });
    rule.set("start_kept", stored_array(column, link, link.name() + ".start_kept", *kept));
  }
  if (link.is({"MomentumConn"})) set_momentum(column, link, rule);
  connection.set("learn", rule.value());
}

}  // namespace gsyn::pv
