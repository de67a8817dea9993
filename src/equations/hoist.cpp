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
      if (node.op == Op::floor || node.op == Op::round || node.op == Op::modulo || node.is_condition())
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
    if (const std::optional<Term> timed = on_grid(node.op, a, b, compared_.contains(old))) return timed->id;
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

  // What a time counts from.
  std::optional<Term> start_of(Term x) const {
    if (x.node().op != Op::time_since) return std::nullopt;
    return term(x.node().operands[0]);
  }

  // The time meets parameters in double, where each comes as two floats.
  std::optional<Term> on_grid(Op op, Term a, Term b, bool is_compared) const {
    const auto low = [](Term x) { return (x.with(Op::abs) < x(1e38)).select(x - x.with(Op::single), x(0)); };
    const auto since = [&](Term start) { return start.with(Op::time_since, low(start)); };
    const bool is_first = b.node().fixed;
    const std::optional<Term> start = start_of(is_first ? a : b);
    const Term other = is_first ? b : a;
    if (!start || !other.node().fixed) return std::nullopt;
    const auto modulo = [&](Term period) { return start->with(Op::time_modulo, low(*start), period, low(period)); };
    const auto quotient = [&](Term period) {
      return ((since(*start) - modulo(period)) / period).with(Op::round) + modulo(period) / period;
    };
    if (op == Op::less || op == Op::less_equal || op == Op::equal)
      return is_first ? since(*start + other).with(op, a(0)) : a(0).with(op, since(*start + other));
    if (op == Op::add) return since(*start - other);
    if (op == Op::multiply && is_compared) return quotient(a(1) / other);
    if (!is_first) return std::nullopt;
    if (op == Op::subtract) return since(*start + other);
    if (op == Op::divide && is_compared) return quotient(other);
    return op == Op::modulo ? std::optional(modulo(other)) : std::nullopt;
  }

  Term product(Term a, Term b) const {
    const Node first = a.node();  // NOLINT(performance-unnecessary-copy-initialization): new nodes move the old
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
