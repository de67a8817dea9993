#pragma once

// What a thread block has in shared memory, and how a lane reads its rows' spikes.

#include "cudakernels/tiles/rows.cuh"

namespace gsyn::cuda {

/// Clears the highest set bit, and returns its place.
__device__ inline unsigned take_highest(unsigned& bits) {
  unsigned highest;
  asm("bfind.u32 %0, %1;" : "=r"(highest) : "r"(bits));
  bits ^= 1U << (highest & 31U);
  return highest;
}

/// What decides the loops of a product. A kernel that is compiled at run time has these as constants.
struct ProductShape {
  int segments;  ///< of a slice
  int resident;  ///< those of them that are not streamed
  int eights;
  int width;     ///< that each segment takes up in the weights
  bool aligned;  ///< whether every segment starts a word
};

struct Slice {
  const Segment* segments;
  int count;
  ProductShape shape;
  std::uint32_t weights;  ///< a shared address
};

/// Where the bits of a lane's two rows start on one step.
class RowBits {
 public:
  /// A segment's bits, still on their way from memory. Those past its end are not cleared.
  struct Pending {
    std::uint32_t low;
    std::uint32_t high;
    unsigned shift;

    __device__ std::uint32_t word() const { return __funnelshift_r(low, high, shift); }
  };

  /// With `aligned`, every segment starts a word.
  __device__ RowBits(const GemmInput& input, const Index (&first)[2], bool aligned)
      : bits_(input.bits), words_per_frame_(static_cast<unsigned>(input.bit_frame >> 5)), aligned_(aligned) {
#pragma unroll
    for (int r = 0; r < 2; ++r) {
      word_[r] = static_cast<unsigned>(first[r] >> 5);
      shift_[r] = aligned ? 0 : static_cast<unsigned>(first[r] & 31);
    }
  }

  __device__ void next_step() {
    word_[0] += words_per_frame_;
    word_[1] += words_per_frame_;
  }

  /// Unlike a load of constant memory, it cannot be put off beyond a barrier.
  __device__ Pending load(int row, int offset) const {
    const unsigned bit = shift_[row] + offset;
    const std::uint32_t* low = bits_ + (word_[row] + (bit >> 5U));
    return {__ldca(low), aligned_ ? 0 : __ldca(low + 1), aligned_ ? 0 : bit};
  }

  /// The same for counts, which take four words where bits take one.
  __device__ uint4 load_counts(int row, int offset) const {
    return __ldca(reinterpret_cast<const uint4*>(bits_) + (word_[row] + (static_cast<unsigned>(offset) >> 5U)));
  }

 private:
  const std::uint32_t* bits_;
  unsigned words_per_frame_;
  bool aligned_;
  unsigned word_[2];
  unsigned shift_[2];
};

}  // namespace gsyn::cuda
