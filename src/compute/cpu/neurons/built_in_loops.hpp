#pragma once

// The loops of the built-in neurons, which write_loops writes while gsyn is built.

#include <cstdint>
#include <span>

#include "compute/cpu/neurons/run.hpp"
#include "compute/cpu/vectors.hpp"

namespace gsyn::cpu {

struct BuiltInLoop {
  std::uint64_t fingerprint;
  unsigned (*run)(const Run&, int lanes);
};

/// They come in halves, which are compiled side by side.
std::span<const BuiltInLoop> built_in_loops_0();
std::span<const BuiltInLoop> built_in_loops_1();

template <class Loop>
unsigned run_with_vectors(const Run& run, int lanes) {
  unsigned flags = 0;
  with_vectors(lanes, [&](auto /*lanes*/) { flags = Loop::run_loop(run); });
  return flags;
}

}  // namespace gsyn::cpu
