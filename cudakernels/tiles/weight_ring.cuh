#pragma once

// The weights that do not fit shared memory pass through a few slots of it, once for all the warps of a thread block.
// The last warp that is done with a slot refills it, so no warp is kept aside for loading.

#include "cudakernels/tiles/slice.cuh"
#include "cudakernels/tiles/tensor_core.cuh"

namespace gsyn::cuda {

/// In shared memory. The pieces of weights are numbered through the whole launch.
struct RingState {
  std::uint64_t filled[ring_slots];  ///< barriers
  unsigned released[ring_slots];     ///< by so many warps
  const std::byte* first;            ///< the job's first piece that is not resident
  unsigned end;                      ///< the number that follows its last
};

class WeightRing {
 public:
  /// The whole thread block makes it. A barrier must come before `start`.
  __device__ WeightRing(const ProductShape& shape, RingState& state, const std::byte* shared)
      : shape_(shape), state_(state), weights_(shared_address(shared)) {
    if (threadIdx.x >= ring_slots) return;
    state.released[threadIdx.x] = 0;
    state.end = 0;
    asm volatile("mbarrier.init.shared.b64 [%0], %1;" ::"r"(barrier(threadIdx.x)), "r"(arrivals) : "memory");
    publish_panels();
  }

  /// Starts a job in which each warp goes `passes` times at most through the weights at `first`. Barriers must come
  /// before and after.
  __device__ void start(const std::byte* first, unsigned passes) {
    next_ = state_.end;
    __syncthreads();
    if (threadIdx.x >= warp_size || passes == 0) return;
    if (threadIdx.x == 0) {
      state_.first = first + shape_.resident * segment_bytes();
      state_.end = next_ + passes * pieces();
    }
    __syncwarp();
    for (int i = 0; i < ring_slots; ++i) fill(next_ + i, i);
  }

  /// The warps that take the next passes together.
  __device__ void share_among(unsigned warps) { last_warp_ = pinned(warps - 1); }

  /// Waits for the weights of the next segments.
  __device__ Panels acquire() {
    const unsigned piece = next_++;
    await_phase(barrier(piece), piece / ring_slots % 2);
    __syncwarp();
    return Panels(slot(piece));
  }

  /// The products of the segments from `first` on are done. `later` pieces have been acquired since.
  __device__ void release(int first, unsigned later) {
    const unsigned piece = next_ - 1 - later;
    __syncwarp();
    if (!__any_sync(whole_warp, is_last_to_release(piece)) || state_.end - piece <= ring_slots) return;
    const int following = (first - shape_.resident) / quad_size + ring_slots;
    fill(piece + ring_slots, following < pieces() ? following : following - pieces());
  }

 private:
#if __CUDA_ARCH__ >= 900
  static constexpr unsigned arrivals = 1;
#else
  static constexpr unsigned arrivals = warp_size;
#endif

  /// One lane counts for the warp, without a branch.
  __device__ bool is_last_to_release(unsigned piece) const {
#if __CUDA_ARCH__ >= 900
#define GSYN_CHOOSE "elect.sync _|own, -1;"
#else
#define GSYN_CHOOSE ".reg .b32 lane; mov.b32 lane, %%laneid; setp.eq.b32 own, lane, 0;"
#endif
    unsigned before = ~0U;
    asm volatile("{ .reg .pred own;" GSYN_CHOOSE "@own atom.shared.inc.u32 %0, [%1], %2; }"
                 : "+r"(before)
                 : "r"(shared_address(state_.released) + piece % ring_slots * 4), "r"(last_warp_)
                 : "memory");
#undef GSYN_CHOOSE
    return before == last_warp_;
  }

  __device__ int segment_bytes() const { return shape_.width * strip_columns * static_cast<int>(sizeof(float)); }
  /// Of one pass. They are more than the slots.
  __device__ int pieces() const { return (shape_.segments - shape_.resident) / quad_size; }
  __device__ int piece_bytes() const { return quad_size * segment_bytes(); }
  __device__ std::uint32_t barrier(unsigned piece) const {
    return shared_address(state_.filled) + piece % ring_slots * 8;
  }
  __device__ std::uint32_t slot(unsigned piece) const {
    return weights_ + shape_.resident * segment_bytes() + piece % ring_slots * piece_bytes();
  }

  /// The whole warp calls it.
  __device__ void fill(unsigned piece, int in_pass) const {
    const std::byte* from = state_.first + in_pass * piece_bytes();
#if __CUDA_ARCH__ >= 900
    if (lane_index() == 0) {
      asm volatile(
          "mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;"
          "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%2], [%3], %1, [%0];" ::"r"(
              barrier(piece)),
          "r"(piece_bytes()), "r"(slot(piece)), "l"(from)
          : "memory");
    }
#else
    for (int at = lane_index() * 16; at < piece_bytes(); at += warp_size * 16)
      asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(slot(piece) + at), "l"(from + at) : "memory");
    asm volatile("cp.async.mbarrier.arrive.noinc.shared.b64 [%0];" ::"r"(barrier(piece)) : "memory");
#endif
    __syncwarp();
  }

  ProductShape shape_;
  RingState& state_;
  std::uint32_t weights_;
  unsigned next_ = 0;
  unsigned last_warp_ = 0;
};

/// Takes the place of a WeightRing where all weights are resident.
struct NoRing {
  __device__ NoRing(const ProductShape& /*shape*/, RingState& /*state*/, const std::byte* /*shared*/) {}
};

}  // namespace gsyn::cuda
