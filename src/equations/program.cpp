#include "equations/program.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <utility>

#include "core/error.hpp"
#include "equations/evaluate.hpp"

namespace gsyn::equations {
namespace {

bool takes_condition(Op op, std::size_t operand) {
  return op >= Op::both || ((op == Op::select || op == Op::surrogate_truth) && operand == 0);
}

// Whether the result in double, once rounded, is that in float.
bool rounds_alike(Op op) { return (op >= Op::negate && op <= Op::maximum && op != Op::fma) || op >= Op::select; }

}  // namespace

std::string_view name_of(Op op) {
#define GSYN_NAME(name) {Op::name, #name},
  static const std::map<Op, std::string_view> names{GSYN_PURE_OPS(GSYN_NAME) GSYN_NAME(uniform) GSYN_NAME(normal)
                                                        GSYN_NAME(chance) GSYN_NAME(time_since) GSYN_NAME(time_modulo)};
#undef GSYN_NAME
  return names.at(op);
}

Id Program::as_number(Id id) {
  return nodes_[id].is_condition() ? make(Op::select, {id, constant(1), constant(0)}) : id;
}

Id Program::as_condition(Id id) {
  return nodes_[id].is_condition() ? id : make(Op::negation, {make(Op::equal, {id, constant(0)})});
}

Id Program::make(Op op, std::vector<Id> operands, double value) {
  for (std::size_t i = 0; i < operands.size(); ++i)
    operands[i] = takes_condition(op, i) ? as_condition(operands[i]) : as_number(operands[i]);
  if (op == Op::multiply && nodes_[operands[0]].fixed && !nodes_[operands[1]].fixed)
    std::swap(operands[0], operands[1]);
  const Node node{op, std::move(operands), value};
  const auto is_constant = [this](Id id) { return nodes_[id].op <= Op::truth; };
  if (node.operands.empty() || node.reads_site()) return keep(node);
  if (!std::ranges::all_of(node.operands, is_constant) || (in_floats_ && !rounds_alike(op))) return simplified(node);
  std::vector<double> values;
  values.reserve(node.operands.size());
  for (const Id id : node.operands) values.push_back(in_floats_ ? nearest_float(nodes_[id].value) : nodes_[id].value);
  const double result = evaluate(node, values);
  return node.is_condition() ? truth(result != 0) : constant(result);
}

// A zero may lose its sign here, and a product with 0 its NaN.
Id Program::simplified(const Node& node) {
  const Id a = node.operands.front();
  const Id b = node.operands[std::min<std::size_t>(1, node.operands.size() - 1)];
  const Id c = node.operands.back();
  switch (node.op) {
    case Op::negate:
    case Op::negation:
      if (nodes_[a].op == node.op) return nodes_[a].operands[0];
      break;
    case Op::add:
      if (is(a, 0)) return b;
      [[fallthrough]];
    case Op::subtract:
      if (is(b, 0)) return a;
      break;
    case Op::multiply:
      if (is(a, 0) || is(b, 0)) return constant(0);
      if (is(a, 1)) return b;
      [[fallthrough]];
    case Op::divide:
      if (is(b, 1)) return a;
      if (is(b, -1)) return make(Op::negate, {a});
      break;
    case Op::fma:
      if (is(a, 0) || is(b, 0) || is(c, 0)) return make(Op::add, {make(Op::multiply, {a, b}), c});
      break;
    case Op::minimum:
    case Op::maximum:
      if (is(b, node.op == Op::minimum ? HUGE_VAL : -HUGE_VAL)) return a;
      break;
    case Op::select:
      if (nodes_[a].op == Op::truth || b == c) return is(a, 1) ? b : c;
      if (nodes_[a].op == Op::negation) return make(Op::select, {nodes_[a].operands[0], c, b});
      break;
    case Op::equal:
      if (const Node first = nodes_[a]; is(b, 0) && first.op == Op::select) {
        if (is(first.operands[1], 1) && is(first.operands[2], 0)) return make(Op::negation, {first.operands[0]});
        if (is(first.operands[1], 0) && is(first.operands[2], 1)) return first.operands[0];
      }
      break;
    case Op::both:
    case Op::either:
      if (const double neutral = node.op == Op::both ? 1 : 0; is(a, neutral) || is(b, 1 - neutral)) return b;
      if (nodes_[a].op == Op::truth || nodes_[b].op == Op::truth) return a;
      break;
    default:
      break;
  }
  return keep(node);
}

Id Program::keep(Node node) {
  node.fixed =
      node.operands.empty()
          ? node.op <= Op::parameter
          : !node.reads_site() && std::ranges::all_of(node.operands, [this](Id id) { return nodes_[id].fixed; });
  node.loose = loose && !node.fixed && node.op >= Op::add && node.op <= Op::divide;
  const auto [found, is_new] =
      known_.try_emplace({node.op, node.operands, std::bit_cast<std::uint64_t>(node.value), node.loose}, size());
  if (is_new && nodes_.size() == most_nodes)
    throw InputError(fmt::format("the equations pass the limit of {} terms", most_nodes));
  if (is_new) nodes_.push_back(std::move(node));
  return found->second;
}

std::vector<Id> Program::needed_by(std::span<const Id> roots) const {
  std::vector<bool> seen(size());
  std::vector<Id> needed;
  for (std::vector<Id> open(roots.begin(), roots.end()); !open.empty();) {
    const Id id = open.back();
    open.pop_back();
    if (seen[id]) continue;
    seen[id] = true;
    needed.push_back(id);
    open.insert(open.end(), nodes_[id].operands.begin(), nodes_[id].operands.end());
  }
  std::ranges::sort(needed);
  return needed;
}

std::vector<Id> Program::rewrite(const Program& from, std::span<const Id> roots, const Rule& rule) {
  std::map<Id, Id> replaced;
  const bool outer = loose;
  for (const Id id : from.needed_by(roots)) {
    Node node = from[id];
    for (Id& operand : node.operands) operand = replaced.at(operand);
    loose = outer || node.loose;
    replaced[id] = rule(node, id);
  }
  loose = outer;
  std::vector<Id> results;
  results.reserve(roots.size());
  for (const Id root : roots) results.push_back(replaced.at(root));
  return results;
}

}  // namespace gsyn::equations
