#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <vector>

#include "core/layout.hpp"
#include "ops/clock.hpp"
#include "ops/op.hpp"

namespace gsyn {

/// All that a kernel is planned for: its operands' layouts, but no addresses.
struct Signature {
  std::vector<Layout> inputs;
  std::vector<Layout> outputs;
  Blend blend;
};

/// The memory of one launch. The layouts are those of the Signature, and an absent operand has a null buffer.
struct Binding {
  std::vector<View<const void>> inputs;
  std::vector<View<void>> outputs;
  std::byte* scratch = nullptr;  ///< shared between kernels, so it keeps nothing from one launch to the next
  std::byte* packed = nullptr;   ///< this kernel's own copy of the weights
  const Clock* clock = nullptr;

  template <class T = float>
  View<const T> input(std::size_t i) const {
    return {static_cast<const T*>(inputs.at(i).buffer), inputs.at(i).layout};
  }
  template <class T = float>
  View<T> output(std::size_t i) const {
    return {static_cast<T*>(outputs.at(i).buffer), outputs.at(i).layout};
  }
  float* scratch_at(Index byte_offset) const { return reinterpret_cast<float*>(scratch + byte_offset); }
  float* packed_weights() const { return reinterpret_cast<float*>(packed); }
};

/// One route's way to compute one op on one signature. It owns no tensor memory: it says what it needs, so that a
/// model's size is known before anything is allocated.
struct Kernel {
  /// Queues the work. It must not allocate or wait, since it may be recorded into a graph.
  std::function<void(const Binding&)> launch;
  /// If set, fills `packed` from the weights. It runs before the first launch and after the weights change.
  std::function<void(const Binding&)> pack{};
  Index scratch_bytes = 0;
  Index packed_bytes = 0;
  /// Makes `auto` look on for another route.
  bool last_resort = false;

  /// Sets aside aligned scratch memory and returns its offset.
  Index reserve_scratch(Index bytes) {
    const Index offset = scratch_bytes;
    scratch_bytes += round_up(bytes, Layout::alignment);
    return offset;
  }
};

inline Index float_bytes(Index count) { return count * Index{sizeof(float)}; }

}  // namespace gsyn
