#pragma once

#include <string_view>

#include "compute/ops/kernel.hpp"

namespace gsyn {

/// Copies a range of each cell's features to another range. The result is 0 for the other features.
struct CopyFeatures {
  static constexpr std::string_view name = "copy_features";
  static constexpr bool takes_blocks = true;

  Index from = 0;
  Index to = 0;
  Index count = 1;

  struct Body {
    Index shift;
    Range written;
    Index first;
    View<const float> in;
    View<float> out;
    BlendIn<float> blend;

    GSYN_HOST_DEVICE void operator()(Dims at) const {
      const Index step = at.n / out.extent().n;
      at = {at.n - step * out.extent().n, at.z, at.y, at.x, at.f + first};
      const bool is_copied = at.f >= written.begin && at.f < written.end;
      blend.store(out.at_step(step)[at], is_copied ? in.at_step(step)[{at.n, at.z, at.y, at.x, at.f + shift}] : 0.0F);
    }
  };

  template <class Device>
  void run(const Device& device, const Binding& io, Blend blend) const {
    const Dims& extent = io.outputs[0].extent();
    const bool adds = blend.beta == 1;
    device.each(Dims::of(io.steps * extent.n, extent.space(), adds ? count : extent.f),
                Body{from - to, {to, to + count}, adds ? to : 0, io.input(0), io.output(0), blend});
  }

  void describe(OpTraits& traits) const;
};

}  // namespace gsyn
