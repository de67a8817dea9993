#pragma once

#include "equations/step.hpp"

namespace gsyn::cpu {

/// The C++ body of a StepFunction whose argument is `run`, as a loop that compilers vectorise.
std::string loop_text(const equations::Step& step);

}  // namespace gsyn::cpu
