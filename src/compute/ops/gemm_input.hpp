#pragma once

#include <bit>
#include <cstring>

#include "compute/ops/implicit_gemm.hpp"

namespace gsyn {

/// A product's input for one block, in the two forms that its kernels read. Both are indexed as ImplicitGemm::source
/// is.
struct GemmInput {
  const std::uint32_t* bits = nullptr;  ///< set for each non-zero element
  Index first_bit = 0;
  Index bit_frame = 0;
  const float* values = nullptr;  ///< null for spikes
  Index value_frame = 0;
  bool of_counts = false;  ///< whether `bits` has a count for each element, and every segment starts on a group

  GSYN_HOST_DEVICE Index bit(Index step, Index element) const { return first_bit + step * bit_frame + element; }

  /// The bits of a segment that starts at bit `at`.
  GSYN_HOST_DEVICE std::uint32_t bits_of(Index at, const Segment& segment) const {
    const std::uint32_t* low = bits + (at >> 5);
    return static_cast<std::uint32_t>((std::uint64_t{low[1]} << 32U | low[0]) >> (at & 31)) & segment.mask;
  }

  /// Writes its counts, 16 to a word, with zeros after its last.
  void read_counts(Index at, const Segment& segment, std::uint64_t* counts) const {
    std::memcpy(counts, bits + (at >> 3), 2 * sizeof(*counts));
    if (segment.mask == ~0U) return;
    const int length = std::popcount(segment.mask);
    if (length < 16) counts[0] &= (std::uint64_t{1} << 4 * length) - 1;
    counts[1] &= (std::uint64_t{1} << 4 * std::max(length - 16, 0)) - 1;
  }
};

/// One of the segments whose inputs are counted to choose a Method. They are spread evenly over a block's steps, rows
/// and segments, so a halo counts as often as it is read.
struct DensitySample {
  static constexpr int count = 1024;

  Index step;
  Dims row;  ///< its `f` is the group
  Index segment;

  GSYN_HOST_DEVICE DensitySample(const ImplicitGemm& gemm, Index steps, Index segments, std::uint32_t number) {
    // Each axis steps by the fraction of another prime's square root.
    const auto along = [number](std::uint32_t fraction, Index length) {
      return static_cast<Index>(std::uint64_t{(number + 1) * fraction} * static_cast<std::uint32_t>(length) >> 32U);
    };
    step = along(0x6A09E667, steps);
    row = {along(0xBB67AE85, gemm.rows.n), along(0x3C6EF372, gemm.rows.z), along(0xA54FF53A, gemm.rows.y),
           along(0x510E527F, gemm.rows.x), along(0x9B05688C, gemm.groups)};
    segment = along(0x5BE0CD19, segments);
  }
};

}  // namespace gsyn
