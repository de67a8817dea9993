#pragma once

#include "equations/step.hpp"

namespace gsyn::cpu {

/// Whether compilers can vectorise its loop. A Poisson count has a loop of its own, which only the Interpreter's does.
inline bool has_plain_loop(const equations::Step& step) { return !step.has(equations::Op::poisson); }

/// The C++ body of a StepFunction whose argument is `run`, as a loop that compilers vectorise.
std::string loop_text(const equations::Step& step);

}  // namespace gsyn::cpu
