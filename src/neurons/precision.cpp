#include "neurons/precision.hpp"

#include <algorithm>
#include <cmath>

#include "equations/evaluate.hpp"

namespace gsyn::equations {
namespace {

// A state that goes this share of its way in a step stalls 2^-14 of its value short of its target.
constexpr double least_share = 0x1p-10;

/// The nodes through which a state's old value becomes its next one, with nothing but sums, factors and choices.
class Path {
 public:
  Path(const NeuronType& type, std::size_t state) : program_(type.step.program) {
    const Id end = type.step.states()[state];
    for (const Id id : program_.needed_by(std::span(&end, 1))) {
      const Node& node = program_[id];
      // A reset's factor may be far from 1, and has no need of the low part.
      const bool scales = (node.op == Op::multiply || node.op == Op::divide) && program_[node.operands[1]].fixed &&
                          id <= type.before_reset[state];
      if (node.op == Op::state && node.index() == state) factors_[id] = 0;
      for (const Id operand : carriers(node)) {
        if (node.op != Op::multiply && node.op != Op::divide) factors_[id] = factors_.at(operand);
        if (scales) factors_[id] = factors_.at(operand) + 1;
      }
    }
    mark(end);
    sums_ = std::ranges::count_if(nodes_, [&](const auto& each) {
      const Node& node = program_[each.first];
      return each.first <= type.before_reset[state] && !node.loose && (node.op == Op::add || node.op == Op::subtract);
    });
  }

  /// Whether large terms may cancel, as in rest + (v − rest) · decay.
  bool has_several_sums() const { return sums_ > 1; }

  /// Each with the operands that carry the state.
  const std::map<Id, std::vector<Id>>& nodes() const { return nodes_; }
  bool has(std::initializer_list<Op> ops) const {
    return std::ranges::any_of(nodes_,
                               [&](const auto& node) { return std::ranges::count(ops, program_[node.first].op) > 0; });
  }

 private:
  std::vector<Id> carriers(const Node& node) const {
    std::vector<Id> found;
    if (node.op == Op::select) found = {node.operands[1], node.operands[2]};
    if (node.op == Op::add || node.op == Op::minimum || node.op == Op::maximum) found = node.operands;
    if (node.op == Op::subtract || node.op == Op::multiply || node.op == Op::divide) found = {node.operands[0]};
    std::erase_if(found, [this](Id id) { return !factors_.contains(id); });
    if (node.op != Op::select && found.size() == 2)
      found = {factors_.at(found[1]) < factors_.at(found[0]) ? found[1] : found[0]};
    return found;
  }

  void mark(Id end) {
    for (std::vector<Id> open{end}; !open.empty();) {
      const Id id = open.back();
      open.pop_back();
      if (!factors_.contains(id) || nodes_.contains(id)) continue;
      const std::vector<Id>& own = nodes_[id] = carriers(program_[id]);
      open.insert(open.end(), own.begin(), own.end());
    }
  }

  const Program& program_;
  std::map<Id, int> factors_;  // how many lie between the state and each node that it reaches
  std::map<Id, std::vector<Id>> nodes_;
  std::ptrdiff_t sums_ = 0;
};

}  // namespace

std::vector<std::size_t> accumulating_states(const NeuronType& type) {
  std::vector<std::size_t> found;
  for (std::size_t s = 0; s < type.states.size(); ++s) {
    if (type.states[s].name != "refractory_steps" &&
        Path(type, s).has({Op::add, Op::subtract, Op::multiply, Op::divide}))
      found.push_back(s);
  }
  return found;
}

bool is_slow(const NeuronType& type, std::size_t state, std::span<const double> parameters,
             std::vector<double> starts) {
  const Id next = type.before_reset[state];
  Evaluator evaluator(type.step.program, std::span(&next, 1));
  const auto change = [&](double drive) {
    evaluator.run([&](const Node& leaf) {
      if (leaf.op == Op::channel) return leaf.index() == 0 ? drive : 0;
      return leaf.op == Op::state ? starts[leaf.index()] : parameters[leaf.index()];
    });
    return evaluator[next] - starts[state];
  };
  const double at_rest = change(0);
  const double driven = change(1);
  const double nudge = 0x1p-20 * (starts[state] == 0 ? 1 : std::abs(starts[state]));
  starts[state] += nudge;
  const double share = std::abs(change(0) - at_rest) / nudge;
  if (share > 0x1p-30) return share < least_share;
  // Without a leak it adds up for ever, unless something sets it back. Then it matters only that steps are small.
  if (!Path(type, state).has({Op::select})) return true;
  const double largest = std::max(std::abs(at_rest), std::abs(driven));
  return largest > 0 && largest < std::max(1.0, std::abs(starts[state])) / 4;
}

// Kahan's summation along each path.
Step with_low_parts(const NeuronType& type, std::span<const std::size_t> states) {
  const Step& old = type.step;
  Step made{.channel_count = old.channel_count};
  Program& program = made.program;
  const Term zero{&program, program.constant(0)};
  std::vector<Path> paths;
  for (const std::size_t state : states) paths.emplace_back(type, state);
  std::vector<std::map<Id, Term>> lows(paths.size());
  const auto low_of = [&](std::size_t path, Id id) { return lows[path].contains(id) ? lows[path].at(id) : zero; };

  made.results = program.rewrite(old.program, old.results, [&](const Node& node, Id id) {
    const auto path = std::ranges::find_if(paths, [id](const Path& each) { return each.nodes().contains(id); });
    if (path == paths.end()) return program.make(node);
    program.loose = false;
    const std::size_t p = path - paths.begin();
    const std::vector<Id>& originals = old.program[id].operands;
    const auto operand = [&](std::size_t i) { return Term{&program, node.operands[i]}; };
    Term high{&program, program.make(node)};
    if (node.op == Op::state) {
      // Whoever writes the state leaves its low part, which then may no longer belong to it.
      const Term low{&program, program.leaf(Op::state, type.states.size() + p)};
      lows[p].emplace(id, (high + low).with(Op::equal, high).select(low, zero));
      return high.id;
    }
    if (node.op == Op::select) {
      lows[p].emplace(id, operand(0).select(low_of(p, originals[1]), low_of(p, originals[2])));
      return high.id;
    }
    const std::size_t carrier = originals[0] == path->nodes().at(id)[0] ? 0 : 1;
    Term own = operand(carrier);
    const Term other = operand(1 - carrier);
    const Term low = low_of(p, originals[carrier]);
    if (node.op == Op::minimum || node.op == Op::maximum) {
      lows[p].emplace(id, high.with(Op::equal, own).select(low, zero));
      return high.id;
    }
    Term change = node.op == Op::subtract ? -other : other;
    if (node.op == Op::multiply || node.op == Op::divide) {
      change = own * (zero(1).with(node.op, other) - zero(1));
    } else if (path->has_several_sums()) {
      // Knuth's sum leaves only its error to add.
      const Term sum = own + change;
      const Term taken = sum - own;
      change = (own - (sum - taken)) + (change - taken);
      own = sum;
    }
    change = change + low;
    high = own + change;
    lows[p].emplace(id, change - (high - own));
    return high.id;
  });
  for (std::size_t p = 0; p < paths.size(); ++p) made.results.push_back(low_of(p, old.states()[states[p]]).id);
  return made;
}

}  // namespace gsyn::equations
