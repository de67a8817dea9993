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
  const std::optional<Tiling> tiling = Tiling::of(*gather, signature, method, card, rows, signature.steps);
  if (!tiling || tiling->needs_partial_sums()) return std::nullopt;
  using Sink = NeuronSink<Neuron, true>;
  Kernel kernel;
  const DeliveryPlan delivery(*tiling, signature, card.stream, kernel);
  kernel.launch = [=, launch = TileLauncher<Sink>(*tiling, card), columns = gather->rows.f](const Binding& io) {
    const Sink sink(neuron, op, io, columns);
    launch(delivery.start(io), sink.order, Frames<const float>::of(io.input(Advance::bias)).first, sink);
  };
  return kernel;
}

}  // namespace gsyn::cuda
