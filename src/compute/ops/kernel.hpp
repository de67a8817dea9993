#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <limits>
#include <memory>
#include <vector>

#include "compute/ops/clock.hpp"
#include "compute/ops/op.hpp"
#include "compute/ops/storage.hpp"
#include "core/layout.hpp"

namespace gsyn {

/// All that a kernel is planned for: its operands' layouts, but no addresses.
struct Signature {
  std::vector<Layout> inputs;
  std::vector<Layout> outputs;
  Blend blend;
  Storage storage = Storage::real;
  Precision precision = Precision::float32;
  Index steps = 1;                                            ///< the longest block that one launch is given
  Index workspace_limit = std::numeric_limits<Index>::max();  ///< on a kernel's scratch and packed bytes together

  /// The type of the first input, which most ops compute on.
  ElementType type() const { return inputs.at(0).type; }
  bool has_output(std::size_t i) const { return i < outputs.size() && outputs[i].present(); }
  bool operator==(const Signature&) const = default;
};

/// The memory of one launch. The layouts are those of the Signature, and an absent operand has a null buffer.
struct Binding {
  std::vector<View<const void>> inputs;
  std::vector<View<void>> outputs;
  std::byte* scratch = nullptr;  ///< shared between kernels, so it keeps nothing from one launch to the next
  std::byte* packed = nullptr;   ///< this kernel's own copy of the weights
  const Clock* clock = nullptr;  ///< one for each step
  Index steps = 1;
  std::uint32_t restarts = 0;    ///< a bit for each step before which the op's states return to their start
  MethodTally* tally = nullptr;  ///< if set, a delivery adds to it
  bool stores_all = false;       ///< whether others need even the outputs that the kernel may skip on most steps
  bool may_start_early = false;  ///< whether the first part of its work is independent of the kernel just before

  Signature signature(Blend blend) const {
    Signature result{{}, {}, blend};
    for (const auto& view : inputs) result.inputs.push_back(view.layout);
    for (const auto& view : outputs) result.outputs.push_back(view.layout);
    result.steps = steps;
    return result;
  }

  /// One step of the block.
  Binding at_step(Index step) const {
    Binding single = *this;
    for (auto& view : single.inputs) view = view.at_step(step);
    for (auto& view : single.outputs) view = view.at_step(step);
    if (clock != nullptr) single.clock += step;
    single.steps = 1;
    single.restarts = step < 32 ? restarts >> step & 1U : 0;
    return single;
  }

  template <class T = float>
  View<const T> input(std::size_t i) const {
    return inputs.at(i).as<T>();
  }
  template <class T = float>
  View<T> output(std::size_t i) const {
    return outputs.at(i).as<T>();
  }
  /// Has a null buffer if the output is absent, also where the list ends before it.
  template <class T = float>
  View<T> optional_output(std::size_t i) const {
    return i < outputs.size() ? output<T>(i) : View<T>{};
  }
  float* scratch_at(Index byte_offset) const { return reinterpret_cast<float*>(scratch + byte_offset); }
  float* packed_weights() const { return reinterpret_cast<float*>(packed); }
};

/// One route's way to compute one op on one signature. It owns no tensor memory: it says what it needs, so that a
/// model's size is known before anything is allocated.
struct Kernel {
  using Launch = std::function<void(const Binding&)>;

  /// Queues the work. It must not allocate or wait, since it may be recorded into a graph.
  Launch launch;
  /// If set, fills `packed` from the weights. It runs before the first launch and after the weights change. For
  /// weights that can learn, it must not allocate or wait either.
  Launch pack{};
  Index scratch_bytes = 0;
  Index packed_bytes = 0;
  /// Makes `auto` look on for another route.
  bool last_resort = false;
  /// Whether one launch can do all the steps of a block. Other kernels are launched once for each.
  bool takes_blocks = false;
  /// If set, compiles what launches with such operands need, which the first launch would otherwise do. Those of
  /// different kernels may run side by side.
  Launch prepare{};

  bool fits(const Signature& signature) const { return scratch_bytes + packed_bytes <= signature.workspace_limit; }

  /// Sets aside aligned scratch memory and returns its offset.
  Index reserve_scratch(Index bytes) {
    const Index offset = scratch_bytes;
    scratch_bytes += round_up(bytes, Layout::alignment);
    return offset;
  }
};

}  // namespace gsyn
