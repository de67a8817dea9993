// Brings weights and activity into the forms that the tile kernel reads.

#include <cuda_fp16.h>

#include "compute/ops/gemm_source.hpp"
#include "cudakernels/launch.cuh"
#include "cudakernels/tiles/column_scale.cuh"

namespace gsyn::cuda {
namespace {

// A thread block has one column.
__device__ void scale_column(const Tiling& tiling, const float* weights, const PackedWeights& packed) {
  const Index group = blockIdx.x / tiling.pitch();
  const Index column = blockIdx.x % tiling.pitch();
  const ColumnScale scale = ColumnScale::of(tiling.real ? 0 : tiling.gemm.depth(), tiling.strips == 1,
                                            [&](Index k) { return tiling.gemm.weight(weights, group, column, k); });
  if (threadIdx.x != 0) return;
  packed.unscale[blockIdx.x] = tiling.real ? 1 : scale.unscale;
  if (tiling.precision != Precision::float16 && scale.is_too_wide) atomicExch(packed.too_wide, 1);
}

struct PackingBody {
  Tiling tiling;
  const float* weights;
  PackedWeights packed;
  Divisor by_pitch{tiling.pitch()};
  Divisor by_run{tiling.gemm.segments_per_run()};

  // `column` counts through all groups, at the tiling's pitch. Quotients of 64 bits would take most of the time.
  __device__ float weight(Index column, Index segment, int input) const {
    if ((packed.segments[segment].mask >> input & 1U) == 0) return 0;
    auto group = static_cast<unsigned>(column);
    const int own = by_pitch.take(group);
    auto run = static_cast<unsigned>(segment);
    const int within = by_run.take(run);
    return tiling.gemm.weight(weights, group, own, run * tiling.gemm.run_length + within * Segment::longest + input);
  }
};

struct SegmentBody : PackingBody {
  __device__ void operator()(const Dims& at) const {
    packed.segments[at.f] = tiling.gemm.segment(at.f);
    if (at.f == 0) *packed.too_wide = 0;
  }
};

// One word of [tile, panel, block of columns, half, column and lane].
struct PanelBody : PackingBody {
  __device__ void operator()(const Dims& at) const {
    const auto panel = static_cast<int>(at.z);
    const auto block = static_cast<int>(at.y);
    const auto half = static_cast<int>(at.x);
    const auto lane = static_cast<int>(at.f % quad_size);
    const auto in_block = static_cast<int>(at.f / quad_size);
    const bool low = tiling.strips == 1 && block >= 4;
    const Index column = at.n * tiling.tile_columns() + (tiling.strips == 1 ? 0 : block / 4 * strip_columns) +
                         in_block / 2 * lane_columns + block % 4 * 2 + in_block % 2;
    const Index panels = Index{tiling.segments} * tiling.tensor_bytes() / panel_bytes;
    reinterpret_cast<std::uint32_t*>(packed.panels)[(((at.n * panels + panel) * 8 + block) * 2 + half) * 32 + at.f] =
        tiling.real ? tf32_word(column, panel, half, lane, low) : half_word(column, panel, half, lane, low);
  }

  // The inputs are in the order in which RealProduct takes them.
  __device__ std::uint32_t tf32_word(Index column, int panel, int half, int lane, bool low) const {
    const int per_segment = tiling.segment_width / 8;
    const int own = panel % per_segment;
    // Four of the shortest segments fill the first half of their panels.
    const float value = tiling.eights() == 1
                            ? weight(column, panel / 8 * quad_size + panel % quad_size, half * quad_size + lane)
                            : weight(column, panel / per_segment, own / 2 * 16 + lane * 4 + own % 2 * 2 + half);
    return to_tf32(low ? value - __uint_as_float(to_tf32(value)) : value);
  }

  // The inputs are in the order in which PackedProduct takes them.
  __device__ std::uint32_t half_word(Index column, int panel, int half, int lane, bool low) const {
    const int per_quad = tiling.segment_width / 4;
    const int own = panel % per_quad;
    const auto part = [&](int input) {
      const float scaled = weight(column, panel / per_quad * quad_size + lane, input) / packed.unscale[column] /
                           spike_value * (tiling.of_counts ? 1 : __int_as_float((127 - input % 4) << 23));
      const __half high = __float2half_rn(scaled);
      return std::uint32_t{
          __half_as_ushort(low ? __float2half_rn((scaled - __half2float(high)) * low_part_gain) : high)};
    };
    const int first = own / 2 * 8 + own % 2 * 2 + half;
    return part(first) | part(first + 4) << 16U;
  }
};

// One weight of [strip, 1, segment, input, column].
struct PlainBody : PackingBody {
  __device__ void operator()(const Dims& at) const {
    packed.plain[((at.n * tiling.segments + at.y) * tiling.segment_width + at.x) * strip_columns + at.f] =
        weight(at.n * strip_columns + at.f, at.y, static_cast<int>(at.x));
  }
};

// The scales are few and wait for memory, so the plain weights are packed beside them.
__global__ void __launch_bounds__(block_threads)
    scale_kernel(const __grid_constant__ PlainBody body, unsigned columns, const __grid_constant__ Positions plain) {
  const Index i = (Index{blockIdx.x} - columns) * block_threads + threadIdx.x;
  await_earlier_kernels();
  if (blockIdx.x < columns) return scale_column(body.tiling, body.weights, body.packed);
  if (i < plain.count()) body(plain[i]);
}

// Each warp takes one unit of a frame.
__global__ void __launch_bounds__(block_threads) mark_kernel(const __grid_constant__ Marking marking) {
  constexpr int words = GemmSource::frame_unit / warp_size;
  const Index first = (Index{blockIdx.x} * block_threads + threadIdx.x) / warp_size * GemmSource::frame_unit;
  if (first >= marking.frame) return;
  const Index target = blockIdx.y * marking.frame + first;
  float values[words];
  if (marking.padded) {
#pragma unroll
    for (int i = 0; i < words; ++i)
      values[i] = marking.value_at(marking.find_padded(blockIdx.y, first + i * warp_size + lane_index()).first);
  } else {
#pragma unroll
    for (int i = 0; i < words; ++i) values[i] = marking.plain_at(blockIdx.y, first + i * warp_size + lane_index());
  }
  std::uint32_t own = 0;
#pragma unroll
  for (int i = 0; i < words; ++i) {
    const std::uint32_t word = __ballot_sync(whole_warp, values[i] != 0);
    if (lane_index() == i) own = word;
    if (marking.values != nullptr) marking.values[target + i * warp_size + lane_index()] = values[i];
  }
  if (lane_index() < words) marking.bits[target / warp_size + lane_index()] = own;
}

__global__ void __launch_bounds__(block_threads) pad_bits_kernel(const __grid_constant__ Marking marking) {
  const Index first = (Index{blockIdx.x} * block_threads + threadIdx.x) * Segment::longest;
  if (first >= marking.frame) return;
  marking.bits[(blockIdx.y * marking.frame + first) / Segment::longest] = marking.padded_word(blockIdx.y, first);
}

}  // namespace

// A rule may change the weights on every step, so each launch overlaps the one before it, which a memset would not.
void pack_weights(cudaStream_t stream, const Tiling& tiling, const float* weights, const PackedWeights& packed) {
  const PackingBody body{tiling, weights, packed};
  for_each(stream, Layout::flat(tiling.segments + scanned_segments).extent, SegmentBody{body});
  const unsigned columns = packed.panels == nullptr ? 0 : grid_blocks(tiling.columns());
  const Index strips = packed.plain == nullptr ? 0 : tiling.columns() / strip_columns;
  const Positions plain({strips, 1, tiling.segments, tiling.segment_width, strip_columns});
  launch(stream, {grid_blocks(columns + ceil_div(plain.count(), block_threads))}, scale_kernel, PlainBody{body},
         columns, plain);
  if (packed.panels == nullptr) return;
  const Index panels = Index{tiling.segments} * tiling.tensor_bytes() / panel_bytes;
  for_each(stream, Dims{tiling.tiles(), panels, 8, 2, 32}, PanelBody{body});
}

GemmInput prepare_input(cudaStream_t stream, const Tiling& tiling, const GemmSource& source, const Binding& io) {
  const std::optional<Marking> marking = source.marking(io);
  const bool reads_in_place = tiling.real && tiling.method == Method::dense && !tiling.gemm.padded;
  if (marking && !reads_in_place) {
    const bool of_bits = marking->storage == Storage::bits;
    const Index threads = marking->frame / (of_bits ? Segment::longest : GemmSource::frame_unit / warp_size);
    const dim3 grid(grid_blocks(ceil_div(threads, block_threads)), static_cast<unsigned>(io.steps));
    (of_bits ? pad_bits_kernel : mark_kernel)<<<grid, block_threads, 0, stream>>>(*marking);
    GSYN_CHECK(cudaGetLastError());
  }
  return source.input(io);
}

}  // namespace gsyn::cuda
