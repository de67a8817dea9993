#pragma once

// The operands of a FusedUpdate, in a form that can be passed to a GPU kernel.

#include "compute/ops/clock.hpp"
#include "compute/ops/monitor.hpp"
#include "core/layout.hpp"

namespace gsyn {

/// Where a layer's activity goes. Either form may be absent.
struct Outlet {
  float* values = nullptr;
  std::uint8_t* bits = nullptr;
  Monitor* monitor = nullptr;
  Layout layout{};
  Layout bit_layout{};
};

/// Floats without gaps, with their distance from one step to the next.
template <class T>
struct Frames {
  T* first = nullptr;
  Index frame = 0;

  static Frames of(const View<T>& view) { return {view.buffer == nullptr ? nullptr : view.data(), view.layout.frame}; }
  GSYN_HOST_DEVICE T* at(Index step, Index element) const { return first + step * frame + element; }
};

struct FusedOperands {
  std::uint32_t restarts;
  View<const std::uint32_t> added;
  Outlet own;       ///< of the neurons
  Outlet pooled{};  ///< of their pooled spikes
  Outlet relay{};   ///< of their channel, before it is pooled
  Layout channels{};
  Layout dense{};  ///< of the states and traces
  const Clock* clock;
};

}  // namespace gsyn
