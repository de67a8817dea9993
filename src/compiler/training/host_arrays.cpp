// The sequences that a host writes and reads, between launches.

#include "compiler/training/passes.hpp"

namespace gsyn {
namespace {

Operand lasting(Unrolling& unrolling, const Operand& operand) {
  unrolling.graph.buffers[*operand.buffer].is_temporary = false;
  return operand;
}

Operand new_sequence(Unrolling& unrolling, ScanId i) {
  return lasting(unrolling, unrolling.temporary(i, unrolling.sample));
}

}  // namespace

void place_host_inputs(Unrolling& unrolling) {
  Graph& graph = unrolling.graph;
  for (const Input& input : graph.inputs) {
    const ScanId i = input.scan;
    LayerArrays& arrays = graph.layers[i];
    graph.buffers[*arrays.fed.buffer].frame_bytes = 0;
    const std::optional<Range> steps = unrolling.scans[i].is_held ? std::nullopt : std::optional(unrolling.sample);
    arrays.sequence =
        lasting(unrolling, graph.stores[i].keeps_packed ? unrolling.temporary(i, steps) : unrolling.stored(i));
    if (unrolling.scans[i].needs_gradient) arrays.input_gradient = new_sequence(unrolling, i);
  }
}

std::vector<Seed> write_host_outputs(Unrolling& unrolling) {
  Graph& graph = unrolling.graph;
  std::vector<Seed> seeds;
  for (const ScanId i : unrolling.training.host->outputs) {
    LayerArrays& arrays = graph.layers[i];
    arrays.sequence = lasting(unrolling, unrolling.as_floats(i, unrolling.stored(i), unrolling.sample, true));
    if (!unrolling.scans[i].needs_gradient) continue;
    arrays.output_gradient = new_sequence(unrolling, i);
    seeds.push_back({i, arrays.output_gradient, unrolling.sample});
  }
  graph.first_backward_task = std::ssize(graph.tasks);
  if (!unrolling.training.validates) unrolling.add_once({Fill{0}, {}, {graph.gradients}});
  return seeds;
}

}  // namespace gsyn
