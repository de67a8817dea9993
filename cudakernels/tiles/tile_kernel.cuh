#pragma once

// The kernel of every product. What becomes of its sums is up to an Epilogue, which has
//   steps_are_rows          whether each step is further rows, or each row goes through the steps in turn
//   warpgroups(real, strips)  of a thread block; fewer have more registers each
//   segments                0, unless there is one slice of so many, whose ProductShape is the constant shape()
//   Tally                   what a thread gathers over the launch, and report(tally), which the whole block calls
//   outputs_of(coords)      the coords that its Tile takes, given those in the product
//   Tile<Strips>(epilogue, coords, tally, first step), with
//     restart(step)         which starts the states again if they are due, and gives the next step on which they are
//     prefetch(step), take(step, sums) and finish(end)

#include "cudakernels/tiles/density.cuh"
#include "cudakernels/tiles/event_sums.cuh"
#include "cudakernels/tiles/real_sums.cuh"

namespace gsyn::cuda {

/// The kernel's forms. Those that can stream their weights read the table of segments from global memory.
enum class Form { reals, bits, counts, streamed_bits, streamed_counts };
GSYN_HOST_DEVICE constexpr bool has_ring(Form form) { return form >= Form::streamed_bits; }
GSYN_HOST_DEVICE constexpr bool of_counts(Form form) { return form == Form::counts || form == Form::streamed_counts; }

GSYN_HOST_DEVICE inline ProductShape shape_of(const Tiling& tiling, unsigned alignment) {
  return {tiling.slice_segments, tiling.resident_segments, tiling.eights(), tiling.segment_width,
          alignment % Segment::longest == 0};
}

/// A warpgroup takes some rows through `steps` in one pass. Where a block holds several samples, each has its own
/// passes, which gives small layers enough of them to fill the card.
struct Passes {
  int steps;
  Divisor row_tiles;
  unsigned count;

  Passes(const RowOrder& order, Index pass_steps, Index samples)
      : steps(static_cast<int>(pass_steps)),
        row_tiles(ceil_div(order.count(), warpgroup_rows)),
        count(static_cast<unsigned>(samples * ceil_div(order.count(), warpgroup_rows))) {}
};

/// What a thread block keeps beside a slice's weights.
struct SliceNotes {
  alignas(sizeof(float4)) float scale[2 * strip_columns];
  float bias[2 * strip_columns];
  Segment segments[most_slice_segments];
  RingState ring;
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

__device__ inline const std::byte* panels_of(const Delivery& delivery, const Job& job) {
  const Tiling& tiling = delivery.tiling;
  return delivery.packed.panels + (Index{job.tile} * tiling.segments + job.first_segment) * tiling.tensor_bytes();
}

template <Form Input, int Strips>
__device__ inline Slice stage_slice(const Delivery& delivery, const ProductShape& shape, int count, const float* bias,
                                    const Job& job, bool by_events, SliceNotes& notes, std::byte* shared) {
  const Tiling& tiling = delivery.tiling;
  const std::byte* weights = by_events ? event_weights(delivery, job).first : panels_of(delivery, job);
  const int bytes = by_events ? (Strips == 1 && Input <= Form::bits ? count * tiling.event_bytes() : 0)
                              : min(count, tiling.resident_segments) * tiling.tensor_bytes();
  const Segment* segments = delivery.packed.segments + job.first_segment;
  const auto thread = static_cast<int>(threadIdx.x);

  for (int at = thread * 16; at < bytes; at += static_cast<int>(blockDim.x) * 16)
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(shared_address(shared + at)), "l"(weights + at)
                 : "memory");
  if (!has_ring(Input) && thread < most_slice_segments)
    notes.segments[thread] = thread < count ? segments[thread] : Segment{};
  if (const int i = thread - warpgroup_threads; i >= 0 && i < tiling.tile_columns()) {
    const Index column = job.first_column + i;
    const Index columns = tiling.gemm.rows.f;
    const float gain = of_counts(Input) ? delivery.gain * (spike_value / count_value) : delivery.gain;
    notes.scale[i] = by_events ? delivery.gain : gain * delivery.packed.unscale[job.group * tiling.pitch() + column];
    notes.bias[i] = bias != nullptr && column < columns ? bias[tiling.gemm.feature_of(job.group, column)] : 0;
  }
  asm volatile("cp.async.wait_all;" ::: "memory");
  publish_panels();
  __syncthreads();
  return {has_ring(Input) ? segments : notes.segments, count, shape, shared_address(shared)};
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

template <Form Input, int Strips, bool ByEvents, class Ring, class Epilogue>
__device__ inline void sum_rows(const Delivery& delivery, const Job& job, const Slice& slice, SliceNotes& notes,
                                Ring& ring, const LaneCoords& coords, int first_step, int end_step,
                                const Epilogue& epilogue, typename Epilogue::Tally& tally) {
  const GemmInput& input = delivery.input;
  Index first_bits[2];
  const float* values[2];
#pragma unroll
  for (int r = 0; r < 2; ++r) {
    const Index first = delivery.tiling.gemm.first_input(coords.rows[r].at(job.group));
    const int step = Epilogue::steps_are_rows ? coords.rows[r].step : first_step;
    first_bits[r] = input.bit(step, first);
    values[r] = input.values + step * input.value_frame + first;
  }
  RowBits bits(input, first_bits, slice.shape.aligned);
  [[maybe_unused]] auto product = [&] {
    using Inputs = std::conditional_t<of_counts(Input), SegmentCounts, SegmentBits>;
    if constexpr (ByEvents)
      return nullptr;
    else if constexpr (Input == Form::reals)
      return RealProduct<Strips>(values, input.value_frame, delivery.alignment % vector_width == 0, slice);
    else
      return PackedProduct<Strips, Epilogue::segments, Inputs, Ring>(bits, slice, ring);
  }();
  typename Epilogue::template Tile<Strips> tile(epilogue, epilogue.outputs_of(coords), tally, first_step);
  const auto take_step = [&](int step) {
    tile.prefetch(step);
    Sums<Strips> sums;
    if constexpr (ByEvents) {
      const EventWeights weights = event_weights(delivery, job);
      EventLists& lists = notes.lists[threadIdx.x / warp_size];
      if constexpr (of_counts(Input)) {
        sums = add_counts<Strips>(bits, slice, weights);
      } else if constexpr (Input == Form::streamed_bits) {
        sums = add_events_in_stretches<Strips>(bits, slice, weights, lists);
      } else {
        sums = add_events<Strips, Input == Form::reals, Strips == 1>(bits, values, slice, weights, lists);
      }
      bits.next_step();
      values[0] += input.value_frame;
      values[1] += input.value_frame;
    } else {
      sums = product.take_step(Epilogue::steps_are_rows || step + 1 == delivery.steps);
    }
    unscale_and_bias(sums, notes);
    tile.take(step, sums);
  };
  // Restarts stay out of the inner loop, where they would cost every step an instruction for each neuron.
#pragma unroll 1
  for (int step = first_step; step < end_step;) {
    const int until = min(tile.restart(step), end_step);
#pragma unroll 1
    do take_step(step);
    while (++step < until);
  }
  tile.finish(end_step);
}

template <class Epilogue>
__device__ ProductShape shape_for(const Delivery& delivery) {
  if constexpr (Epilogue::segments > 0)
    return Epilogue::shape();
  else
    return shape_of(delivery.tiling, delivery.alignment);
}

template <Form Input, int Strips, class Epilogue>
__global__ void __launch_bounds__(Epilogue::warpgroups(Input == Form::reals, Strips) * warpgroup_threads, 1)
    tile_kernel(const __grid_constant__ Delivery delivery, const __grid_constant__ RowOrder order,
                const __grid_constant__ Passes passes, const float* bias, const __grid_constant__ Epilogue epilogue) {
  extern __shared__ __align__(128) std::byte shared[];
  __shared__ SliceNotes notes;
  const Tiling& tiling = delivery.tiling;
  await_earlier_kernels(false);
  if (tiling.events_by_row && __any_sync(whole_warp, *delivery.use_events)) return;
  const bool by_events = !tiling.events_by_row && __any_sync(whole_warp, goes_by_events(delivery));
  if (blockIdx.x == 0 && threadIdx.x == 0) note_method(delivery, by_events);

  constexpr unsigned warpgroups = Epilogue::warpgroups(Input == Form::reals, Strips);
  const unsigned warpgroup = __shfl_sync(whole_warp, threadIdx.x / warpgroup_threads, 0);
  const unsigned warp_start = threadIdx.x % warpgroup_threads / warp_size * warp_rows;
  const unsigned shares = tiling.row_shares;
  const ProductShape shape = shape_for<Epilogue>(delivery);
  std::conditional_t<has_ring(Input), WeightRing, NoRing> ring(shape, notes.ring, shared);
  typename Epilogue::Tally tally{};
  for (auto number = static_cast<int>(blockIdx.x); number < tiling.jobs(); number += static_cast<int>(gridDim.x)) {
    const Job job(tiling, number);
    const unsigned own_passes = (passes.count + shares - 1 - job.share) / shares;
    __syncthreads();
    if constexpr (has_ring(Input)) {
      const unsigned rounds = by_events || !tiling.streams() ? 0 : (own_passes + warpgroups - 1) / warpgroups;
      ring.start(panels_of(delivery, job), rounds * passes.steps);
    }
    const int count =
        Epilogue::segments > 0 ? shape.segments : min(shape.segments, tiling.segments - job.first_segment);
    const Slice slice = stage_slice<Input, Strips>(delivery, shape, count, bias, job, by_events, notes, shared);
    for (unsigned own = warpgroup; own < own_passes; own += warpgroups) {
      if constexpr (has_ring(Input))
        ring.share_among(min(own_passes - (own - warpgroup), warpgroups) * (warpgroup_threads / warp_size));
      unsigned sample = own * shares + job.share;
      const unsigned first_row = passes.row_tiles.take(sample) * warpgroup_rows + warp_start;
      const LaneCoords coords(order, first_row, job.group, job.first_column, static_cast<int>(tiling.gemm.rows.f),
                              job.slice);
      const int first = Epilogue::steps_are_rows ? 0 : static_cast<int>(sample) * passes.steps;
      const int end = Epilogue::steps_are_rows ? 1 : first + passes.steps;
      if (by_events) {
        sum_rows<Input, Strips, true>(delivery, job, slice, notes, ring, coords, first, end, epilogue, tally);
      } else {
        sum_rows<Input, Strips, false>(delivery, job, slice, notes, ring, coords, first, end, epilogue, tally);
      }
    }
  }
  admit_next_kernel();
  epilogue.report(tally);
}

}  // namespace gsyn::cuda
