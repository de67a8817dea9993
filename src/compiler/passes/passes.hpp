#pragma once

// The passes, in their order. Each adds its decisions to the graph.

#include "compiler/passes/target.hpp"

namespace gsyn {

/// What each scan's equations can leave out.
void specialise_neurons(Graph& graph, const Target& target);
/// Which streams hold spikes or small counts of them.
void infer_types(Graph& graph, const Target& target);
/// Which streams and deliveries stay the same for some steps.
void infer_periods(Graph& graph, const Target& target);
/// Which scans join their sparse connections in a circuit.
void find_circuits(Graph& graph, const Target& target);
/// The steps that every stage takes in turn.
void choose_windows(Graph& graph, const Target& target);
/// Which linear scans pool their channel, and update the neurons that it drives.
void fuse_channel_pooling(Graph& graph, const Target& target);
/// Which scans pool their own spikes.
void fuse_pooling(Graph& graph, const Target& target);
/// Which scans have a kernel that could close their loop within a block.
void find_recurrences(Graph& graph, const Target& target);
/// Which scans must run together, in which order, and how many steps they could take at a time.
void form_stages(Graph& graph, const Target& target);
/// Which of those loops lie within the blocks of their stage, and so join the update.
void fuse_recurrences(Graph& graph, const Target& target);
/// In which form, and from where, each edge reads its stream.
void choose_stores(Graph& graph, const Target& target);
/// Which sparse codes have one kernel for their whole loop.
void fuse_coding_loops(Graph& graph, const Target& target);
/// Which of the others take their errors within their update, and which deliveries reconstruct.
void fuse_code_products(Graph& graph, const Target& target);
/// Which deliveries join the update of their scan.
void fuse_updates(Graph& graph, const Target& target);
/// Which channels are the store that their only delivery would copy.
void elide_copies(Graph& graph, const Target& target);
/// How many steps each stage takes at a time.
void choose_blocks(Graph& graph, const Target& target);
/// Undoes the fusions that would be slower on this rank's tile. It changes no message between ranks.
void confirm_fusion(Graph& graph, const Target& target);
/// Gives each store, channel, history and queue its buffer.
void place_buffers(Graph& graph, const Target& target);
/// Which stores exchange cells with other tiles.
void partition(Graph& graph, const Target& target);
/// Gives each circuit its numbers and its buffers.
void lay_out_circuits(Graph& graph, const Target& target);
/// Writes the tasks of each stage, in order.
void order_tasks(Graph& graph, const Target& target);
/// Which totals a CodingStep adds up itself, and on which steps the other tasks then still need its activity.
void fuse_totals(Graph& graph, const Target& target);
/// Which small tasks beside a sparse code share a launch.
void chain_tasks(Graph& graph, const Target& target);
/// All of those.
void run_passes(Graph& graph, const Target& target);

/// Gives the queues room for two chunks of whole windows.
void place_queues(Graph& graph, Index window_steps);
/// Gives each buffer its place in the arena. It runs again once the kernels have added theirs.
void allocate(Graph& graph);

/// Whether nothing but its channels, its coefficients and its states goes into each step of a scan, as a FusedUpdate
/// needs.
inline bool is_plain(const Scan& scan, const ScanUses& uses) {
  return !scan.circuit && !uses.has_assigns && scan.when == Schedule{} && !(scan.initial && scan.initial->receives);
}

/// Whether a FusedUpdate can do the scan's steps on this device, with the pooling that it has.
inline bool fits_fused_update(const Graph& graph, ScanId i, const ScanUses& uses, const Target& target) {
  return is_plain(graph.scans[i], uses) && target.takes_blocks(graph, i, graph.scans[i].pooling);
}

/// Whether a stream may be stored as bits or counts.
inline bool can_pack(const Stream& stream, const Target& target) {
  return target.options().pruning && !stream.type.is_real() && !stream.has_initial;
}

/// Whether a window of a stream's steps takes too much memory as floats.
inline bool is_large(const Graph& graph, ScanId stream, const Target& target) {
  constexpr double most_bytes_beside_packed = 32e6;
  const double most = can_pack(graph.streams[stream], target) ? most_bytes_beside_packed : target.block_budget() / 2;
  return target.frame_bytes(stream) * static_cast<double>(graph.windows.steps) > most;
}

/// The scans in the order of their phases.
std::vector<ScanId> by_phase(const Graph& graph);

}  // namespace gsyn
