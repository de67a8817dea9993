#pragma once

// A float is the exact sum of three bfloat16 parts, and a spike is its first part alone. One of a gradient's two inputs
// is stored as a plane for each part.

#include <cstdint>

#include "compute/ops/kernel.hpp"
#include "cudakernels/card.hpp"
#include "cudakernels/positions.cuh"

namespace gsyn::cuda {

inline constexpr int part_count = 3;
/// The parts that move in one access.
inline constexpr int part_vector = 8;
inline constexpr int most_chunks = 1024;
/// Of inputs with the same layouts, that share their launches.
inline constexpr int most_pairs = 2;

/// Returns the leading parts of two values in one word, and leaves the rest of each. Cutting, unlike rounding, cannot
/// overflow.
__device__ inline std::uint32_t take_parts(float& low, float& high) {
  constexpr std::uint32_t leading = 0xFFFF0000U;
  const std::uint32_t word = __byte_perm(__float_as_uint(low), __float_as_uint(high), 0x7632);
  low -= __uint_as_float(__float_as_uint(low) & leading);
  high -= __uint_as_float(__float_as_uint(high) & leading);
  return word;
}

/// The cells of an input, packed, with their features rounded up to whole accesses.
inline Layout plane_of(const Layout& input) {
  return Layout::nhwc(Dims::of(input.extent.n, input.extent.space(), round_up(input.extent.f, part_vector)));
}

/// What the device found. The planes are cut into chunks, and where a chunk has no rest, only the first is written.
struct Findings {
  int input;  ///< the one in the planes
  bool has_rest[most_chunks];
};

struct Planes {
  std::uint16_t* parts;
  Index stride;        ///< from one plane to the next
  Findings* findings;  ///< for each pair
  int chunks;
  int chunk_shift;

  __device__ std::uint16_t* of(unsigned pair, int part) const { return parts + (pair * part_count + part) * stride; }
};

/// Of each pair of inputs, puts the one that a sample shows to be nearer to spikes into planes, in scratch memory.
class PlaneMaker {
 public:
  PlaneMaker(const Signature& signature, Kernel& kernel);

  /// Queues the work. Each input's features must start on 16 bytes, and be readable in whole fours.
  Planes operator()(cudaStream_t stream, const Binding& io) const;

 private:
  Index stride_;
  int chunk_shift_;
  Index parts_offset_;
  Index findings_offset_;
};

}  // namespace gsyn::cuda
