#pragma once

// Seeded deliveries, each with the call of its adjoint.

#include "harness.hpp"

namespace gsyn::test {

struct Case {
  Call forward;
  Call adjoint;
  std::string text;
};

Case conv_case(int seed);
Case dense_case(int seed);
/// Its modes take turns. The activity of max pooling has many ties.
Case pool_case(int seed);

Case conv_case_on(int seed, const Slide& slide, Index groups);
Case pool_case_on(int seed, const Slide& slide);

}  // namespace gsyn::test
