#include <algorithm>
#include <set>

#include "equations/step.hpp"

namespace gsyn::equations {
namespace {

/// Rewrites nodes into those that kernels have, and into cheaper ones.
class Streamliner {
 public:
  Streamliner(const Step& from, Program& to) : to_(to) {
    for (const Id id : from.order()) {
      const Node& node = from.program[id];
      if (node.op == Op::floor || node.op == Op::round || node.is_condition())
        compared_.insert(node.operands.begin(), node.operands.end());
    }
    for (const Id id : std::set(compared_)) {
      if (from.program[id].op == Op::negate) compared_.insert(from.program[id].operands[0]);
    }
  }

  Id operator()(const Node& node, Id old) {
    if (node.operands.size() != 2 || (to_[node.operands[0]].fixed && to_[node.operands[1]].fixed))
      return to_.make(node);
    const Term a = term(node.operands[0]);
    const Term b = term(node.operands[1]);
    if (const std::optional<Term> timed = on_grid(node.op, a, b)) return timed->id;
    switch (node.op) {
      case Op::modulo:
        return (a - (a / b).with(Op::floor) * b).id;
      case Op::divide:
        // 49 · (1 / 49) is not 1, which a comparison would tell.
        return (b.node().fixed && !compared_.contains(old) ? product(a, a(1) / b) : a / b).id;
      case Op::multiply:
        return (a.node().fixed ? product(b, a) : product(a, b)).id;
      case Op::add:
      case Op::subtract:
        return sum(a, b, node.op == Op::subtract).id;
      default:
        return to_.make(node);
    }
  }

 private:
  Term term(Id id) const { return {&to_, id}; }

  bool is_time(Term x) const { return x.node().op == Op::time_since && to_.is(x.node().operands[0], 0); }

  // The time meets a parameter in double, where the parameter comes as two floats.
  std::optional<Term> on_grid(Op op, Term a, Term b) const {
    const auto in_double = [](Op how, Term x) {
      return x.with(how, (x.with(Op::abs) < x(1e38)).select(x - x.with(Op::single), x(0)));
    };
    const bool compares = op == Op::less || op == Op::less_equal || op == Op::equal;
    if (is_time(a) && b.node().fixed) {
      if (compares) return in_double(Op::time_since, b).with(op, b(0));
      if (op == Op::subtract || op == Op::modulo)
        return in_double(op == Op::modulo ? Op::time_modulo : Op::time_since, b);
    }
    if (is_time(b) && a.node().fixed && compares) return a(0).with(op, in_double(Op::time_since, a));
    return std::nullopt;
  }

  Term product(Term a, Term b) const {
    const Node first = a.node();
    if (!to_.loose || !b.node().fixed) return a * b;
    if (first.op == Op::negate) return product(term(first.operands[0]), -b);
    if (first.op != Op::multiply || !first.loose || !to_[first.operands[1]].fixed) return a * b;
    return term(first.operands[0]) * (term(first.operands[1]) * b);
  }

  Term sum(Term a, Term b, bool subtracts) const {
    const auto fuses = [this](Term x) { return to_.loose && x.node().op == Op::multiply && x.node().loose; };
    if (!fuses(a) && !fuses(b)) return subtracts ? a - b : a + b;
    const std::vector<Id> factors = (fuses(b) ? b : a).node().operands;
    const Term second = term(factors[1]);
    return fuses(b) ? term(factors[0]).with(Op::fma, subtracts ? -second : second, a)
                    : term(factors[0]).with(Op::fma, second, subtracts ? -b : b);
  }

  Program& to_;
  std::set<Id> compared_;
};

}  // namespace

Hoisted hoist(const Step& step, std::optional<std::size_t> live) {
  Hoisted made{{.channel_count = step.channel_count}, Program(), {}};
  Program& all = made.parameters;
  if (live) made.coefficients.push_back(all.leaf(Op::parameter, *live));
  Streamliner streamline(step, all);
  const std::vector<Id> results = all.rewrite(step.program, step.results, [&](const Node& node, Id old) {
    return node.op == Op::parameter && node.index() == live ? all.leaf(Op::coefficient, 0) : streamline(node, old);
  });

  std::set<Id> given(results.begin(), results.end());
  for (const Id id : all.needed_by(results)) {
    if (!all[id].fixed) given.insert(all[id].operands.begin(), all[id].operands.end());
  }
  Program& own = made.step.program;
  made.step.results = own.rewrite(all, results, [&](const Node& node, Id old) {
    if (!node.fixed || node.op <= Op::truth) return own.make(node);
    if (!given.contains(old)) return own.constant(0);
    made.coefficients.push_back(old);
    const Id coefficient = own.leaf(Op::coefficient, made.coefficients.size() - 1);
    return node.is_condition() ? own.as_condition(coefficient) : coefficient;
  });
  made.step.coefficient_count = made.coefficients.size();
  return made;
}

}  // namespace gsyn::equations
