#include "equations/step.hpp"

namespace gsyn::equations {

// It takes every such state to be 0, and gives up those that a step may then change, until none is left to give up.
Step specialise(const Step& step, Knowledge known) {
  std::vector<bool>& zeros = known.private_zero_states;
  for (;;) {
    Step made{Program(true), {}, step.channel_count, step.coefficient_count};
    Program& program = made.program;
    made.results = program.rewrite(step.program, step.results, [&](const Node& node, Id /*old*/) {
      if (node.op == Op::coefficient && known.coefficients[node.index()])
        return program.constant(*known.coefficients[node.index()]);
      const bool is_zero = (node.op == Op::channel && known.silent_channels[node.index()]) ||
                           (node.op == Op::state && zeros[node.index()]);
      return is_zero ? program.constant(0) : program.make(node);
    });
    const std::vector<bool> assumed = zeros;
    for (std::size_t s = 0; s < zeros.size(); ++s) {
      Id& next = made.results[Step::first_state + s];
      zeros[s] = zeros[s] && program.is(next, 0);
      if (zeros[s]) next = program.leaf(Op::state, s);
    }
    if (zeros == assumed) return made;
  }
}

}  // namespace gsyn::equations
