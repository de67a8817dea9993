#include "compiler/passes/target.hpp"

#include "compiler/graph/stores.hpp"
#include "compiler/graph/updates.hpp"
#include "compiler/passes/recurrences.hpp"

namespace gsyn {
namespace {

constexpr double least_block_budget = 64e6;

std::optional<Kernel> kernel_in(std::optional<Routed> routed) {
  return routed ? std::optional(std::move(routed->kernel)) : std::nullopt;
}

}  // namespace

// The budget follows from the model alone, never from the memory that happens to be free, so that runs repeat.
Target::Target(const Router& router, const Graph& tile) : router_(router), tile_(tile) {
  double one_step = 0;
  for (const Buffer& buffer : tile.buffers) one_step += static_cast<double>(buffer.bytes());
  for (ScanId i = 0; i < tile.streams.size(); ++i) one_step += frame_bytes(i);
  block_budget_ = std::max(least_block_budget, one_step);
}

double Target::frame_bytes(ScanId stream) const {
  return static_cast<double>(float_bytes(1)) * static_cast<double>(tile_.streams[stream].extent.count());
}

bool Target::takes_blocks(const Graph& graph, ScanId scan, std::optional<DeliverId> pooling) const {
  const Signature signature{{}, {Layout::nhwc(tile_.streams[scan].extent)}, {}};
  return router_.try_route(fused_update_of(graph, scan, {}, pooling), signature, router_.own_route()).has_value();
}

Signature Target::signature_of(const Graph& graph, DeliverId i, Storage storage, Index steps) const {
  const Deliver& deliver = graph.delivers[i];
  const Task& task = tile_.delivers[i].task;
  const ScanId stream = graph.edges[deliver.edge].stream;
  const Layout store = FrameGeometry(graph, stream, tile_.streams[stream], storage).interior;
  return {{store.crop(task.inputs[0].port->origin, task.inputs[0].layout.extent), tile_.delivers[i].weights.layout},
          {Layout::nhwc(task.outputs[0].layout.extent)},
          Blend::overwrite(),
          storage,
          options().precision,
          steps};
}

std::optional<std::string> Target::own_route(const Graph& graph, DeliverId i, Storage storage) const {
  if (!router_.has_packed_route(graph.delivers[i].task.op)) return std::nullopt;
  const Index steps = graph.block_steps(graph.delivers[i]);
  return router_.packed_route(tile_.delivers[i], signature_of(graph, i, storage, steps),
                              signature_of(graph, i, Storage::real, steps));
}

std::optional<Kernel> Target::fused_kernel(const Graph& graph, DeliverId i, Storage storage) const {
  const std::optional<std::string> route = own_route(graph, i, storage);
  if (!route) return std::nullopt;
  const ScanId scan = graph.delivers[i].scan;
  FusedUpdate op = fused_update_of(graph, scan, i, graph.scans[scan].pooling);
  op.delivery = tile_.delivers[i].task.op;
  return kernel_in(
      router_.try_route(op, signature_of(graph, i, storage, graph.block_steps(graph.delivers[i])), *route));
}

std::optional<Kernel> Target::recurrent_kernel(const Graph& graph, DeliverId i, Storage storage) const {
  const RecurrentUpdate op = recurrent_update_of(graph, i, fused_update_of(graph, graph.delivers[i].scan, i, {}));
  return kernel_in(router_.try_route(op, signature_of(graph, i, storage, graph.windows.steps), router_.own_route()));
}

}  // namespace gsyn
