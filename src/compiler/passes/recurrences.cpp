// A layer whose loop is one matrix product of its own spikes can take blocks of steps, where a kernel closes that loop.

#include "compiler/passes/recurrences.hpp"

#include <fmt/core.h>

#include "compiler/passes/passes.hpp"
#include "compute/ops/traits.hpp"
#include "core/text.hpp"

namespace gsyn {
namespace {

// Where another loop allows fewer steps, loading the weights for each block costs more than the block saves.
constexpr Index shortest_recurrent_block = 8;

Storage storage_of_spikes(const Stream& stream, const Target& target) {
  return can_pack(stream, target) ? Storage::bits : Storage::spikes;
}

bool is_fixed_matrix_product(const Deliver& deliver) {
  const std::optional<Pairing> pairing = traits_of(deliver.task.op).pairing;
  return pairing && pairing->flattens && deliver.is_pure && !deliver.weights_change && !deliver.follows_other_weights;
}

// The scan's only delivery from itself with a lag shorter than a window.
std::optional<DeliverId> only_loop_of(const Graph& graph, ScanId i) {
  std::vector<DeliverId> loops = graph.scans[i].incoming;
  std::erase_if(loops, [&](DeliverId id) {
    const Edge& edge = graph.edges[graph.delivers[id].edge];
    return edge.stream != i || edge.lag >= graph.windows.steps;
  });
  return loops.size() == 1 ? std::optional(loops.front()) : std::nullopt;
}

// What the model would have to change for a kernel to close the loop, or nothing.
std::string obstacle_to_recurrence(const Graph& graph, const Deliver& deliver, const ScanUses& uses) {
  const Stream& stream = graph.streams[deliver.scan];
  if (stream.type != ValueType::spikes() || stream.has_initial) return "its activity is not spikes alone";
  if (stream.tiles.cut.any() || deliver.has_partial_sums)
    return "the layer is split between ranks; a split by batch would keep it whole";
  if (uses.channels[deliver.channel]) return "a probe records its channel";
  if (graph.scans[deliver.scan].pooling) return "the layer's kernel pools its spikes";
  return "";
}

void find_recurrence(Graph& graph, const Target& target, ScanId i, const ScanUses& uses) {
  const std::optional<DeliverId> loop = only_loop_of(graph, i);
  if (!loop || !fits_fused_update(graph, i, uses, target)) return;
  const Deliver& deliver = graph.delivers[*loop];
  if (!is_fixed_matrix_product(deliver) || !target.router().may_absorb(deliver, target.router().own_route())) return;
  std::string obstacle = obstacle_to_recurrence(graph, deliver, uses);
  if (obstacle.empty()) {
    const std::optional<Kernel> kernel =
        target.recurrent_kernel(graph, *loop, storage_of_spikes(graph.streams[i], target));
    if (kernel && !kernel->last_resort) graph.scans[i].recurrence = loop;
    if (kernel) return;
    obstacle = "the weights and states do not fit the card's multiprocessors; a smaller layer would";
  }
  graph.remark(i, fmt::format("No resident kernel takes {}: {}.", quote(deliver.owner->name), obstacle));
}

}  // namespace

bool closes_within_kernel(const Graph& graph, const Edge& edge, Index steps) {
  const std::optional<DeliverId> recurrence = graph.scans[edge.reader].recurrence;
  return recurrence && &graph.edges[graph.delivers[*recurrence].edge] == &edge &&
         steps >= std::min(shortest_recurrent_block, graph.windows.steps);
}

RecurrentUpdate recurrent_update_of(const Graph& graph, DeliverId i, FusedUpdate fused) {
  const Edge& edge = graph.edges[graph.delivers[i].edge];
  return {std::move(fused), edge.lag, edge.restarts.periods()};
}

void find_recurrences(Graph& graph, const Target& target) {
  if (!target.options().fusion || !target.router().has_packed_route(RecurrentUpdate{})) return;
  const std::vector<ScanUses> uses = ScanUses::of(graph);
  for (ScanId i = 0; i < graph.scans.size(); ++i) find_recurrence(graph, target, i, uses[i]);
}

void fuse_recurrences(Graph& graph, const Target& target) {
  for (ScanId i = 0; i < graph.scans.size(); ++i) {
    Scan& scan = graph.scans[i];
    if (!scan.recurrence) continue;
    Deliver& deliver = graph.delivers[*scan.recurrence];
    Edge& edge = graph.edges[deliver.edge];
    if (edge.lag >= graph.block_steps(i)) {
      scan.recurrence.reset();
      continue;
    }
    scan.product = scan.recurrence;
    deliver.is_fused = true;
    edge.storage = storage_of_spikes(graph.streams[i], target);
  }
}

}  // namespace gsyn
