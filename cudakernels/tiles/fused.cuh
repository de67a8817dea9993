#pragma once

// A FusedUpdate that starts with a delivery. Each neuron's kernels take long to compile, so each has a file of its own.

#include "cudakernels/tiles/fused.hpp"
#include "cudakernels/tiles/neuron_epilogue.cuh"
#include "cudakernels/tiles/tile_kernel.cuh"

namespace gsyn::cuda {

template <class Neuron>
std::optional<Kernel> plan_fused(const Card& card, Method method, const Neuron& neuron, const FusedUpdate& op,
                                 const Signature& signature) {
  const std::optional<ImplicitGemm> gemm = op.gemm(signature);
  if (!gemm) return std::nullopt;
  const Index rows = RowOrder::count(gemm->rows, op.pool);
  const std::optional<Tiling> tiling = Tiling::of(*gemm, signature, method, card, rows, true);
  if (!tiling || tiling->slices > 1 || tiling->few_rows) return std::nullopt;
  // A few teams would go through the steps in turn here, where a delivery of its own has the steps as further rows.
  if (signature.steps > 1 && ceil_div(rows, warpgroup_rows) * tiling->tiles() < card.multiprocessors)
    return std::nullopt;
  Kernel kernel;
  const DeliveryPlan delivery(*tiling, signature, card.stream, kernel);
  const auto launch_with = [&]<bool Lean>(std::bool_constant<Lean> /*lean*/) -> Kernel::Launch {
    using Epilogue = NeuronEpilogue<Neuron, Lean ? InputMode::sums_alone : InputMode::sums_and_memory>;
    return [=, launch = TileLauncher<Epilogue>(*tiling, card), columns = gemm->rows.f](const Binding& io) {
      const Epilogue epilogue(neuron, op, io, columns);
      launch(delivery.start(io), epilogue.order, Frames<const float>::of(io.input(FusedUpdate::bias)).first, epilogue);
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
