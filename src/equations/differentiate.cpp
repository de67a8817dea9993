// Reverse-mode differentiation of one step. A condition counts as 0 or 1 where it is a spike, and as fixed elsewhere.

#include "equations/differentiate.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>
#include <ranges>
#include <set>
#include <utility>

#include "core/error.hpp"

namespace gsyn::equations {
namespace {

Term slope_of(const Surrogate& surrogate, Term x) {
  const double alpha = surrogate.alpha;
  const Term size = x.with(Op::abs) * x(alpha);
  switch (surrogate.kind) {
    case Surrogate::Kind::arctan: {
      const Term scaled = x * x(std::numbers::pi * alpha / 2);
      return scaled.with(Op::fma, scaled, x(1)).with(Op::minimum, x(1e30)).with(Op::reciprocal) * x(alpha / 2);
    }
    case Surrogate::Kind::sigmoid: {
      const Term small = (-size).with(Op::exp);
      return small * ((small + x(1)) * (small + x(1))).with(Op::reciprocal) * x(alpha);
    }
    case Surrogate::Kind::fast_sigmoid:
      return ((size + x(1)) * (size + x(1))).with(Op::minimum, x(1e30)).with(Op::reciprocal);
    case Surrogate::Kind::triangle:
      return (x(1) - size).with(Op::maximum, x(0)) * x(alpha);
    case Surrogate::Kind::rectangle:
      return (size < x(0.5)).select(x(alpha), x(0));
    default:
      return (-(size * size)).with(Op::exp) * x(alpha * std::numbers::inv_sqrtpi);
  }
}

class Differentiator {
 public:
  Differentiator(const Step& step, const Wanted& wanted, const Surrogate& surrogate)
      : step_(step), from_(step.program), wanted_(wanted), surrogate_(surrogate), order_(step.order()) {
    has_own_slopes_ ? find_own_spikes() : find_spikes();
    find_varying();
    find_poles();
    to_.rewrite(from_, step.results, [this](const Node& node, Id old) {
      return values_[old] =
                 node.op == Op::state ? to_.leaf(Op::channel, step_.channel_count + node.index()) : to_.make(node);
    });
  }

  Step differentiate() {
    const std::size_t states = step_.state_count();
    add(step_.results[Step::activity], of_activity, leaf(Op::channel, step_.channel_count + states));
    for (std::size_t s = 0; s < states; ++s) {
      if (!wanted_.discrete_states[s])
        add(step_.states()[s], surrogate_.through_reset ? of_activity : of_states, leaf(Op::state, s));
    }
    for (const Id id : order_ | std::views::reverse) {
      if (!follows_spike_[id]) gradients_[id] = {total(id), zero_};
      for (const Track track : {of_activity, of_states}) {
        if (const Term gradient{&to_, gradients_[id][track]}; gradient.id != zero_) pass_back(id, track, gradient);
      }
    }

    std::vector<Id>& results = made_.results = {zero_, to_.truth(true)};
    const auto finish = [&](Op op, std::size_t index, bool sums) {
      const auto found =
          std::ranges::find_if(order_, [&](Id id) { return from_[id].op == op && from_[id].index() == index; });
      const Term gradient{&to_, found != order_.end() ? total(*found) : zero_};
      results.push_back(sums ? (leaf(Op::state, results.size() - Step::first_state) + gradient).id : gradient.id);
    };
    for (std::size_t s = 0; s < states; ++s) finish(Op::state, s, false);
    for (std::size_t c = 0; c < step_.channel_count; ++c)
      finish(Op::channel, c, wanted_.channels[c] == Wanted::Channel::summed);
    for (const std::size_t k : wanted_.coefficients) finish(Op::coefficient, k, true);

    std::vector<bool> start_at_zero(made_.state_count(), true);
    std::fill_n(start_at_zero.begin(), wanted_.of_states ? states : 0, false);
    return specialise(made_, {std::vector<bool>(made_.channel_count),
                              std::vector<std::optional<float>>(made_.coefficient_count), start_at_zero});
  }

 private:
  // Only the first passes through spikes.
  enum Track : std::size_t { of_activity, of_states };

  Term leaf(Op op, std::size_t index) { return {&to_, to_.leaf(op, index)}; }
  Term value(Id id) { return {&to_, values_[id]}; }
  Id total(Id id) { return to_.make(Op::add, {gradients_[id][of_activity], gradients_[id][of_states]}); }

  bool is_number_of_condition(const Node& node) const {
    return node.op == Op::select && ((from_.is(node.operands[1], 1) && from_.is(node.operands[2], 0)) ||
                                     (from_.is(node.operands[1], 0) && from_.is(node.operands[2], 1)));
  }
  bool chooses_by_spike(Id id) const {
    const Node& node = from_[id];
    return node.op == Op::select && spikes_.contains(node.operands[0]) &&
           (surrogate_.through_reset || is_number_of_condition(node) || emitting_.contains(id));
  }

  // Whether it is one of a few values that no gradient can change.
  bool is_level(Id id) const {
    const Node& node = from_[id];
    if (node.op == Op::select) return is_level(node.operands[1]) && is_level(node.operands[2]);
    return node.op == Op::constant || node.op == Op::coefficient;
  }

  // A real activity spikes by a condition that it uses as a number, that picks its level, or that also resets a state.
  void find_emitting(Id activity) {
    const std::vector<Id> needed = from_.needed_by(std::span(&activity, 1));
    const std::set<Id> within(needed.begin(), needed.end());
    std::set<Id> resetting;
    for (const Id id : order_) {
      if (from_[id].op == Op::select && !within.contains(id)) resetting.insert(from_[id].operands[0]);
    }
    const bool has_levels = is_level(activity);
    for (const Id id : needed) {
      const Node& node = from_[id];
      if (node.op != Op::select ||
          !(is_number_of_condition(node) || (has_levels && is_level(id)) || resetting.contains(node.operands[0])))
        continue;
      emitting_.insert(id);
      spikes_.insert(node.operands[0]);
    }
  }

  // A reset that comes a step late compares the state with the threshold once more.
  bool repeats(const Node& node, const Node& spike) const {
    const auto has = [&](std::size_t level) {
      return node.operands[level] == spike.operands[level] && is_level(node.operands[level]) &&
             from_[node.operands[1 - level]].op == Op::state;
    };
    return (node.op == Op::less || node.op == Op::less_equal) && node.op == spike.op && (has(0) || has(1));
  }

  bool has_own_slopes() const {
    return std::ranges::any_of(
        order_, [this](Id id) { return from_[id].is_surrogate() && !from_.is(from_[id].operands[2], 0); });
  }

  // Equations that give their slopes say it all, so nothing is taken for a spike.
  void find_own_spikes() {
    surrogate_.through_reset = true;
    for (const Id id : order_) {
      const Node& node = from_[id];
      if (node.op == Op::surrogate_truth || (node.op >= Op::both && std::ranges::any_of(node.operands, [this](Id each) {
                                               return spikes_.contains(each);
                                             })))
        spikes_.insert(id);
    }
  }

  void find_spikes() {
    const Id activity = step_.results[Step::activity];
    step_.spikes() ? void(spikes_.insert(activity)) : find_emitting(activity);
    // A choice by a negation is turned round.
    for (const Id id : std::set(spikes_)) {
      if (from_[id].op == Op::negation) spikes_.insert(from_[id].operands[0]);
    }
    for (const Id spike : surrogate_.through_reset ? spikes_ : std::set<Id>()) {
      for (const Id id : order_) {
        if (repeats(from_[id], from_[spike])) spikes_.insert(id);
      }
    }
    for (const Id id : order_) {
      follows_spike_[id] = chooses_by_spike(id) || std::ranges::any_of(from_[id].operands, [this](Id operand) {
                             return follows_spike_[operand];
                           });
    }
  }

  bool is_wanted(const Node& leaf) const {
    if (leaf.op == Op::channel) return wanted_.channels[leaf.index()] != Wanted::Channel::no;
    if (leaf.op == Op::coefficient) return std::ranges::count(wanted_.coefficients, leaf.index()) > 0;
    return leaf.op == Op::state && !wanted_.discrete_states[leaf.index()] && varies_[step_.states()[leaf.index()]];
  }

  // Those that a gradient may reach.
  std::span<const Id> passing(Id id) const {
    const Node& node = from_[id];
    if (node.is_surrogate()) return std::span(node.operands).subspan(1, 1);
    const bool is_fixed = node.op == Op::equal || (node.is_condition() && has_own_slopes_ && !spikes_.contains(id));
    if (is_fixed) return {};
    return std::span(node.operands).subspan(node.op == Op::select && !chooses_by_spike(id) ? 1 : 0);
  }

  void find_varying() {
    for (std::vector<bool> before; std::exchange(before, varies_) != varies_ || before.empty();) {
      for (const Id id : order_) {
        const Node& node = from_[id];
        varies_[id] = node.operands.empty()
                          ? is_wanted(node)
                          : std::ranges::any_of(passing(id), [this](Id operand) { return varies_[operand]; });
      }
    }
  }

  // Whether a value or its slope may not be finite for finite inputs.
  void find_poles() {
    constexpr std::array unbounded{Op::divide, Op::sqrt, Op::log,   Op::log2,  Op::log1p,
                                   Op::power,  Op::exp,  Op::expm1, Op::exprel};
    for (const Id id : order_) {
      const std::vector<Id>& operands = from_[id].operands;
      has_pole_[id] = std::ranges::count(unbounded, from_[id].op) > 0 ||
                      std::ranges::any_of(std::span(operands).first(from_[id].is_surrogate() ? 2 : operands.size()),
                                          [this](Id operand) { return has_pole_[operand]; });
    }
  }

  void add(Id id, Track track, Term gradient) {
    if (varies_[id]) gradients_[id][track] = to_.make(Op::add, {gradients_[id][track], gradient.id});
  }

  void pass_back(Id id, Track track, Term g) {
    const Node& node = from_[id];
    if (node.operands.empty()) return;
    // A branch that was not taken, or a spare element of a batch, passes nothing, even where its slope is not finite.
    const auto to = [&, arrived = g](std::size_t operand, Term gradient) {
      const bool guards = has_pole_[id] && gradient.id != arrived.id;
      add(node.operands[operand], track, guards ? arrived.with(Op::equal, g(0)).select(g(0), gradient) : gradient);
    };
    const Term result = value(id);
    const Term a = value(node.operands.front());
    const Term b = value(node.operands[std::min<std::size_t>(1, node.operands.size() - 1)]);
    const auto choose = [&](Term condition, std::size_t yes, std::size_t no) {
      to(yes, condition.select(g, g(0)));
      to(no, condition.select(g(0), g));
    };
    // clang-format off
    switch (node.op) {
      case Op::negate: case Op::negation: return to(0, -g);
      case Op::add: to(0, g); return to(1, g);
      case Op::subtract: to(0, g); return to(1, -g);
      case Op::fma: to(2, g); [[fallthrough]];
      case Op::multiply: to(0, g * b); return to(1, g * a);
      case Op::divide: to(0, g / b); return to(1, -(g / b * result));
      case Op::abs: return to(0, (a < g(0)).select(-g, (g(0) < a).select(g, g(0))));
      case Op::sqrt: return to(0, g / (result + result));
      case Op::minimum: return choose(b < a, 1, 0);
      case Op::maximum: return choose(a < b, 1, 0);
      case Op::exp: return to(0, g * result);
      case Op::expm1: return to(0, g * a.with(Op::exp));
      case Op::exprel: return to(0, g * exprel_slope(a, result));
      case Op::log: return to(0, g / a);
      case Op::log2: return to(0, g / a * g(std::numbers::log2e));
      case Op::log1p: return to(0, g / (a + g(1)));
      case Op::power:
        to(0, g * b * a.with(Op::power, b - g(1)));
        return to(1, (g(0) < a).select(g * result * a.with(Op::log), g(0)));
      case Op::sin: return to(0, g * a.with(Op::cos));
      case Op::cos: return to(0, -(g * a.with(Op::sin)));
      case Op::arctan: return to(0, g / a.with(Op::fma, a, g(1)));
      case Op::select:
        if (track == of_activity && chooses_by_spike(id)) to(0, g * (b - value(node.operands[2])));
        return choose(a, 1, 2);
      case Op::less: case Op::less_equal:
        g = g * slope_of(surrogate_, b - a);
        to(0, -g);
        return to(1, g);
      case Op::surrogate: case Op::surrogate_truth: return to(1, g * value(node.operands[2]));
      case Op::both: to(0, b.select(g, g(0))); return to(1, a.select(g, g(0)));
      case Op::either: to(0, b.select(g(0), g)); return to(1, a.select(g(0), g));
      default: throw InputError(std::string(node.op == Op::time_since || node.op == Op::time_modulo ? "a time" : name_of(node.op)) +
                                " has no gradient");
    }
    // clang-format on
  }

  static Term exprel_slope(Term x, Term exprel) {
    Term series = x(1.0 / 840);
    for (const double factor : {1.0 / 144, 1.0 / 30, 1.0 / 8, 1.0 / 3, 0.5})
      series = series.with(Op::fma, x, x(factor));
    return (x.with(Op::abs) < x(0.25)).select(series, (x.with(Op::exp) - exprel) / x);
  }

  const Step& step_;
  const Program& from_;
  const Wanted& wanted_;
  Surrogate surrogate_;
  std::vector<Id> order_;
  bool has_own_slopes_ = has_own_slopes();
  Step made_{Program(true), {}, step_.channel_count + step_.state_count() + 1, step_.coefficient_count};
  Program& to_ = made_.program;
  Id zero_ = to_.constant(0);
  std::set<Id> spikes_;
  std::set<Id> emitting_;  // the choices that turn those into activity
  // For each node of the original.
  std::vector<Id> values_ = std::vector<Id>(from_.size());
  std::vector<bool> varies_ = std::vector<bool>(from_.size());
  std::vector<bool> has_pole_ = std::vector<bool>(from_.size());
  std::vector<bool> follows_spike_ = std::vector<bool>(from_.size());
  std::vector<std::array<Id, 2>> gradients_{from_.size(), {zero_, zero_}};
};

}  // namespace

Step differentiate(const Step& step, const Wanted& wanted, const Surrogate& surrogate) {
  return Differentiator(step, wanted, surrogate).differentiate();
}

// As the host evaluates it, with a fixed number of doublings. It holds while M's entries are below about 100.
Id expand_propagator(Program& program, const Node& node) {
  constexpr int doublings = 8;
  using Matrix = std::vector<Term>;
  const auto n = static_cast<std::size_t>(std::sqrt(node.operands.size()));
  const Term zero{&program, program.constant(0)};
  const auto product = [&](double factor, const Matrix& a, const Matrix& b, Matrix sum) {
    for (std::size_t i = 0; i < n * n; ++i) {
      for (std::size_t k = 0; k < n; ++k) sum[i] = sum[i] + a[i / n * n + k] * b[k * n + i % n] * zero(factor);
    }
    return sum;
  };
  const Matrix zeros(n * n, zero);
  Matrix unit = zeros;
  Matrix scaled = zeros;
  for (std::size_t i = 0; i < n * n; ++i) {
    unit[i] = zero(i % (n + 1) == 0 ? 1 : 0);
    scaled[i] = Term{&program, node.operands[i]} * zero(1.0 / (1 << doublings));
  }
  Matrix result = unit;
  for (int term = 7; term > 1; --term) result = product(1.0 / term, scaled, result, unit);
  Matrix change = product(1, scaled, result, zeros);
  for (int i = 0; i < doublings; ++i) {
    result = product(0.5, result, change, result);
    change = product(1, change, change, product(2, change, unit, zeros));
  }
  return result[node.index()].id;
}

}  // namespace gsyn::equations
