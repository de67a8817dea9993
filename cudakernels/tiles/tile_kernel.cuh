#pragma once

// The kernel of every gather. What becomes of its sums is up to a Epilogue, which has
//   steps_are_rows          whether each step is further rows, or each row goes through the steps in turn
//   lean                    whether it needs few registers
//   takes_reals             whether there are kernels for real activity too
//   Tally                   what a thread gathers over the launch, and report(tally), which the whole block calls
//   Tile<Strips>(sink, spot, tally), with take(step, sums) and finish()

#include <cuda_pipeline_primitives.h>

#include "cudakernels/launch.cuh"
#include "cudakernels/tiles/density.cuh"
#include "cudakernels/tiles/event_sums.cuh"
#include "cudakernels/tiles/tensor_sums.cuh"

namespace gsyn::cuda {

/// What a thread block keeps beside a slice's weights.
struct SliceNotes {
  alignas(sizeof(float4)) float scale[2 * strip_columns];
  float bias[2 * strip_columns];
  Segment segments[most_slice_segments];
  EventLists lists[most_warpgroups * warpgroup_threads / warp_size];
};

/// One thread block's turn at some rows of one tile and slice.
struct Job {
  int tile;
  int group;
  int first_column;  ///< within the group
  int slice;
  int first_segment;
  int share;

  __device__ Job(const Tiling& tiling, int number) {
    tile = number % tiling.tiles();
    group = tile / tiling.group_tiles;
    first_column = tile % tiling.group_tiles * tiling.tile_columns();
    const int rest = number / tiling.tiles();
    slice = rest % tiling.slices;
    first_segment = slice * tiling.slice_segments;
    share = rest / tiling.slices;
  }
};

__device__ inline EventWeights event_weights(const Delivery& delivery, const Job& job) {
  const Tiling& tiling = delivery.tiling;
  const Index strip_bytes = Index{tiling.segments} * tiling.event_bytes();
  return {reinterpret_cast<const std::byte*>(delivery.packed.plain) + job.tile * tiling.strips * strip_bytes +
              Index{job.first_segment} * tiling.event_bytes(),
          strip_bytes};
}

__device__ inline Slice stage_slice(const Delivery& delivery, const float* bias, const Job& job, bool by_events,
                                    SliceNotes& notes, std::byte* shared) {
  const Tiling& tiling = delivery.tiling;
  const int count = min(tiling.slice_segments, tiling.segments - job.first_segment);
  const std::byte* weights =
      by_events
          ? event_weights(delivery, job).first
          : delivery.packed.panels + (Index{job.tile} * tiling.segments + job.first_segment) * tiling.tensor_bytes();
  const int bytes = count * (!by_events ? tiling.tensor_bytes() : tiling.strips == 1 ? tiling.event_bytes() : 0);
  const auto thread = static_cast<int>(threadIdx.x);

  __syncthreads();
  for (int at = thread * 16; at < bytes; at += static_cast<int>(blockDim.x) * 16)
    __pipeline_memcpy_async(shared + at, weights + at, 16);
  __pipeline_commit();
  if (thread < most_slice_segments)
    notes.segments[thread] = thread < count ? delivery.packed.segments[job.first_segment + thread] : Segment{};
  if (const int i = thread - warpgroup_threads; i >= 0 && i < tiling.tile_columns()) {
    const Index column = job.first_column + i;
    const Index columns = tiling.gemm.rows.f;
    notes.scale[i] = by_events ? 1 : delivery.packed.unscale[job.group * tiling.pitch() + column];
    notes.bias[i] = bias != nullptr && column < columns ? bias[job.group * columns + column] : 0;
  }
  __pipeline_wait_prior(0);
  publish_panels();
  __syncthreads();
  return {notes.segments, count, static_cast<int>(min(tiling.gemm.run_length, Index{Segment::longest})),
          tiling.segment_width, static_cast<std::uint32_t>(__cvta_generic_to_shared(shared))};
}

template <int Strips>
__device__ inline void unscale_and_bias(Sums<Strips>& sums, const SliceNotes& notes) {
#pragma unroll
  for (int s = 0; s < Strips; ++s) {
    const int first = s * strip_columns + quad_lane() * lane_columns;
    const Fragment scale = Fragment::load(notes.scale + first, lane_columns, true);
    const Fragment bias = Fragment::load(notes.bias + first, lane_columns, true);
#pragma unroll
    for (int k = 0; k < 2 * lane_columns; ++k) {
      float& sum = sums.of[s][k / 8].value[k % 8];
      sum = fmaf(sum, scale.value[k % 8], bias.value[k % 8]);
    }
  }
}

template <bool Real, int Strips, bool ByEvents, class Epilogue>
__device__ inline void sum_rows(const Delivery& delivery, const Job& job, const Slice& slice, SliceNotes& notes,
                                const LaneCoords& coords, const Epilogue& epilogue, typename Epilogue::Tally& tally) {
  const GemmInput& input = delivery.input;
  const int steps = Epilogue::steps_are_rows ? 1 : delivery.steps;
  Index first_bits[2];
  const float* values[2];
#pragma unroll
  for (int r = 0; r < 2; ++r) {
    const Index first = delivery.tiling.gemm.first_input(coords.rows[r].at(job.group));
    const int step = Epilogue::steps_are_rows ? coords.rows[r].step : 0;
    first_bits[r] = input.bit(step, first);
    values[r] = input.values + step * input.value_frame + first;
  }
  RowBits bits(input, first_bits, delivery.alignment % Segment::longest == 0);
  WordReader reader(bits, slice);
  typename Epilogue::template Tile<Strips> tile(epilogue, coords, tally);
  Accumulators accumulators{};
#pragma unroll 1
  for (int step = 0; step < steps; ++step) {
    Sums<Strips> sums;
    if constexpr (ByEvents) {
      sums = add_events<Strips, Real>(bits, values, slice, event_weights(delivery, job),
                                      notes.lists[threadIdx.x / warp_size]);
      bits.next_step();
    } else if constexpr (Real) {
      sums = multiply_reals<Strips>(values, delivery.alignment % vector_width == 0, slice, accumulators);
    } else {
      sums = multiply_spikes<Strips>(reader, slice, step + 1 == steps, accumulators);
    }
    unscale_and_bias(sums, notes);
    tile.take(step, sums);
    values[0] += input.value_frame;
    values[1] += input.value_frame;
  }
  tile.finish();
}

/// Fewer teams have more registers each.
template <class Epilogue>
GSYN_HOST_DEVICE constexpr int tile_threads(bool real, int strips) {
  return (Epilogue::lean && !real && strips == 1 ? most_warpgroups : most_warpgroups - 1) * warpgroup_threads;
}

template <bool Real, int Strips, class Epilogue>
__global__ void __launch_bounds__(tile_threads<Epilogue>(Real, Strips), 1)
    tile_kernel(const __grid_constant__ Delivery delivery, const __grid_constant__ RowOrder order, const float* bias,
                const __grid_constant__ Epilogue epilogue) {
  extern __shared__ __align__(128) std::byte shared[];
  __shared__ SliceNotes notes;
  const Tiling& tiling = delivery.tiling;
  if (tiling.events_by_row && __any_sync(whole_warp, *delivery.use_events)) return;
  const bool by_events = !tiling.events_by_row && __any_sync(whole_warp, goes_by_events(delivery));
  if (blockIdx.x == 0 && threadIdx.x == 0) note_method(delivery, by_events);

  constexpr int warpgroups = tile_threads<Epilogue>(Real, Strips) / warpgroup_threads;
  const unsigned warpgroup = __shfl_sync(whole_warp, threadIdx.x / warpgroup_threads, 0);
  const unsigned warp_start = threadIdx.x % warpgroup_threads / warp_size * warp_rows;
  typename Epilogue::Tally tally{};
  for (auto number = static_cast<int>(blockIdx.x); number < tiling.jobs(); number += static_cast<int>(gridDim.x)) {
    const Job job(tiling, number);
    const Slice slice = stage_slice(delivery, bias, job, by_events, notes, shared);
    for (unsigned first = (warpgroup * tiling.row_shares + job.share) * warpgroup_rows; first < order.count();
         first += warpgroups * tiling.row_shares * warpgroup_rows) {
      const LaneCoords coords(order, first + warp_start, job.group, job.first_column,
                              static_cast<int>(tiling.gemm.rows.f), job.slice);
      if (by_events) {
        sum_rows<Real, Strips, true>(delivery, job, slice, notes, coords, epilogue, tally);
      } else {
        sum_rows<Real, Strips, false>(delivery, job, slice, notes, coords, epilogue, tally);
      }
    }
  }
  epilogue.report(tally);
}

/// The tile kernel for one tiling.
template <class Epilogue>
class TileLauncher {
 public:
  TileLauncher(const Tiling& tiling, const Card& card)
      : card_(card), kernel_(tiling.strips == 1 ? tile_kernel<false, 1, Epilogue> : tile_kernel<false, 2, Epilogue>) {
    if constexpr (Epilogue::takes_reals) {
      if (tiling.real) kernel_ = tiling.strips == 1 ? tile_kernel<true, 1, Epilogue> : tile_kernel<true, 2, Epilogue>;
    }
    GSYN_CHECK(cudaFuncSetAttribute(kernel_, cudaFuncAttributeMaxDynamicSharedMemorySize, weight_bytes(card)));
  }

  void operator()(const Delivery& delivery, const RowOrder& order, const float* bias, const Epilogue& epilogue) const {
    const Tiling& tiling = delivery.tiling;
    const auto blocks = static_cast<unsigned>(std::min<Index>(tiling.jobs(), card_.multiprocessors));
    const int threads = tile_threads<Epilogue>(tiling.real, tiling.strips);
    kernel_<<<blocks, threads, tiling.slice_segments * tiling.tensor_bytes(), card_.stream>>>(delivery, order, bias,
                                                                                              epilogue);
    GSYN_CHECK(cudaGetLastError());
  }

 private:
  Card card_;
  decltype(&tile_kernel<false, 1, Epilogue>) kernel_;
};

/// The part of a kernel that all gathers share: packed weights, and scratch memory for the input.
class DeliveryPlan {
 public:
  DeliveryPlan(const Tiling& tiling, const Signature& signature, cudaStream_t stream, Kernel& kernel)
      : tiling_(tiling),
        source_(tiling.gemm, signature, kernel),
        stream_(stream),
        use_events_offset_(kernel.reserve_scratch(sizeof(bool))) {
    kernel.takes_blocks = true;
    kernel.last_resort = has_narrow_groups(tiling.gemm);
    kernel.packed_bytes = PackedWeights::bytes(tiling);
    kernel.pack = [tiling, stream](const Binding& io) {
      pack_weights(stream, tiling, io.input(1).data(), PackedWeights::in(io.packed, tiling));
    };
  }

  /// Queues whatever makes the input.
  Delivery start(const Binding& io) const {
    const GemmInput input = prepare_input(stream_, tiling_, source_, io);
    return {tiling_,
            PackedWeights::in(io.packed, tiling_),
            input,
            alignment_of(tiling_.gemm, input),
            static_cast<int>(io.steps),
            io.tally,
            reinterpret_cast<bool*>(io.scratch + use_events_offset_)};
  }

 private:
  Tiling tiling_;
  GemmSource source_;
  cudaStream_t stream_;
  Index use_events_offset_;
};

}  // namespace gsyn::cuda
