// CodingStep on the `native` route.

#include "compute/ops/coding_step.hpp"
#include "cudakernels/coding/step.cuh"
#include "cudakernels/jit/headers.hpp"
#include "cudakernels/jit/jit_kernel.hpp"
#include "cudakernels/kernels.hpp"
#include "cudakernels/launch.cuh"
#include "cudakernels/neurons/neuron_form.hpp"

namespace gsyn::cuda {
namespace {

// Leaves the pieces that the stored activity gives with the present weights, for a step of either parity.
template <int Blocks>
__global__ void __launch_bounds__(CodingTile<Blocks>::threads, 512 / CodingTile<Blocks>::threads)
    resume_kernel(const __grid_constant__ CodingGeometry geometry, const __grid_constant__ CodingOperands io) {
  extern __shared__ __align__(16) float shared[];
  const CodingTile<Blocks> tile(geometry, io, shared);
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

// The kernel never reads the batch, so each size shares its code.
std::string source_of(const CodingTiling& tiling) {
  std::string axes;
  for (const CodingAxis& a : {tiling.y, tiling.x}) {
    axes += '{';
    for (const int number : {a.cells, a.length, a.kernel, a.stride, a.padding, a.tile, a.tiles, a.pitch, a.footprint})
      axes += std::to_string(number) + ", ";
    axes += "}, ";
  }
  return "namespace gsyn::cuda {\nstruct Known {\n  static constexpr CodingTiling tiling{" + axes +
         std::to_string(tiling.features) + ", 1};\n};\n}\n";
}

template <int Blocks>
Kernel plan(const Card& card, const CodingTiling& tiling, const CodingStep& op) {
  const Grid grid{grid_blocks(tiling.tiles()), CodingTile<Blocks>::threads,
                  static_cast<std::size_t>(tiling.shared_bytes())};
  // The limit belongs to the function, so it must suit every model that uses it.
  const int most_shared = card.shared_bytes - CodingTiling::static_shared_bytes;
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
    GSYN_CHECK(cudaFuncSetAttribute(resume_kernel<Blocks>, cudaFuncAttributeMaxDynamicSharedMemorySize, most_shared));
    launch(card.stream, grid, resume_kernel<Blocks>, CodingGeometry{tiling}, operands);
  };
  launch_when_built(kernel, [=](const Binding& first) -> Kernel::Launch {
    // The kernel reads the code's channels itself.
    const NeuronForm form(op.update.as<Update>(), first,
                          {CodingStep::first_coefficient, CodingStep::first_coefficient, CodingStep::first_state}, {0});
    const bool has_channels = first.inputs[CodingStep::excitatory].buffer != nullptr ||
                              first.inputs[CodingStep::inhibitory].buffer != nullptr;
    JitKernel step(card,
                   {coding_headers(), form.source() + source_of(tiling),
                    "gsyn::cuda::step_kernel<" + std::to_string(Blocks) + ", " + std::to_string(has_channels) +
                        ", gsyn::cuda::Neuron, gsyn::cuda::Known>"},
                   most_shared, true);
    return [=](const Binding& io) mutable { step(grid, {form.bytes(operands_of(tiling, op, io), io).data()}); };
  });
  return kernel;
}

}  // namespace

void add_coding_kernels(KernelTable& table, const Card& card) {
  table.add<CodingStep>(
      native_route, [card](const CodingStep& op, const Signature& signature) -> std::optional<Kernel> {
        const std::optional<CodingTiling> tiling = CodingTiling::choose(card, op, signature);
        if (!tiling) return std::nullopt;
        if (tiling->cells() == 4 * block_side) return plan<4>(card, *tiling, op);
        return tiling->cells() == 2 * block_side ? plan<2>(card, *tiling, op) : plan<1>(card, *tiling, op);
      });
}

}  // namespace gsyn::cuda
