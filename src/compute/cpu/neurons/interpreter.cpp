#include "compute/cpu/neurons/interpreter.hpp"

#include <algorithm>
#include <bit>
#include <stdexcept>
#include <utility>

#include "compute/cpu/vectors.hpp"
#include "equations/evaluate.hpp"

namespace gsyn::cpu {
namespace {

using equations::Id;
using equations::Op;
using equations::Step;
using Operands = std::array<const float*, 4>;

// A slot holds a condition as the bits of a float.
template <auto Function, class Result, class... Arguments>
void apply(Result (* /*signature*/)(Arguments...), const Operands& in, float* __restrict out, int count) {
  [&]<std::size_t... K>(std::index_sequence<K...>) {
    for (int i = 0; i < count; ++i) out[i] = std::bit_cast<float>(Function(std::bit_cast<Arguments>(in[K][i])...));
  }
  (std::index_sequence_for<Arguments...>{});
}

void draw_uniform(const Run& run, int draw, float* __restrict out) {
  std::array<unsigned, 4 * (Run::longest + Run::spare_blocks)> words;
  maths::Site first = run.site;
  first.key = key_of(first, draw);
  run.draw_blocks(first, run.count, words.data());
  for (int i = 0; i < run.count; ++i) out[i] = maths::uniform_of(words[4 * i + draw % 4]);
}

// As maths::poisson, but with all walks side by side.
void poisson_counts(const Operands& in, float* __restrict out, int count) {
  using maths::PoissonWalk;
  using maths::select;
  const auto [means, uniforms, normals, unused] = in;
  Run::Values tails;
  Run::Values terms;
  maths::Truth goes_on = 0;
  for (int i = 0; i < count; ++i) {
    const maths::Truth is_small = maths::less(means[i], PoissonWalk::mean_limit);
    const PoissonWalk walk = PoissonWalk::of(means[i]);
    tails.of[i] = select(is_small, walk.tail, 0);
    terms.of[i] = walk.term;
    out[i] = select(is_small, walk.count, maths::large_poisson(means[i], normals[i]));
    goes_on |= is_small;
  }
  while (std::exchange(goes_on, 0) != 0) {
    for (int i = 0; i < count; ++i) {
      const PoissonWalk walk{tails.of[i], terms.of[i], out[i]};
      const maths::Truth own = walk.goes_on(means[i], uniforms[i]);
      const PoissonWalk next = walk.next(means[i]);
      // A tail of 0 ends a walk for good, and a term of 0 cannot turn subnormal.
      tails.of[i] = select(own, next.tail, 0);
      terms.of[i] = select(own, next.term, 0);
      out[i] = select(own, next.count, walk.count);
      goes_on |= own;
    }
  }
}

}  // namespace

Interpreter::Interpreter(const Step& step) : channel_count_(step.channel_count), spikes_(step.spikes()) {
  const std::vector<Id> order = step.order();
  std::map<Id, Id> last_users;
  for (const Id id : order) {
    for (const Id operand : step.program[id].operands) last_users[operand] = id;
  }
  for (const Id result : step.results) last_users.erase(result);
  std::map<Id, std::size_t> slots;
  std::vector<std::size_t> free;
  for (const Id id : order) {
    const equations::Node& node = step.program[id];
    if (free.empty()) free.push_back(slot_count_++);
    Instruction& made = instructions_.emplace_back(Instruction{node.op, 0, 0, {}, slots[id] = free.back()});
    free.pop_back();
    if (node.op == Op::constant) made.constant = equations::nearest_float(node.value);
    if (node.op == Op::truth) made.constant = std::bit_cast<float>(maths::truth(node.value != 0));
    if (node.op > Op::truth) made.index = node.index();
    for (std::size_t k = 0; k < node.operands.size(); ++k) {
      const Id operand = node.operands[k];
      made.operands.at(k) = slots[operand];
      if (last_users.contains(operand) && last_users[operand] == id && last_users.erase(operand) > 0)
        free.push_back(slots[operand]);
    }
  }
  for (const Id result : step.results) results_.push_back(slots[result]);
}

inline void Interpreter::execute(const Instruction& instruction, const Run& run, float* slots) {
  const auto [a, b, c, d] = instruction.operands;
  const Operands in{slots + a * Run::longest, slots + b * Run::longest, slots + c * Run::longest,
                    slots + d * Run::longest};
  float* __restrict out = slots + instruction.slot * Run::longest;
  const auto draw = static_cast<int>(instruction.index);
  const int count = run.count;
  const auto each = [&, first = run.site](const auto& value_at) {
    for (int i = 0; i < count; ++i) {
      const maths::Site site{first.step, first.sample, first.neuron + i, first.key, first.time, first.dt};
      out[i] = std::bit_cast<float>(value_at(site, i));
    }
  };
  const auto copy = [&](const float* from) { each([from](const auto& /*site*/, int i) { return from[i]; }); };
  if (instruction.op == Op::poisson) return poisson_counts(in, out, count);
  switch (instruction.op) {
    case Op::constant:
    case Op::truth:
      return each([value = instruction.constant](const auto& /*site*/, int /*i*/) { return value; });
    case Op::coefficient:
      return copy(run.coefficients + instruction.index * Run::longest);
    case Op::channel:
      return copy(run.channels[instruction.index]);
    case Op::state:
      return copy(run.states[instruction.index]);
    case Op::uniform:
      return draw_uniform(run, draw, out);
    case Op::normal:
      return each([words = RunWords(run, draw)](const auto& /*site*/, int i) { return maths::normal(words[i]); });
    case Op::chance:
      return each(
          [&, words = RunWords(run, draw)](const auto& /*site*/, int i) { return maths::chance(words[i], in[0][i]); });
    case Op::time_since:
      return each([&](const auto& site, int i) { return maths::time_since(site, in[0][i], in[1][i]); });
    case Op::time_modulo:
      return each(
          [&](const auto& site, int i) { return maths::time_modulo(site, in[0][i], in[1][i], in[2][i], in[3][i]); });
#define GSYN_CASE(name) \
  case Op::name:        \
    return apply<maths::name>(decltype(&maths::name){}, in, out, count);
      GSYN_PURE_OPS(GSYN_CASE)
#undef GSYN_CASE
    default:
      throw std::logic_error("a step has an op that only the host takes");
  }
}

unsigned Interpreter::operator()(const Run& run, int lanes) const {
  thread_local std::vector<Run::Values> memory;
  memory.resize(std::max(memory.size(), slot_count_ + 1));
  float* const slots = memory[0].of;
  const auto result = [&](std::size_t number) { return slots + results_[number] * Run::longest; };
  const int count = run.count;
  unsigned not_finite = 0;
  unsigned breach = 0;
  with_vectors(lanes, [&](auto /*lanes*/) {
    for (const Instruction& instruction : instructions_) execute(instruction, run, slots);
    const auto watch = [count](const float* values) {
      unsigned found = 0;
      for (int i = 0; i < count; ++i) found |= maths::not_finite_bits(values[i]);
      return found;
    };
    for (std::size_t c = 0; c < channel_count_; ++c) not_finite |= watch(run.channels[c]);
    for (int i = 0; channel_count_ > 1 && i < count; ++i)
      not_finite |= maths::not_finite_bits(run.channels[0][i] - run.channels[1][i]);
    for (std::size_t r = Step::first_state; r < results_.size(); ++r) {
      std::copy_n(result(r), count, run.states[r - Step::first_state]);
      not_finite |= watch(result(r));
    }
    const float* holds = result(Step::requirement);
    float* __restrict activity = run.activity;
    const float* own = result(Step::activity);
    const unsigned kept_bits = spikes_ ? maths::bits_of(1) : ~0U;
    unsigned failed = 0;
    for (int i = 0; i < count; ++i) {
      activity[i] = maths::float_of(maths::bits_of(own[i]) & kept_bits);
      failed |= ~maths::bits_of(holds[i]);
    }
    breach = failed;
    not_finite |= watch(activity);
  });
  return (not_finite != 0 ? Run::not_finite : 0) | (breach != 0 ? Run::breach : 0);
}

}  // namespace gsyn::cpu
