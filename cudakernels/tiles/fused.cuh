#pragma once

// A FusedUpdate that starts with a delivery. Each neuron's kernels take long to compile, so each has a file of its own.

#include "cudakernels/tiles/fused.hpp"
#include "cudakernels/tiles/neuron_epilogue.cuh"
#include "cudakernels/tiles/tile_kernel.cuh"

namespace gsyn::cuda {

/// The steps of a sample, where the block holds only whole ones, and otherwise those of the block.
inline Index independent_steps(const FusedUpdate& op, const Binding& io) {
  const bool has_whole_samples = op.sample_steps > 0 && (io.restarts & 1U) != 0 && io.steps % op.sample_steps == 0;
  return has_whole_samples ? op.sample_steps : io.steps;
}

template <class Neuron>
std::optional<Kernel> plan_fused(const Card& card, Method method, const Neuron& neuron, const FusedUpdate& op,
                                 const Signature& signature) {
  const std::optional<ImplicitGemm> gemm = op.gemm(signature);
  if (!gemm) return std::nullopt;
  const Index rows = RowOrder::count(gemm->rows, op.pool);
  const Index samples =
      op.sample_steps > 0 && signature.steps % op.sample_steps == 0 ? signature.steps / op.sample_steps : 1;
  const std::optional<Tiling> tiling = Tiling::of(*gemm, signature, method, card, rows, true, false, samples);
  if (!tiling || (tiling->slices > 1 && !tiling->few_rows)) return std::nullopt;
  Kernel kernel;
  const DeliveryPlan delivery(*tiling, signature, card.stream, kernel);
  // A few warpgroups would do all the work here, where a delivery of its own has steps and slices to share out.
  // Streamed weights must also serve several warpgroups at once.
  const Index passes = samples * ceil_div(rows, warpgroup_rows) * tiling->tiles();
  const Index fewest = tiling->streams() ? (most_warpgroups - 1) * card.multiprocessors
                                         : (signature.steps > 1 ? card.multiprocessors : 0);
  kernel.last_resort |= tiling->few_rows || passes < fewest;
  const auto launch_with = [&]<bool Lean>(std::bool_constant<Lean> /*lean*/) -> Kernel::Launch {
    using Epilogue = NeuronEpilogue<Neuron, Lean ? InputMode::sums_alone : InputMode::sums_and_memory>;
    return [=, launch = TileLauncher<Epilogue>(*tiling, card, kernel), columns = gemm->rows.f](const Binding& io) {
      const Epilogue epilogue(neuron, op, io, columns);
      const Index steps = independent_steps(op, io);
      launch(delivery.start(io, op.gain), epilogue.order, {epilogue.order, steps, io.steps / steps},
             Frames<const float>::of(io.input(FusedUpdate::bias)).first, epilogue);
    };
  };
  kernel.launch = launch_with(std::false_type{});
  if constexpr (Neuron::spiking) {
    if (tiling->real) return kernel;
    kernel.launch = [op, general = kernel.launch, lean = launch_with(std::true_type{})](const Binding& io) {
      (is_lean(op, FusedOperands<Neuron>(op, io)) ? lean : general)(io);
    };
  }
  return kernel;
}

}  // namespace gsyn::cuda
