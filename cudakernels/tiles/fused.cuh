#pragma once

// An Advance that starts with a delivery. Each neuron's kernels take long to compile, so each has a file of its own.

#include "cudakernels/tiles/fused.hpp"
#include "cudakernels/tiles/neuron_sink.cuh"
#include "cudakernels/tiles/tile_kernel.cuh"

namespace gsyn::cuda {

template <class Neuron>
std::optional<Kernel> plan_fused(const Card& card, Method method, const Neuron& neuron, const Advance& op,
                                 const Signature& signature) {
  const std::optional<Gather> gather = op.gather(signature);
  if (!gather) return std::nullopt;
  const Index rows = RowOrder::count(gather->rows, op.pool);
  const std::optional<Tiling> tiling = Tiling::of(*gather, signature, method, card, rows, true);
  if (!tiling || tiling->slices > 1 || tiling->few_rows) return std::nullopt;
  // A few teams would go through the steps in turn here, where a delivery of its own has the steps as further rows.
  if (signature.steps > 1 && ceil_div(rows, team_rows) * tiling->tiles() < card.multiprocessors) return std::nullopt;
  Kernel kernel;
  const DeliveryPlan delivery(*tiling, signature, card.stream, kernel);
  const auto launch_with = [&]<bool Lean>(std::bool_constant<Lean> /*lean*/) -> Kernel::Launch {
    using Sink = NeuronSink<Neuron, Lean ? Intake::sums_alone : Intake::sums_and_memory>;
    return [=, launch = TileLauncher<Sink>(*tiling, card), columns = gather->rows.f](const Binding& io) {
      const Sink sink(neuron, op, io, columns);
      launch(delivery.start(io), sink.order, Frames<const float>::of(io.input(Advance::bias)).first, sink);
    };
  };
  kernel.launch = launch_with(std::false_type{});
  if constexpr (Neuron::spiking) {
    if (tiling->real) return kernel;
    kernel.launch = [op, general = kernel.launch, lean = launch_with(std::true_type{})](const Binding& io) {
      (is_lean(op, AdvanceOperands<Neuron>(op, io)) ? lean : general)(io);
    };
  }
  return kernel;
}

}  // namespace gsyn::cuda
