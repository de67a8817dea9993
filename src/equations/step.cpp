#include "equations/step.hpp"

#include <algorithm>
#include <bit>

namespace gsyn::equations {

bool Step::writes(std::size_t state) const {
  const Node& next = program[states()[state]];
  return next.op != Op::state || next.index() != state;
}

std::vector<bool> Step::reads(Op leaf, std::size_t count) const {
  std::vector roots{results[activity], results[requirement]};
  for (std::size_t s = 0; s < state_count(); ++s) {
    if (writes(s)) roots.push_back(states()[s]);
  }
  std::vector<bool> found(count);
  for (const Id id : program.needed_by(roots)) {
    if (program[id].op == leaf) found.at(program[id].index()) = true;
  }
  return found;
}

std::vector<bool> Step::live_states() const {
  std::vector<bool> live = reads(Op::state, state_count());
  for (std::size_t s = 0; s < live.size(); ++s) live[s] = live[s] || writes(s);
  return live;
}

bool Step::has_memory() const {
  const std::vector<bool> read = reads(Op::state, state_count());
  for (std::size_t s = 0; s < read.size(); ++s) {
    if (read[s] || !writes(s)) return true;
  }
  return false;
}

bool Step::relays() const {
  const Node& result = program[results[activity]];
  const auto is_elided = [&](std::size_t c) {
    return program[result.operands[c]].op == Op::channel && program[result.operands[c]].index() == c;
  };
  return channel_count == 2 && state_count() == 0 && !has_requirement() && result.op == Op::subtract && is_elided(0) &&
         is_elided(1);
}

bool Step::has(Op op) const {
  return std::ranges::any_of(order(), [&](Id id) { return program[id].op == op; });
}

int Step::cost() const {
  // Compilers drop the slopes.
  Program computed;
  const std::vector<Id> roots = computed.rewrite(program, results, [&computed](const Node& node, Id /*old*/) {
    return node.is_surrogate() ? node.operands[0] : computed.make(node);
  });
  int total = 0;
  for (const Id id : computed.needed_by(roots)) {
    const Op op = computed[id].op;
    const bool is_function = (op >= Op::exp && op <= Op::poisson) || computed[id].reads_site();
    total += op <= Op::symbol ? 0 : (is_function ? (op == Op::power ? 60 : 20) : (op == Op::divide ? 10 : 1));
  }
  return total;
}

std::uint64_t Step::fingerprint() const {
  std::uint64_t hash = 0;
  const auto mix = [&hash](std::uint64_t word) {
    hash = (hash ^ word) * 0x9E3779B97F4A7C15U;
    hash ^= hash >> 29U;
  };
  for (const Id id : order()) {
    mix(std::uint64_t{id} << 8U | static_cast<std::uint64_t>(program[id].op));
    mix(std::bit_cast<std::uint64_t>(program[id].value));
    for (const Id operand : program[id].operands) mix(operand);
  }
  for (const Id id : results) mix(id);
  mix(channel_count);
  return hash;
}

}  // namespace gsyn::equations
