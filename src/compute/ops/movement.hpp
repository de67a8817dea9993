#pragma once

// The ops that move values without weighing them.

#include <string_view>

#include "compute/ops/clock.hpp"
#include "compute/ops/op.hpp"
#include "core/halo.hpp"

namespace gsyn {

/// Copies its input to its output between any two layouts. This is also a crop, a permute and, from a broadcast
/// layout, a bias.
struct Copy {
  static constexpr std::string_view name = "copy";

  static void describe(OpTraits& traits);
};

/// A Copy that a caller asks for between NHWC and NCHW, and that so has a choice of routes.
struct ChangeLayout {
  static constexpr std::string_view name = "change_layout";

  bool operator==(const ChangeLayout&) const = default;
};

/// Writes a constant to its output.
struct Fill {
  static constexpr std::string_view name = "fill";

  float value = 0;
};

/// Fills the halo of its output, a whole data store, from the interior by a mirror or wrap rule.
struct FillHalo {
  static constexpr std::string_view name = "fill_halo";

  Halo halo;
  Border border;

  /// The interior cell that the cell `at` repeats, both counted from the corner of the halo.
  GSYN_HOST_DEVICE Dims source(const Dims& at, const Dims& whole) const {
    const auto along = [this](int axis, Index i, Index length) {
      const Index before = halo.before[axis];
      return before + border.source(i - before, length - before - halo.after[axis]);
    };
    return {at.n, along(0, at.z, whole.z), along(1, at.y, whole.y), along(2, at.x, whole.x), at.f};
  }
};

/// The adjoint of filling a halo: adds each halo cell of the input to the interior cell that it repeats, and drops a
/// constant halo. Output: the interior.
struct FoldHalo {
  static constexpr std::string_view name = "fold_halo";

  Halo halo;
  Border border;

  /// Calls visit(position in the whole) for the neuron at `cell` of the interior, and for each repeat of it.
  template <class Visit>
  GSYN_HOST_DEVICE void for_each_copy(const Dims& cell, const Dims& interior, const Visit& visit) const {
    for_each_image(0, cell.z, interior.z, [&](Index z) {
      for_each_image(1, cell.y, interior.y, [&](Index y) {
        for_each_image(2, cell.x, interior.x, [&](Index x) { visit(Dims{cell.n, z, y, x, cell.f}); });
      });
    });
  }

  template <class Sum>
  GSYN_HOST_DEVICE Sum at(const Dims& to, const Dims& interior, const View<const float>& whole) const {
    Sum sum = 0;
    for_each_copy(to, interior, [&](const Dims& copy) { sum += whole[copy]; });
    return sum;
  }

 private:
  template <class Visit>
  GSYN_HOST_DEVICE void for_each_image(int axis, Index cell, Index length, const Visit& visit) const {
    const Index before = halo.before[axis];
    const Index whole = before + length + halo.after[axis];
    const bool mirrors = border.rule == Border::Rule::mirror;
    const Index period = mirrors ? 2 * length : (border.rule == Border::Rule::wrap ? length : whole);
    // One loop and one call, since nested visits would be inlined many times over.
    bool mirrored_next = mirrors;
    for (Index i = floor_mod(before + cell, period); i < whole || mirrored_next;) {
      if (i < whole) {
        visit(i);
        i += period;
      } else {
        i = floor_mod(before - 1 - cell, period);
        mirrored_next = false;
      }
    }
  }
};

/// Packed frames, one for every `period` steps, of which the latest `slots` are kept. Delay histories, input queues
/// and probe queues are all rings. A ring's operand is the layout of its slot 0. Its ops, and FillHalo, keep every bit,
/// so that they can move packed activity too.
struct Ring {
  Index slots = 1;
  Index period = 1;

  GSYN_HOST_DEVICE Index slot(Index step) const { return floor_mod(step / period, slots); }
};

/// Stores its input in this step's slot of its output.
struct RingWrite {
  static constexpr std::string_view name = "ring_write";

  Ring ring;
};

/// Copies the frame of `lag` steps ago to its output. Frames from before the start or the last restart are zero.
struct RingRead {
  static constexpr std::string_view name = "ring_read";

  Ring ring;
  Index lag = 0;
  Index restart_period = 0;  ///< 0 for never
  Index early_frames = 0;    ///< 1 where the ring has a frame from before the first step

  /// The slot to read, or -1 for zeros.
  GSYN_HOST_DEVICE Index slot(Index step) const {
    const Index age = restart_period > 0 ? step % restart_period : step;
    return lag > age + early_frames ? -1 : ring.slot(step - lag);
  }
};

}  // namespace gsyn
