// WeightGradient for a first layer, which has few inputs for each neuron, and often real ones. A warp reads both
// factors straight into its registers as TF32 parts. The warps of a thread block share their rows through the cache.

#include "cudakernels/kernels.hpp"
#include "cudakernels/mma.cuh"
#include "cudakernels/training/gradient_rows.cuh"

namespace gsyn::cuda {
namespace {

constexpr int warp_columns = 64;
constexpr int input_tiles = 3;  // of 8
constexpr int warp_inputs = 8 * input_tiles;
constexpr int most_warps = 8;

struct ThinGradient {
  ImplicitGemm gemm;
  GradientRows starts;
  int rows;
  int slice_rows;
  int columns;
  int depth;
  int input_groups;
  int jobs;  // for the warps of a slice
  int slices;
  const void* activity;
  const float* values;
  float* sums;
};

using Sums = float[warp_columns / 16][input_tiles][4];
constexpr int sum_count = sizeof(Sums) / sizeof(float);

template <bool OfBits>
__device__ float read(const void* activity, Index place) {
  if constexpr (OfBits)
    return static_cast<float>(__ldg(static_cast<const std::uint32_t*>(activity) + (place >> 5)) >> (place & 31) & 1U);
  return __ldg(static_cast<const float*>(activity) + place);
}

__device__ void prefetch(const float* address) { asm volatile("prefetch.global.L2 [%0];" : : "l"(address)); }

// A lane has two of the eight rows: eight columns of each, and one input of each tile.
template <bool OfBits, bool HasLowParts>
__device__ void multiply(const Lanes<4> (&given)[2][2], const float (&inputs)[2][input_tiles], Sums& sums) {
  Tf32Parts right[2][input_tiles];
#pragma unroll
  for (int i = 0; i < 2 * input_tiles; ++i) right[i % 2][i / 2] = Tf32Parts::of(inputs[i % 2][i / 2]);
#pragma unroll
  for (int m = 0; m < warp_columns / 16; ++m) {
    std::uint32_t high[4];
    std::uint32_t low[4];
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const Tf32Parts parts = Tf32Parts::of(given[i / 2][m / 2].lane[m % 2 * 2 + i % 2]);
      high[i] = parts.high;
      low[i] = parts.low;
    }
    for_each_part_product([&](bool is_left_low, bool is_right_low) {
      if ((!HasLowParts && (is_left_low || is_right_low)) || (OfBits && is_right_low)) return;
#pragma unroll
      for (int n = 0; n < input_tiles; ++n)
        mma<Operand::tf32>(sums[m][n], is_left_low ? low : high, is_right_low ? right[0][n].low : right[0][n].high,
                           is_right_low ? right[1][n].low : right[1][n].high);
    });
  }
}

template <bool OfBits, bool HasLowParts>
__global__ void __launch_bounds__(most_warps* warp_size, 2)
    thin_gradient_kernel(const __grid_constant__ ThinGradient g) {
  const auto warp = static_cast<int>((blockIdx.x * blockDim.x + threadIdx.x) / warp_size);
  const int slice = warp / g.jobs;
  if (slice >= g.slices) return;
  const int first_input = warp % g.jobs % g.input_groups * warp_inputs;
  const int first_column = warp % g.jobs / g.input_groups * warp_columns;
  const int column = first_column + lane_index() / 4 * 4;
  const int own_row = lane_index() % 4;
  int offsets[input_tiles];
#pragma unroll
  for (int n = 0; n < input_tiles; ++n) {
    const Dims tap = unravel(min(first_input + 8 * n + lane_index() / 4, g.depth - 1), g.gemm.taps);
    const Dims& stride = g.gemm.tap_stride;
    offsets[n] = static_cast<int>(tap.z * stride.z + tap.y * stride.y + tap.x * stride.x + tap.f);
  }

  await_earlier_kernels(false);
  // The tensor cores round towards zero, so their sums are soon added to these.
  __shared__ float totals[sum_count][most_warps * warp_size];
  for (auto& each : totals) each[threadIdx.x] = 0;
  Sums sums = {};
  const int end = min((slice + 1) * g.slice_rows, g.rows);
  Index next = g.starts.start(min(slice * g.slice_rows + lane_index(), end - 1));
#pragma unroll 1
  for (int first = slice * g.slice_rows; first < end; first += warp_size) {
    const Index start = next;
    const int next_row = min(first + warp_size + lane_index(), end - 1);
    next = g.starts.start(next_row);
    // The sums leave too few registers to wait for memory in.
#pragma unroll
    for (int half = 0; half < 2; ++half)
      prefetch(g.values + Index{next_row} * g.columns + min(first_column + 32 * half, g.columns - 1));
#pragma unroll
    for (int n = 0; !OfBits && n < input_tiles; ++n)
      prefetch(static_cast<const float*>(g.activity) + next + offsets[n]);
#pragma unroll 2
    for (int row = 0; row < warp_size; row += 8) {
      Lanes<4> given[2][2];
      float inputs[2][input_tiles];
#pragma unroll
      for (int r = 0; r < 2; ++r) {
        const Index place = __shfl_sync(whole_warp, start, row + 4 * r + own_row);
#pragma unroll
        for (int half = 0; half < 2; ++half) {
          const int own = min(first + row + 4 * r + own_row, end - 1);
          given[r][half] = Lanes<4>::load(g.values + Index{own} * g.columns + min(column + 32 * half, g.columns - 4));
        }
#pragma unroll
        for (int n = 0; n < input_tiles; ++n) {
          // A row past the end is read as the last one, so that no load waits for a branch.
          const float input = read<OfBits>(g.activity, place + offsets[n]);
          inputs[r][n] = first + row + 4 * r + own_row < end ? input : 0;
        }
      }
      multiply<OfBits, HasLowParts>(given, inputs, sums);
    }
    if (first % (2 * warp_size) == 0 && first + warp_size < end) continue;
#pragma unroll
    for (int i = 0; i < sum_count; ++i) {
      float& sum = sums[i / 4 / input_tiles][i / 4 % input_tiles][i % 4];
      totals[i][threadIdx.x] += sum;
      sum = 0;
    }
  }

#pragma unroll 4
  for (int i = 0; i < sum_count; ++i) {
    const int m = i / 4 / input_tiles;
    const int n = i / 4 % input_tiles;
    const int own_column = column + m / 2 * 32 + m % 2 * 2 + i % 4 / 2;
    const int input = first_input + 8 * n + 2 * own_row + i % 2;
    if (own_column < g.columns && input < g.depth)
      g.sums[(Index{slice} * g.columns + own_column) * g.depth + input] = totals[i][threadIdx.x];
  }
}

std::optional<Kernel> plan(const Card& card, const WeightGradient& op, const Signature& signature) {
  // Deeper products are better off with tiles in shared memory, and bits fill the segments of those.
  constexpr Index most_real_inputs = 192;
  constexpr Index most_bits = 48;
  constexpr Index least_slice_rows = 256;
  constexpr Index most_slice_rows = 1 << 14;
  const std::optional<ImplicitGemm> gemm = op.gemm(signature);
  const bool of_bits = signature.storage == Storage::bits;
  if (!gemm || signature.storage == Storage::counts || gemm->depth() > (of_bits ? most_bits : most_real_inputs) ||
      !GradientRows::suit(*gemm, signature) || signature.inputs[0].stride.f != 1)
    return std::nullopt;
  const Index input_groups = ceil_div(gemm->depth(), warp_inputs);
  const Index jobs = input_groups * ceil_div(gemm->rows.f, warp_columns);
  const Index warps = jobs > most_warps ? most_warps : jobs * std::max<Index>(4 / jobs, 1);
  const Index most_rows = signature.steps * gemm->row_count();
  const Index wanted =
      std::max<Index>(card.multiprocessors * 2 * std::max<Index>(most_warps / warps, 1) * warps / jobs, 1);
  const Index slice_rows =
      round_up(std::clamp(ceil_div(most_rows, wanted), least_slice_rows, most_slice_rows), warp_size);
  const Index count = gemm->rows.f * gemm->depth();
  const bool has_low_parts = signature.precision == Precision::float32;
  const auto multiply = of_bits
                            ? (has_low_parts ? thin_gradient_kernel<true, true> : thin_gradient_kernel<true, false>)
                            : (has_low_parts ? thin_gradient_kernel<false, true> : thin_gradient_kernel<false, false>);
  Kernel kernel{.launch = {}, .takes_blocks = true};
  kernel.reserve_scratch(float_bytes(ceil_div(most_rows, slice_rows) * count));
  kernel.launch = [=, blend = signature.blend](const Binding& io) {
    const Index rows = io.steps * gemm->row_count();
    const Index slices = ceil_div(rows, slice_rows);
    const ThinGradient work{*gemm,
                            {*gemm, io.inputs[0].layout},
                            whole(rows),
                            whole(slice_rows),
                            whole(gemm->rows.f),
                            whole(gemm->depth()),
                            whole(input_groups),
                            whole(jobs),
                            whole(slices),
                            io.inputs[0].buffer,
                            io.input(1).data(),
                            io.scratch_at(0)};
    launch(card.stream, {grid_blocks(ceil_div(slices * jobs, warps)), static_cast<unsigned>(warps * warp_size)},
           multiply, work);
    add_slices(card.stream, work.sums, count, slices, io.output(0).data(), blend);
  };
  return kernel;
}

}  // namespace

void add_thin_weight_gradient_kernels(KernelTable& table, const Card& card) {
  table.add<WeightGradient>(native_route, std::bind_front(plan, card), true);
}

}  // namespace gsyn::cuda
