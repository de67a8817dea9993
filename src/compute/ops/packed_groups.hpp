#pragma once

// What the ops share that make a layer's packed activity from that of other layers, a group of features at a time.

#include <bit>

#include "compute/ops/monitor.hpp"
#include "compute/ops/packed.hpp"

namespace gsyn {

struct alignas(16) GroupCounts {
  std::array<std::uint32_t, packed_group / 8> words{};
};

GSYN_HOST_DEVICE inline std::uint32_t low_bits(int count) { return count >= 32 ? ~0U : (1U << count) - 1; }

/// Writes the op's first output.
class GroupWriter {
 public:
  GroupWriter(Storage storage, const Binding& io)
      : storage_(storage), out_(io.output<std::uint8_t>(0)), clock_(io.clock) {}

  /// Makes each line one cell, if the output's cells have no gaps.
  bool join_lines() {
    if (!has_lines(out_.layout)) return false;
    out_.layout = as_lines(out_.layout);
    return true;
  }

  /// Its `f` counts groups of features.
  Dims groups() const {
    return Dims::of(out_.extent().n, out_.extent().space(), ceil_div(out_.extent().f, packed_group));
  }

  /// Writes the group that starts `at` for these steps, from bits(step) or counts(step). Those may give anything past
  /// the last feature. Returns how many of the updates count as active.
  template <class Bits, class Counts>
  GSYN_HOST_DEVICE int write(const Dims& at, Range steps, const Bits& bits, const Counts& counts) const {
    const auto features = static_cast<int>(std::min(out_.extent().f - at.f, Index{packed_group}));
    const Index first = out_.layout.at(at);
    int total = 0;
    for (Index step = steps.begin; step < steps.end; ++step) {
      const Index place = first + step * out_.layout.frame;
      const int active = storage_ == Storage::bits ? write_bits(bits(step), features, out_.buffer + (place >> 3))
                                                   : write_counts(counts(step), features, out_.buffer + (place >> 1));
      total += at.n < clock_[step].live_batch ? active : 0;
    }
    return total;
  }

 private:
  GSYN_HOST_DEVICE static int set_bits(std::uint32_t word) {
#ifdef __CUDA_ARCH__
    return __popc(word);
#else
    return std::popcount(word);
#endif
  }

  GSYN_HOST_DEVICE static int write_bits(std::uint32_t bits, int features, std::uint8_t* out) {
    bits &= low_bits(features);
    if (features == packed_group && reinterpret_cast<std::uintptr_t>(out) % sizeof(bits) == 0) {
      *reinterpret_cast<std::uint32_t*>(out) = bits;
    } else {
      for (int i = 0; i < features; i += 8) out[i / 8] = static_cast<std::uint8_t>(bits >> i);
    }
    return set_bits(bits);
  }

  GSYN_HOST_DEVICE static int write_counts(GroupCounts counts, int features, std::uint8_t* out) {
    std::uint32_t active = 0;
    for (std::size_t i = 0; i != counts.words.size(); ++i) {
      if (features < packed_group) counts.words[i] &= low_bits(4 * std::max(features - 8 * static_cast<int>(i), 0));
      active |= PackedReader::not_zero(counts.words[i]) << i;
    }
    *reinterpret_cast<GroupCounts*>(out) = counts;
    return set_bits(active);
  }

  Storage storage_;
  View<std::uint8_t> out_;
  const Clock* clock_;
};

}  // namespace gsyn
