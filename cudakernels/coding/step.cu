// CodingStep on the `native` route.

#include "compute/neurons/neurons.hpp"
#include "cudakernels/coding/tile.cuh"
#include "cudakernels/kernels.hpp"

namespace gsyn::cuda {
namespace {

using Count = unsigned long long;

template <class Neuron>
struct CodeNeurons {
  Neuron neuron;
  Settings<Neuron> settings;
  std::array<float*, Neuron::state_count> states;
};

// Turns the projected error in `values` into the activity. Without `Extras`, the code has no Settings and no channels.
template <bool Extras, int Blocks, class Neuron>
__device__ void update(const CodingOperands& io, const CodeNeurons<Neuron>& code, const CodingTile<Blocks>& tile,
                       int feature_block, LaneValues<Blocks>& values, typename CodingTile<Blocks>::Tally& tally) {
  constexpr int state_count = Neuron::state_count;
  // As many states as the registers hold are loaded at once.
  constexpr int together = std::min(2 * Blocks, 8 / state_count);
  const int row_length = io.tiling.x.cells * io.tiling.features;
  const Index first_neuron = Index{tile.sample()} * io.tiling.y.cells * row_length;
  float* arrays[state_count];
#pragma unroll
  for (int s = 0; s < state_count; ++s) arrays[s] = kept(code.states[s] + first_neuron);
#pragma unroll
  for (int first = 0; first < 2 * Blocks; first += together) {
    Lanes<4> states[together][state_count];
    int numbers[together];
#pragma unroll
    for (int i = 0; i < together; ++i) {
      const auto at = tile.neurons_at(feature_block, lane_row((first + i) / 2, i % 2));
      numbers[i] = at.exist ? at.y * row_length + at.in_row : -1;
#pragma unroll
      for (int s = 0; s < state_count; ++s) {
        if (at.exist) states[i][s] = Lanes<4>::load(arrays[s] + numbers[i]);
      }
    }
#pragma unroll
    for (int i = 0; i < together; ++i) {
      Lanes<4>& own = values[(first + i) / 2][i % 2];
      if (numbers[i] < 0) {
        own = Lanes<4>::all(0);
        continue;
      }
      const auto channel = [&](const Sheet<const float>& sheet) {
        return Extras && sheet ? Lanes<4>::load(sheet.of(tile.sample()) + numbers[i]) : Lanes<4>::all(0);
      };
      const Lanes<4> excitatory = channel(io.code_channels[0]);
      const Lanes<4> inhibitory = channel(io.code_channels[1]);
#pragma unroll
      for (int l = 0; l < 4; ++l) {
        Neuron neuron = code.neuron;
        if (Extras && code.settings.any) code.settings.apply(neuron, tile.sample(), numbers[i] + l);
        const float drive = Extras ? (own.lane[l] + excitatory.lane[l]) - inhibitory.lane[l] : own.lane[l];
        typename Neuron::State state;
#pragma unroll
        for (int s = 0; s < state_count; ++s) state[s] = states[i][s].lane[l];
        own.lane[l] = neuron.step({drive, 0}, state, {});
#pragma unroll
        for (int s = 0; s < state_count; ++s) states[i][s].lane[l] = state[s];
        if (own.lane[l] != 0) ++tally.active[CodingOperands::code];
        tally.watch(CodingOperands::code, state[0]);
      }
#pragma unroll
      for (int s = 0; s < state_count; ++s) states[i][s].store(arrays[s] + numbers[i]);
    }
  }
}

// Calls visit(a lane's four values, their place in the stored activity).
template <int Blocks, class Visit>
__device__ void for_each_stored(const CodingOperands& io, const CodingTile<Blocks>& tile, int feature_block,
                                LaneValues<Blocks>& values, const Visit& visit) {
  const Sheet<float>& sheet = io.activities[CodingOperands::code];
  float* const stored = sheet.of(tile.sample());
#pragma unroll
  for (int i = 0; i < 2 * Blocks; ++i) {
    const auto at = tile.neurons_at(feature_block, lane_row(i / 2, i % 2));
    if (at.exist) visit(values[i / 2][i % 2], stored + (at.y * sheet.row_stride + at.in_row));
  }
}

// They are needed only after the first product, and may have to come from main memory.
template <int Blocks, class Neuron>
__device__ void prefetch_states(const CodingOperands& io, const CodeNeurons<Neuron>& code,
                                const CodingTile<Blocks>& tile) {
  constexpr int line_floats = 32;
  constexpr int cells = Blocks * block_side;
  const auto at = tile.neurons_at(0, static_cast<int>(threadIdx.x / 4 % cells));
  if (!at.exist || threadIdx.x >= 4 * cells) return;
  const Index first = (Index{tile.sample()} * io.tiling.y.cells + at.y) * io.tiling.x.cells * io.tiling.features +
                      at.in_row - lane_term();
  for (int feature = threadIdx.x % 4 * line_floats; feature < io.tiling.features; feature += 4 * line_floats) {
    for (const float* state : code.states) asm volatile("prefetch.global.L2 [%0];" : : "l"(state + first + feature));
  }
}

template <int Blocks, bool Extras, class Neuron>
__global__ void __launch_bounds__(CodingTile<Blocks>::threads, 512 / CodingTile<Blocks>::threads)
    step_kernel(const __grid_constant__ CodingOperands io, const __grid_constant__ CodeNeurons<Neuron> code) {
  extern __shared__ __align__(16) float shared[];
  __shared__ unsigned active[CodingOperands::member_count];
  const CodingTile<Blocks> tile(io, shared);
  typename CodingTile<Blocks>::Tally tally;
  if (threadIdx.x < CodingOperands::member_count) active[threadIdx.x] = 0;
  await_earlier_kernels();
  const Index step = io.clock->step;
  const bool live = tile.sample() < io.clock->live_batch;
  prefetch_states(io, code, tile);
  const bool starts = io.restart_period > 0 ? step % io.restart_period == 0 : step == 0 && io.starts_silent;
  tile.find_error(step & 1, starts, tally);
  const bool stores_activity = io.activity_period > 0 && step % io.activity_period + 2 >= io.activity_period;
  __syncthreads();
  tile.split_windows();
  __syncthreads();
  tile.set_code([&](int block, LaneValues<Blocks>& values) {
    tile.project(block, values);
    update<Extras>(io, code, tile, block, values, tally);
    if (stores_activity)
      for_each_stored(io, tile, block, values, [](const Lanes<4>& own, float* place) { own.store(place); });
  });
#pragma unroll
  for (int member = 0; member < CodingOperands::member_count; ++member) {
    const unsigned count = __reduce_add_sync(whole_warp, tally.active[member]);
    if (lane_index() == 0 && count > 0) atomicAdd(&active[member], count);
    if (isnan(tally.witnesses[member]))
      atomicCAS(reinterpret_cast<Count*>(&io.monitors[member]->first_nan_step), 0, step + 1);
  }
  __syncthreads();
  if (live && threadIdx.x < CodingOperands::member_count && active[threadIdx.x] > 0)
    atomicAdd(reinterpret_cast<Count*>(&io.monitors[threadIdx.x]->active), active[threadIdx.x]);
  tile.reconstruct();
  __syncthreads();
  tile.overlay_patches(tile.piece(~step & 1));
}

// Leaves the pieces that the stored activity gives with the present weights, for a step of either parity.
template <int Blocks>
__global__ void __launch_bounds__(CodingTile<Blocks>::threads, 512 / CodingTile<Blocks>::threads)
    resume_kernel(const __grid_constant__ CodingOperands io) {
  extern __shared__ __align__(16) float shared[];
  const CodingTile<Blocks> tile(io, shared);
  await_earlier_kernels();
  tile.set_code([&](int block, LaneValues<Blocks>& values) {
#pragma unroll
    for (int i = 0; i < 2 * Blocks; ++i) values[i / 2][i % 2] = Lanes<4>::all(0);
    for_each_stored(io, tile, block, values, [](Lanes<4>& own, const float* place) { own = Lanes<4>::load(place); });
  });
  __syncthreads();
  tile.reconstruct();
  __syncthreads();
  tile.overlay_patches(tile.piece(0));
  tile.overlay_patches(tile.piece(1));
}

// A warp splits the block of the weights at `y` along the columns and `x` along the terms.
struct SplitWeights {
  const float* weights;
  int columns;
  int column_stride;
  int terms;
  int term_stride;
  SplitFactor out;

  Dims extent() const { return {1, 1, ceil_div(columns, block_side), ceil_div(terms, block_side), warp_size}; }

  __device__ void operator()(const Dims& at) const {
    LaneValues<1> values;
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      const Index column = at.y * block_side + lane_column(i / 4);
      const Index term = at.x * block_side + lane_term() + i % 4;
      values[0][i / 4].lane[i % 4] =
          column < columns && term < terms ? weights[column * column_stride + term * term_stride] : 0;
    }
    const Index block = at.y * ceil_div(terms, block_side) + at.x;
    const float scale = split<Side::right>(values, out.blocks + block);
    if (at.f == 0) out.scales[block] = scale;
  }
};

Index weight_blocks(const CodingTiling& tiling) {
  return Index{tiling.tap_blocks} * tiling.feature_blocks + spare_blocks;
}

// The packed memory has the blocks of both factors, their scales, and the pieces.
CodingOperands operands_of(const CodingTiling& tiling, const CodingStep& op, const Binding& io) {
  const Index blocks = weight_blocks(tiling);
  auto* split_blocks = reinterpret_cast<SplitBlock*>(io.packed);
  auto* scales = reinterpret_cast<float*>(split_blocks + 2 * blocks);
  const auto monitor = [&io](std::size_t i) {
    return io.outputs[i].buffer == nullptr ? nullptr : io.output<Monitor>(i).data();
  };
  return {
      tiling,
      Divisor(tiling.x.tiles),
      Divisor(tiling.y.tiles),
      Divisor(tiling.x.footprint),
      Divisor(tiling.x.kernel),
      Divisor(tiling.x.stride),
      Divisor(tiling.y.stride),
      std::countr_zero(static_cast<unsigned>(tiling.x.tile)),
      op.gain,
      op.restart_period,
      io.may_be_saved ? 1 : op.activity_period,
      op.starts_silent,
      io.clock,
      {split_blocks, scales},
      {split_blocks + blocks, scales + blocks},
      scales + 2 * blocks,
      {io.input(CodingStep::error_excitatory), io.input(CodingStep::error_inhibitory)},
      {io.input(CodingStep::excitatory), io.input(CodingStep::inhibitory)},
      {io.output(CodingStep::activity), io.output(CodingStep::error), io.output(CodingStep::reconstruction)},
      {monitor(CodingStep::monitor), monitor(CodingStep::error_monitor), monitor(CodingStep::reconstruction_monitor)}};
}

template <int Blocks, class Neuron>
Kernel plan(const Card& card, const CodingTiling& tiling, const CodingStep& op, const Neuron& neuron) {
  const Grid grid{grid_blocks(tiling.tiles()), CodingTile<Blocks>::threads,
                  static_cast<std::size_t>(tiling.shared_bytes())};
  // The limit belongs to the function, so it must suit every model that uses it.
  const int most_shared = card.shared_bytes - CodingTiling::static_shared_bytes;
  const std::array steps{step_kernel<Blocks, false, Neuron>, step_kernel<Blocks, true, Neuron>};
  for (const auto step : steps)
    GSYN_CHECK(cudaFuncSetAttribute(step, cudaFuncAttributeMaxDynamicSharedMemorySize, most_shared));
  GSYN_CHECK(cudaFuncSetAttribute(resume_kernel<Blocks>, cudaFuncAttributeMaxDynamicSharedMemorySize, most_shared));
  Kernel kernel;
  kernel.packed_bytes = 2 * weight_blocks(tiling) * Index{sizeof(SplitBlock) + sizeof(float)} +
                        float_bytes(2 * tiling.tiles() * tiling.footprint);
  kernel.pack = [=](const Binding& io) {
    const CodingOperands operands = operands_of(tiling, op, io);
    const float* weights = io.input(CodingStep::weights).data();
    const int taps = tiling.taps;
    for (const SplitWeights& factor : {SplitWeights{weights, tiling.features, taps, taps, 1, operands.forward},
                                       SplitWeights{weights, taps, 1, tiling.features, taps, operands.backward}})
      for_each(card.stream, factor.extent(), factor);
    launch(card.stream, grid, resume_kernel<Blocks>, operands);
  };
  kernel.launch = [=](const Binding& io) {
    CodeNeurons<Neuron> code{neuron, {io, CodingStep::first_setting}, {}};
    for (std::size_t s = 0; s < code.states.size(); ++s) code.states[s] = io.output(CodingStep::first_state + s).data();
    const bool has_channels =
        io.inputs[CodingStep::excitatory].buffer != nullptr || io.inputs[CodingStep::inhibitory].buffer != nullptr;
    launch(card.stream, grid, steps[code.settings.any || has_channels], operands_of(tiling, op, io), code);
  };
  return kernel;
}

}  // namespace

void add_coding_kernels(KernelTable& table, const Card& card) {
  table.add<CodingStep>(native_route,
                        [card](const CodingStep& op, const Signature& signature) -> std::optional<Kernel> {
                          const std::optional<CodingTiling> tiling = CodingTiling::choose(card, op, signature);
                          if (!tiling) return std::nullopt;
                          return plan_for_neuron(SparseCodingNeurons{}, op.update, [&](const auto& neuron) {
                            if (tiling->cells() == 4 * block_side) return plan<4>(card, *tiling, op, neuron);
                            return tiling->cells() == 2 * block_side ? plan<2>(card, *tiling, op, neuron)
                                                                     : plan<1>(card, *tiling, op, neuron);
                          });
                        });
}

}  // namespace gsyn::cuda
