#include "compiler/graph/stores.hpp"
#include "compiler/passes/passes.hpp"
#include "compiler/training/passes.hpp"
#include "core/text.hpp"

namespace gsyn {
namespace {

struct Reading {
  bool is_read = false;
  Index longest_lag = 0;
};

std::vector<Reading> readings_of(const Unrolling& unrolling) {
  const Graph& graph = unrolling.graph;
  std::vector<Reading> readings(graph.scans.size());
  for (const UnrolledScan& scan : unrolling.scans) {
    for (const Path& path : scan.paths) {
      const UnrolledScan& pre = unrolling.scans[path.pre];
      const bool is_fused = graph.scans[path.pre].pooling == path.deliver;
      Reading& reading = readings[path.pre];
      reading.is_read |= !is_fused || (path.passes_gradient && !pre.pools_gradient && !unrolling.training.validates);
      reading.longest_lag = std::max(reading.longest_lag, path.lag);
    }
  }
  for (const Record& record : graph.records) readings[record.scan].is_read |= record.edge.has_value();
  for (const ScanId i : unrolling.training.judged_layers()) readings[i].is_read = true;
  return readings;
}

// The frames before the first step stay blank.
void place_store(Unrolling& unrolling, ScanId i, const Reading& reading) {
  Graph& graph = unrolling.graph;
  const Stream& stream = graph.streams[i];
  Store& store = graph.stores.emplace_back(Store{i});
  store.values.layout = FrameGeometry(graph, i, stream, Storage::real).interior;
  if (graph.scans[i].pooling && !reading.is_read) return;
  store.keeps_packed = keeps_packed(unrolling, stream);
  store.keeps_values = !store.keeps_packed;
  FrameGeometry frame(graph, i, stream, store.keeps_packed ? stream.type.packing() : Storage::real);
  Layout& layout = frame.interior;
  if (store.keeps_values) {
    // Without gaps between frames, a block of steps is one large batch.
    layout.frame = round_up(layout.extent.n * layout.stride.n, Layout::vector_bytes / float_bytes(1));
    frame.bytes = float_bytes(layout.frame);
  }
  const BufferId id = graph.buffers.add(frame.bytes, stream.owner);
  Buffer& buffer = graph.buffers[id];
  buffer.frames = unrolling.scans[i].is_held ? 1 : reading.longest_lag + unrolling.sample.end;
  buffer.is_temporary = stream.halo.empty() && reading.longest_lag == 0;
  checked_count(std::array{buffer.frames, ceil_div(frame.bytes, float_bytes(1))});
  for (Index step = 0; stream.border.value != 0 && !stream.halo.empty() && step < buffer.frames; ++step) {
    const Operand own{id, layout.at_step(step)};
    append(graph.setup, {{Fill{stream.border.value}, {}, {own.with_halo(stream.halo)}}, {Fill{0}, {}, {own}}});
  }
  layout = layout.at_step(reading.longest_lag);
  if (unrolling.scans[i].is_held) layout.frame = 0;
  (store.keeps_packed ? store.packed : store.values) = {id, layout};
}

}  // namespace

bool keeps_packed(const Unrolling& unrolling, const Stream& stream) {
  return can_pack(stream, unrolling.target) &&
         (stream.halo.empty() || (stream.border.value == 0 && !stream.border.copies_cells()));
}

void place_samples(Unrolling& unrolling) {
  Graph& graph = unrolling.graph;
  const std::vector<Reading> readings = readings_of(unrolling);
  for (ScanId i = 0; i < graph.scans.size(); ++i) {
    const Part& owner = *graph.scans[i].owner;
    with_location(owner.location, quote(owner.name), [&] { place_store(unrolling, i, readings[i]); });
    for (const Operand& state : graph.scans[i].states) graph.buffers[*state.buffer].is_temporary = true;
  }
  graph.tick.clock_stride = unrolling.sample.end;
  graph.buffers[graph.clocks].frame_bytes = graph.tick.clock_count() * unrolling.sample.end * Index{sizeof(Clock)};
  graph.steps = most_steps;
  place_queues(graph, unrolling.sample.end);
}

}  // namespace gsyn
