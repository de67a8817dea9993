#pragma once

#include "compute/ops/packed.hpp"

namespace gsyn {

/// PoolWinners of activity that is stored as bits or counts.
struct PackedWinners {
  static constexpr std::string_view name = "packed_winners";
  static constexpr bool takes_blocks = true;
  static constexpr int together = 8;

  Pool pool;
  Storage storage = Storage::bits;

  struct Body {
    Pool pool;
    PackedReader reader;
    Layout in;
    View<Winner> out;

    GSYN_HOST_DEVICE void operator()(Dims at) const {
      const Index step = at.n / out.extent().n;
      at = {at.n - step * out.extent().n, at.z, at.y, at.x, at.f * together};
      const Window& window = pool.window;
      const Range zs = window.z().taps_inside(at.z, in.extent.z);
      const Range ys = window.y().taps_inside(at.y, in.extent.y);
      const Range xs = window.x().taps_inside(at.x, in.extent.x);
      // NOLINTBEGIN(modernize-avoid-c-arrays): device code keeps them in registers
      int largest[together];
      Winner winners[together] = {};
      // NOLINTEND(modernize-avoid-c-arrays)
      for (int& each : largest) each = -1;
      for (Index z = zs.begin; z < zs.end; ++z) {
        for (Index y = ys.begin; y < ys.end; ++y) {
          for (Index x = xs.begin; x < xs.end; ++x) {
            const Dims cell{at.n, window.z().cell(at.z, z), window.y().cell(at.y, y), window.x().cell(at.x, x), at.f};
            const std::uint32_t counts = reader.counts(in.at(cell) + step * in.frame);
            const Winner number = pool.number_of(cell, in.extent);
            GSYN_UNROLL
            for (int i = 0; i < together; ++i) {
              const auto count = static_cast<int>(counts >> 4 * i & 15U);
              winners[i] = count + (pool.last_tie_wins ? 1 : 0) > largest[i] ? number : winners[i];
              largest[i] = std::max(largest[i], count);
            }
          }
        }
      }
      Winner* first = &out.at_step(step)[at];
      GSYN_UNROLL
      for (int i = 0; i < together; ++i) {
        if (at.f + i < out.extent().f) first[i] = winners[i];
      }
    }
  };

  template <class Device>
  void run(const Device& device, const Binding& io, Blend /*blend*/) const {
    const Dims& extent = io.outputs[0].extent();
    device.each(Dims::of(io.steps * extent.n, extent.space(), ceil_div(extent.f, together)),
                Body{pool, {io.input<std::uint32_t>(0).buffer, storage}, io.inputs[0].layout, io.output<Winner>(0)});
  }
};

}  // namespace gsyn
