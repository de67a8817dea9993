// WeightGradient on the tensor cores. The terms are the product's rows. One warpgroup splits their gradients into
// panels and gathers their bits or counts, and the others spread those over their registers and multiply.

#include "compute/ops/product_gradients.hpp"
#include "cudakernels/half_parts.cuh"
#include "cudakernels/kernels.hpp"
#include "cudakernels/launch.cuh"
#include "cudakernels/spike_gradient/ring.cuh"
#include "cudakernels/tiles/rows.cuh"
#include "cudakernels/tiles/tensor_core.cuh"
#include "cudakernels/training/gradient_rows.cuh"
#include "cudakernels/window_sites.cuh"

namespace gsyn::cuda {
namespace {

constexpr int multipliers = 3;  // warpgroups
constexpr int all_threads = (multipliers + 1) * warpgroup_threads;
constexpr int group_warps = warpgroup_threads / warp_size;
// A multiplier takes two segments at a time.
constexpr int turns = 2;
constexpr int tile_segments = 2 * multipliers * turns;
constexpr int tile_columns = 64;
constexpr int stage_panels = 4;
constexpr int stage_rows = 16 * stage_panels;
constexpr int slots = 4;
// A lane has two neighbouring spikes. They become the float16 numbers 2^-7 and 2, which have this bit and the next.
constexpr int spike_bit = 13;

// A count is the mantissa of a subnormal float16.
constexpr float count_factor = 0x1p24F;

// `Width` is the bits of an input.
template <int Width>
struct alignas(128) Slot {
  std::byte panels[2][stage_panels][panel_bytes];  // the low part, and the high one
  /// For each 16 bits of a segment, those of two neighbouring rows in each word.
  std::uint32_t bits[2 * Width * tile_segments][quad_size][2 * stage_panels];
  float factors[group_warps];  // each for 16 columns
};

struct Gradient {
  ImplicitGemm gemm;
  GradientRows starts;
  int rows;  // of all steps
  int slice_rows;
  int columns;
  int column_tiles;
  int segments;
  const std::uint32_t* bits;
  const float* values;
  float* out;  // with several slices, their sums
  BlendIn<float> blend;
};

template <int Width>
struct Job {
  int first_segment;
  int first_column;
  int first_row;
  int end_row;
  int stages;
  Slot<Width>* memory;
  Ring<slots>& ring;
};

// A warp has 16 columns, and a lane four of those in eight rows.
template <int Parts, int Width>
class Filler {
 public:
  __device__ Filler(const Gradient& g, const Job<Width>& job) : g_(g), job_(job) {
#pragma unroll
    for (int i = 0; i < own_segments; ++i) offsets_[i] = g.gemm.segment(job.first_segment + segment(i)).offset;
  }

  __device__ void run() {
    Values even;
    Values odd;
    load(0, even);
#pragma unroll 1
    for (int stage = 0; stage < job_.stages; stage += 2) {
      fill(stage, even, odd);
      if (stage + 1 < job_.stages) fill(stage + 1, odd, even);
    }
  }

 private:
  static constexpr int own_segments = tile_segments / group_warps;
  using Values = Lanes<4>[8];

  __device__ static int warp() { return static_cast<int>(threadIdx.x / warp_size % group_warps); }
  __device__ static int segment(int i) { return i * group_warps + warp(); }

  __device__ void load(int stage, Values& values) const {
    const int row = job_.first_row + stage * stage_rows + lane_index() / quad_size * 8;
    const int column = job_.first_column + warp() * 16 + quad_lane() * 4;
    const int count = column < g_.columns ? job_.end_row - row : 0;
    const float* first = g_.values + Index{row} * g_.columns + column;
#pragma unroll
    for (int i = 0; i < 8; ++i) values[i] = i < count ? Lanes<4>::load(first + i * g_.columns) : Lanes<4>{};
  }

  // One stage in flight would not cover the way from memory.
  __device__ void prefetch(int stage) const {
    const int row = job_.first_row + stage * stage_rows + static_cast<int>(threadIdx.x % warpgroup_threads / 2);
    const int column = job_.first_column + static_cast<int>(threadIdx.x % 2) * tile_columns / 2;
    if (row < job_.end_row && column < g_.columns)
      asm volatile("prefetch.global.L2 [%0];" : : "l"(g_.values + Index{row} * g_.columns + column));
  }

  __device__ void fill(int stage, const Values& values, Values& next) const {
    // A lane has the bits of two rows. Those past the last meet gradients of 0.
    Packed<std::uint32_t, Width == 1 ? 2 : Width> words[2][own_segments];
    int shifts[2];
#pragma unroll
    for (int e = 0; e < 2; ++e) {
      const Index first =
          g_.starts.start(min(job_.first_row + stage * stage_rows + 2 * lane_index() + e, job_.end_row - 1));
      shifts[e] = static_cast<int>(first & 31);
#pragma unroll
      for (int i = 0; i < own_segments; ++i) {
        const int place = shifts[e] + offsets_[i];
        const std::uint32_t* word = g_.bits + ((first >> 5) + (place >> 5)) * Width;
        if constexpr (Width == 1) {
          words[e][i] = {__ldg(word), place % 32 != 0 ? __ldg(word + 1) : 0};
        } else {
          words[e][i] = Packed<std::uint32_t, Width>::load(word);
        }
      }
    }
    load(stage + 1, next);
    prefetch(stage + 4);
    Slot<Width>& slot = job_.memory[stage % slots];
    job_.ring.await_free(stage);
    split(values, slot);
#pragma unroll
    for (int k = 0; k < own_segments * Width; ++k) {
      const int i = k / Width;
      const auto word = [&](int e) {
        const std::uint32_t* own = words[e][i].element;
        return Width == 1 ? __funnelshift_r(own[0], own[1], shifts[e] + offsets_[i]) : own[k % Width];
      };
      const int piece = 2 * (Width * segment(i) + k % Width);
      slot.bits[piece][quad_lane()][lane_index() / quad_size] = __byte_perm(word(0), word(1), 0x5410);
      slot.bits[piece + 1][quad_lane()][lane_index() / quad_size] = __byte_perm(word(0), word(1), 0x7632);
    }
    job_.ring.hand_over_stores(stage);
  }

  __device__ static void split(const Values& values, Slot<Width>& slot) {
    float largest = 0;
#pragma unroll
    for (int k = 0; k < 32; ++k) largest = fmaxf(largest, fabsf(values[k / 4].lane[k % 4]));
    const HalfScale scale(__uint_as_float(__reduce_max_sync(whole_warp, __float_as_uint(largest))));
    if (lane_index() == 0) slot.factors[warp()] = scale.inverse();
    const int eight = lane_index() / quad_size;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      Packed<std::uint32_t, 4> parts[2];
#pragma unroll
      for (int k = 0; k < 4; ++k) {
        const HalfParts two =
            HalfParts::of(values[2 * k].lane[i] * scale.factor(), values[2 * k + 1].lane[i] * scale.factor());
        parts[0].element[k] = two.low;
        parts[1].element[k] = two.high;
      }
      const int place = (warp() * 2 + i / 2) * 256 + eight % 2 * 128 + (i % 2 * 4 + quad_lane()) * 16;
#pragma unroll
      for (int part = 2 - Parts; part < 2; ++part)
        parts[part].store(reinterpret_cast<std::uint32_t*>(&slot.panels[part][eight / 2][place]));
    }
  }

  const Gradient& g_;
  const Job<Width>& job_;
  int offsets_[own_segments];
};

template <int Parts, int Width>
__device__ void multiply(const Gradient& g, const Job<Width>& job) {
  const auto warp = static_cast<int>(__shfl_sync(whole_warp, threadIdx.x / warp_size, 0));
  const auto half_segment = [warp](int turn) { return turn * multipliers * group_warps + warp; };
  const int bit = lane_index() / quad_size * 2;
  Accumulators totals[turns] = {};
#pragma unroll 1
  for (int stage = 0; stage < job.stages; ++stage) {
    const Slot<Width>& slot = job.memory[stage % slots];
    job.ring.await_full(stage);
    // In the filler, this would wait for the loads of its next stage.
    publish_panels();
    __syncwarp();
#pragma unroll
    for (int turn = 0; turn < turns; ++turn) {
      if (job.first_segment + half_segment(turn) / group_warps * 2 >= g.segments) break;
      const auto words = Packed<std::uint32_t, 2 * stage_panels>::load(
          slot.bits[Width * half_segment(turn) + bit * Width / 16][quad_lane()]);
      RowWords spikes[stage_panels];
#pragma unroll
      for (int k = 0; k < 4 * stage_panels; ++k) {
        const std::uint32_t word = words.element[k / 2];
        spikes[k / 4][k % 4] = Width == 1
                                   ? __funnelshift_l(word, word, spike_bit - bit) & 0x10001U << (spike_bit + k % 2)
                                   : word >> (bit % 4 + k % 2) * Width & 0x000F000FU;
      }
      // The tensor cores round towards zero, so each stage starts from 0 with its smallest part.
      Accumulators sums;
      const Panels panels(shared_address(slot.panels));
      if constexpr (Parts > 1) start_products<Operand::half, stage_panels>(sums, spikes, panels, false);
      start_products<Operand::half, stage_panels>(sums, spikes, panels + stage_panels, Parts > 1);
      await_products(sums);
      const auto factors = Lanes<4>::load(slot.factors);
#pragma unroll
      for (int i = 0; i < accumulator_count; ++i) totals[turn][i] = fmaf(sums[i], factors.lane[i / 8], totals[turn][i]);
    }
    __syncwarp();
    if (lane_index() == 0) job.ring.release(stage);
  }

  const Index depth = g.gemm.depth();
#pragma unroll
  for (int turn = 0; turn < turns; ++turn) {
    const int segment = job.first_segment + half_segment(turn) / 2;
    const int first_bit = half_segment(turn) % 2 * 16 + bit;
    const std::uint32_t mask = g.gemm.segment(segment).mask >> first_bit;
    float* first = g.out + Index{blockIdx.y} * g.columns * depth + g.gemm.segment_start(segment) + first_bit;
#pragma unroll
    for (int i = 0; i < accumulator_count; ++i) {
      const int place = i / 4 % 2 * 8 + quad_lane() * 2 + i % 2;
      const int column = job.first_column + i / 8 * 16 + place % 4 * 4 + place / 4;
      const int r = i / 2 % 2;
      if (column < g.columns && (mask >> r & 1U) != 0)
        g.blend.store(first[column * depth + r], totals[turn][i] * (Width > 1 ? count_factor : (r == 0 ? 128 : 0.5F)));
    }
  }
}

template <int Parts, int Width>
__global__ void __launch_bounds__(all_threads, 1) gradient_kernel(const __grid_constant__ Gradient g) {
  extern __shared__ __align__(128) std::byte memory[];
  __shared__ Ring<slots> ring;
  if (threadIdx.x == 0) ring.open(warpgroup_threads, multipliers * group_warps);
  const int first = static_cast<int>(blockIdx.y) * g.slice_rows;
  const int end = min(first + g.slice_rows, g.rows);
  const Job<Width> job{static_cast<int>(blockIdx.x) / g.column_tiles * tile_segments,
                       static_cast<int>(blockIdx.x) % g.column_tiles * tile_columns,
                       first,
                       end,
                       (end - first + stage_rows - 1) / stage_rows,
                       reinterpret_cast<Slot<Width>*>(memory),
                       ring};
  await_earlier_kernels(false);
  __syncthreads();
  if (__shfl_sync(whole_warp, threadIdx.x / warpgroup_threads, 0) == multipliers)
    return Filler<Parts, Width>(g, job).run();
  multiply<Parts, Width>(g, job);
}

// The cut of the stages that keeps the multiprocessors evenly busy. Costs are in the time of a stage.
Index choose_slices(Index stages, Index tiles, const Card& card) {
  constexpr Index slice_cost = 6;
  // Longer float32 sums would lose accuracy.
  constexpr Index most_stages = 1024;
  const auto cost = [&](Index slices) {
    return ceil_div(tiles * slices, card.multiprocessors) * (ceil_div(stages, slices) + slice_cost);
  };
  const Index fewest = ceil_div(stages, most_stages);
  Index best = fewest;
  for (Index slices = fewest; slices < fewest + card.multiprocessors; ++slices)
    best = cost(slices) < cost(best) ? slices : best;
  return best;
}

std::optional<Kernel> plan(const Card& card, const WeightGradient& op, const Signature& signature) {
  const std::optional<ImplicitGemm> gemm = op.gemm(signature);
  const bool of_bits = signature.storage == Storage::bits;
  const std::size_t shared_bytes = slots * (of_bits ? sizeof(Slot<1>) : sizeof(Slot<4>));
  if (!gemm || !is_packed(signature.storage) || !GradientRows::suit(*gemm, signature) ||
      static_cast<int>(shared_bytes) > card.shared_bytes - 1024)
    return std::nullopt;
  const Index columns = gemm->rows.f;
  const Index column_tiles = ceil_div(columns, tile_columns);
  const Index tiles = column_tiles * ceil_div(gemm->segment_count(), tile_segments);
  const Index stages = ceil_div(signature.steps * gemm->row_count(), stage_rows);
  const Index slice_rows = ceil_div(stages, choose_slices(stages, tiles, card)) * stage_rows;
  const Index most_slices = ceil_div(stages * stage_rows, slice_rows);
  const Index count = columns * gemm->depth();
  const auto multiply = signature.precision == Precision::float32
                            ? (of_bits ? gradient_kernel<2, 1> : gradient_kernel<2, 4>)
                            : (of_bits ? gradient_kernel<1, 1> : gradient_kernel<1, 4>);
  Kernel kernel{.launch = {}, .takes_blocks = true};
  kernel.reserve_scratch(most_slices > 1 ? float_bytes(most_slices * count) : 0);
  kernel.pack = [=](const Binding& /*io*/) {
    GSYN_CHECK(
        cudaFuncSetAttribute(multiply, cudaFuncAttributeMaxDynamicSharedMemorySize, static_cast<int>(shared_bytes)));
  };
  kernel.launch = [=, blend = signature.blend](const Binding& io) {
    const Index rows = io.steps * gemm->row_count();
    const Index slices = ceil_div(rows, slice_rows);
    const Gradient work{*gemm,
                        {*gemm, io.inputs[0].layout},
                        whole(rows),
                        whole(slice_rows),
                        whole(columns),
                        whole(column_tiles),
                        whole(gemm->segment_count()),
                        io.input<std::uint32_t>(0).buffer,
                        io.input(1).data(),
                        slices > 1 ? io.scratch_at(0) : io.output(0).data(),
                        slices > 1 ? Blend::overwrite() : blend};
    launch(card.stream, {{grid_blocks(tiles), static_cast<unsigned>(slices)}, all_threads, shared_bytes}, multiply,
           work);
    if (slices > 1) add_slices(card.stream, work.out, count, slices, io.output(0).data(), blend);
  };
  return kernel;
}

}  // namespace

void add_weight_gradient_kernels(KernelTable& table, const Card& card) {
  table.add<WeightGradient>(native_route, std::bind_front(plan, card), true);
}

}  // namespace gsyn::cuda
