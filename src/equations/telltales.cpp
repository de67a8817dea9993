#include "equations/telltales.hpp"

#include <algorithm>
#include <cmath>
#include <set>

#include "equations/evaluate.hpp"

namespace gsyn::equations {
namespace {

// Whether `to` is not finite whenever `from` is not.
bool spoils(const Program& program, Id from, Id to) {
  std::set<Id> open{to};
  while (!open.empty() && *open.rbegin() > from) {
    const Node& node = program[open.extract(*open.rbegin()).value()];
    if (node.op == Op::divide) open.insert(node.operands[0]);
    if (node.op != Op::divide && node.op >= Op::negate && node.op <= Op::round)
      open.insert(node.operands.begin(), node.operands.end());
  }
  return open.contains(from);
}

}  // namespace

std::vector<Id> telltales_of(const Step& step, const std::function<bool(std::size_t)>& is_finite) {
  const Program& program = step.program;
  // What stands for each node. A choice between a value and its reset needs only one of them.
  std::map<Id, std::optional<Id>> signs;
  std::set<Id> watched;
  for (const Id id : step.order()) {
    const Node& node = program[id];
    std::optional<Id>& sign = signs[id] = id;
    if (node.is_condition() || (node.op == Op::constant && std::isfinite(nearest_float(node.value))) ||
        (node.op == Op::coefficient && is_finite(node.index())))
      sign.reset();
    if (node.op == Op::channel) watched.insert(id);
    if (node.op != Op::select) continue;
    const auto [early, late] = std::minmax(signs[node.operands[1]], signs[node.operands[2]]);
    if (!early || spoils(program, *early, *late)) sign = late;
  }
  const std::vector<bool> live = step.live_states();
  for (std::size_t r = 0; r < step.results.size(); ++r) {
    const std::optional<Id> sign = signs[step.results[r]];
    if (sign && (r < Step::first_state || live[r - Step::first_state])) watched.insert(*sign);
  }
  std::vector<Id> telltales;
  std::ranges::copy_if(watched, std::back_inserter(telltales), [&](Id id) {
    return std::ranges::none_of(watched, [&](Id later) { return later > id && spoils(program, id, later); });
  });
  return telltales;
}

}  // namespace gsyn::equations
