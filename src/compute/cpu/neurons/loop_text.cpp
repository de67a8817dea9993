#include "compute/cpu/neurons/loop_text.hpp"

#include <fmt/core.h>

#include <set>

namespace gsyn::cpu {

std::string loop_text(const equations::Step& step) {
  using equations::Op;
  using equations::Step;
  std::string pointers;
  std::string stores;
  for (std::size_t c = 0; c < step.channel_count; ++c) {
    pointers += fmt::format("  const float* const c{0} = run.channels[{0}];\n", c);
    // The first two channels count as their difference, which can overflow too.
    if (c > 0 || step.channel_count == 1)
      stores += fmt::format("    not_finite |= maths::not_finite_bits({}c{}[i]);\n", c == 1 ? "c0[i] - " : "", c);
  }
  for (std::size_t s = 0; s < step.state_count(); ++s) {
    pointers += fmt::format("  [[maybe_unused]] float* const s{0} = run.states[{0}];\n", s);
    if (step.writes(s))
      stores += fmt::format("    not_finite |= maths::not_finite_bits(s{}[i] = v{});\n", s, step.states()[s]);
  }
  stores += fmt::format(fmt::runtime(step.spikes() ? "    activity[i] = maths::select(v{}, 1, 0);\n"
                                                   : "    not_finite |= maths::not_finite_bits(activity[i] = v{});\n"),
                        step.results[Step::activity]);
  std::set<std::size_t> draws;
  const std::string statements = emit(step, [&](const equations::Node& leaf) {
    if (leaf.draws_word() && draws.insert(leaf.index()).second)
      pointers += fmt::format("  const RunWords w{0}(run, {0});\n", leaf.index());
    if (leaf.draws_word()) return fmt::format("w{}[i]", leaf.index());
    if (leaf.op == Op::coefficient) return fmt::format("coefficients[{} * Run::longest + i]", leaf.index());
    return fmt::format("{}{}[i]", leaf.op == Op::channel ? 'c' : 's', leaf.index());
  });
  return fmt::format(R"({}  [[maybe_unused]] const float* const coefficients = run.coefficients;
  float* const activity = run.activity;
  const maths::Site first = run.site;
  const int count = run.count;
  unsigned not_finite = 0;
  unsigned breach = 0;
#ifdef __clang__
#pragma clang loop vectorize(assume_safety)
#else
#pragma GCC ivdep
#endif
  for (int i = 0; i < count; ++i) {{
    [[maybe_unused]] const maths::Site site{{first.step, first.sample, first.neuron + i, first.key, first.time, first.dt}};
{}{}    breach |= maths::negation(v{});
  }}
  return (not_finite != 0 ? Run::not_finite : 0) | (breach != 0 ? Run::breach : 0);
)",
                     pointers, statements, stores, step.results[Step::requirement]);
}

}  // namespace gsyn::cpu
