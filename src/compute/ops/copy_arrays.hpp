#pragma once

#include <cmath>
#include <string_view>

#include "compute/ops/kernel.hpp"

namespace gsyn {

/// Weights on their way between PyTorch's order, [rows, features, taps], and that of the ops.
struct ArrayCopy {
  /// A batch normalisation with a value for each row. Without a variance, there is none.
  struct Folded {
    const float* scale = nullptr;
    const float* shift = nullptr;
    const float* mean = nullptr;
    const float* variance = nullptr;
    float epsilon = 0;
    bool is_bias = false;
  };

  const float* from = nullptr;  ///< null for zeros
  float* to = nullptr;
  Index end = 0;  ///< of its pairs of a row and a feature, after those of the copies before it
  int features = 1;
  int taps = 1;
  BlendIn<float> blend{};
  Folded folded{};
};

/// Many small copies in one launch. It has no operands, since the addresses are a host's.
struct CopyArrays {
  static constexpr std::string_view name = "copy_arrays";
  static constexpr int most_copies = 42;  // what a kernel's arguments hold
  static constexpr Index piece = 256;

  ArrayCopy copies[most_copies]{};  // NOLINT(modernize-avoid-c-arrays): device code indexes it
  int count = 0;
  bool to_pytorch = false;
  int* change_flag = nullptr;  ///< if present, it is set where a value changes

  GSYN_HOST_DEVICE void operator()(const Dims& at) const {
    Index pair = at.x * piece + at.f;
    if (pair >= copies[count - 1].end) return;
    int found = 0;
    for (int jump = 32; jump > 0; jump /= 2) {
      if (found + jump < count && copies[found + jump - 1].end <= pair) found += jump;
    }
    const ArrayCopy& copy = copies[found];
    pair -= found > 0 ? copies[found - 1].end : 0;
    // A 32-bit quotient is several times as fast.
    const Index row =
        pair >> 32 == 0 ? static_cast<unsigned>(pair) / static_cast<unsigned>(copy.features) : pair / copy.features;
    const ArrayCopy::Folded& norm = copy.folded;
    float gain = 1;
    if (norm.variance != nullptr)
      gain = (norm.scale != nullptr ? norm.scale[row] : 1) / std::sqrt(norm.variance[row] + norm.epsilon);
    bool changes = false;
    for (Index tap = 0; tap < copy.taps; ++tap) {
      const Index stored = pair * copy.taps + tap;
      const Index own = pair + (row * (copy.taps - 1) + tap) * copy.features;
      float value = copy.from != nullptr ? copy.from[to_pytorch ? own : stored] : 0;
      value =
          norm.is_bias ? (value - norm.mean[row]) * gain + (norm.shift != nullptr ? norm.shift[row] : 0) : value * gain;
      float& target = copy.to[to_pytorch ? stored : own];
      if (change_flag != nullptr && target == value) continue;
      copy.blend.store(target, value);
      changes = true;
    }
    if (changes && change_flag != nullptr && *change_flag == 0) *change_flag = 1;
  }

  template <class Device>
  void run(const Device& device, const Binding& /*io*/, Blend /*blend*/) const {
    device.each({1, 1, 1, ceil_div(copies[count - 1].end, piece), piece}, *this);
  }
};

}  // namespace gsyn
