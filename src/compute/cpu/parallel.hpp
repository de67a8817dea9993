#pragma once

#include <algorithm>

#include "core/index.hpp"

namespace gsyn::cpu {

/// Below this many operations, waking the other threads costs more than they save.
inline constexpr Index parallel_threshold = Index{1} << 15;

/// Calls body(i) for i in [0, count), where each call does about `cost` operations.
template <class Body>
void parallel_for(Index count, Index cost, const Body& body) {
  if (count == 1 || count < ceil_div(parallel_threshold, cost)) {
    for (Index i = 0; i < count; ++i) body(i);
    return;
  }
#pragma omp parallel for schedule(static)
  for (Index i = 0; i < count; ++i) body(i);
}

/// Calls body(position) for each element.
template <class Body>
void for_each_element(const Dims& extent, const Body& body) {
  // Narrow cells go in stretches, since finding a position takes divisions.
  const Index together = std::max<Index>(64 / std::max<Index>(extent.f, 1), 1);
  const Dims stretches{extent.n, extent.z, extent.y, ceil_div(extent.x, together), 1};
  parallel_for(stretches.count(), std::min(together, extent.x) * extent.f, [&](Index stretch) {
    Dims at = unravel(stretch, stretches);
    at.x *= together;
    for (const Index end = std::min(at.x + together, extent.x); at.x < end; ++at.x) {
      for (at.f = 0; at.f < extent.f; ++at.f) body(at);
    }
  });
}

/// The most features that for_each_run hands over at once.
inline constexpr Index longest_run = 512;

/// Calls body(first position, length) for runs of one cell's features. Each feature costs about `cost` operations.
template <class Body>
void for_each_run(const Dims& extent, Index cost, const Body& body) {
  const Dims runs = Dims::of(extent.n, extent.space(), ceil_div(extent.f, longest_run));
  parallel_for(runs.count(), std::min(extent.f, longest_run) * cost, [&](Index run) {
    Dims at = unravel(run, runs);
    at.f *= longest_run;
    body(at, std::min(longest_run, extent.f - at.f));
  });
}

}  // namespace gsyn::cpu
