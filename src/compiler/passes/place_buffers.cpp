#include "compiler/graph/stores.hpp"
#include "compiler/passes/passes.hpp"
#include "core/text.hpp"

namespace gsyn {
namespace {

// A chunk is long enough to hide the host's turn, and its frames are few enough to keep the queues small.
constexpr Index longest_chunk = 256;
constexpr Index chunk_bytes = Index{4} << 20;

class Placer {
 public:
  explicit Placer(Graph& graph) : graph_(graph), buffers_(graph.buffers), uses_(ScanUses::of(graph)) {}

  void place() {
    for (Store& store : graph_.stores) about(store.stream, [&] { place_store(store); });
    count_history_slots();
    for (ScanId i = 0; i < graph_.scans.size(); ++i) {
      about(i, [&] {
        place_channels(i);
        place_history(i);
      });
    }
    for (const Deliver& deliver : graph_.delivers) {
      for (const BufferId id : deliver.per_step) buffers_[id].frames = graph_.block_steps(deliver);
    }
    for (const Input& input : graph_.inputs) {
      if (input.spikes.buffer) buffers_[*input.spikes.buffer].frames = frames_of(input.scan);
    }
    for (const Record& record : graph_.records) {
      if (record.reduction)
        buffers_[*record.reduction->outputs[0].buffer].frames = graph_.stages[record.stage].block_steps;
    }
    for (const Buffer& buffer : buffers_) {
      if (buffer.owner == nullptr) continue;
      with_location(buffer.owner->location, quote(buffer.owner->name), [&] {
        checked_count(std::array{buffer.frames, buffer.frame_bytes / float_bytes(1)});
      });
    }
  }

 private:
  template <class Action>
  void about(ScanId i, const Action& action) const {
    with_location(graph_.scans[i].owner->location, quote(graph_.scans[i].owner->name), action);
  }

  Index frames_of(ScanId i) const { return graph_.streams[i].period > 1 ? 1 : graph_.block_steps(i); }

  // Whether each step writes the scan's arrays afresh. The initial step counts on their being zero.
  bool is_written_each_step(ScanId i) const {
    const Scan& scan = graph_.scans[i];
    return !graph_.has_initial_step && scan.when == Schedule{} && graph_.streams[i].period == 1 &&
           !graph_.scans[graph_.writer_of(i)].coding;
  }

  Operand add_form(const Store& store, Storage storage, bool by_window) {
    const ScanId i = store.stream;
    const Stream& stream = graph_.streams[i];
    const FrameGeometry frame(graph_, i, stream, storage);
    const BufferId id = buffers_.add(frame.bytes, stream.owner);
    Buffer& buffer = buffers_[id];
    buffer.by_window = by_window;
    buffer.frames = store.origin == Store::Origin::scan ? frames_of(i) : graph_.stages[store.stage].block_steps;
    if (by_window) buffer.frames = graph_.windows.steps;
    const bool has_halo = !stream.halo.empty();
    const bool has_constant_halo = has_halo && stream.border.value != 0 && !is_packed(storage);
    buffer.is_temporary = is_written_each_step(i) && !store.read_before_update && !uses_[i].values_named &&
                          !has_constant_halo && !(has_halo && stream.tiles.cut.any());
    if (has_halo && !stream.border.copies_cells()) buffer.zero_halo = {frame.interior, storage};
    const Operand interior{id, frame.interior};
    for (Index step = 0; has_constant_halo && step < buffer.frames; ++step) {
      const Operand own = interior.with(frame.interior.at_step(step));
      append(graph_.setup, {{Fill{stream.border.value}, {}, {own.with_halo(stream.halo)}}, {Fill{0}, {}, {own}}});
    }
    return interior;
  }

  void place_store(Store& store) {
    const Stream& stream = graph_.streams[store.stream];
    store.values = store.keeps_values
                       ? add_form(store, Storage::real, store.values_by_window)
                       : Operand{{}, FrameGeometry(graph_, store.stream, stream, Storage::real).interior};
    if (store.keeps_packed) store.packed = add_form(store, stream.type.packing(), store.packed_by_window);
  }

  Operand add_frames(ScanId i, Index frames, bool is_temporary) {
    const Operand operand = buffers_.add_frame(graph_.streams[i].extent, *graph_.scans[i].owner);
    buffers_.back().frames = frames;
    buffers_.back().is_temporary = is_temporary;
    return operand;
  }

  // A channel takes no memory if nothing writes it, or only a delivery within its scan's update.
  void place_channels(ScanId i) {
    Scan& scan = graph_.scans[i];
    const ScanUses& uses = uses_[i];
    const auto need = [&](std::size_t channel) {
      if (!scan.channels[channel].buffer)
        scan.channels[channel] = add_frames(i, frames_of(i), is_written_each_step(i) && !uses.channels[channel]);
    };
    for (const DeliverId id : scan.incoming) {
      const Deliver& deliver = graph_.delivers[id];
      if (!graph_.is_hoisted(deliver) || scan.channels[deliver.channel].buffer) continue;
      scan.channels[deliver.channel] = add_frames(i, graph_.windows.steps, true);
      buffers_.back().by_window = true;
    }
    scan.held_drives.resize(scan.channels.size());
    if (uses.input && !scan.counts_spikes) need(0);
    for (const DeliverId id : scan.incoming) {
      const Deliver& deliver = graph_.delivers[id];
      if (deliver.is_elided) scan.channels[deliver.channel] = graph_.locate(deliver.task.inputs[0]);
      if (deliver.is_fused && !corrects(deliver)) continue;
      if (deliver.period == 1) need(deliver.channel);
      if (deliver.period > 1 && !scan.held_drives[deliver.channel].buffer)
        scan.held_drives[deliver.channel] = add_frames(i, 1, false);
    }
    for (std::size_t c = 0; c < scan.channels.size(); ++c) {
      if (uses.written_channels[c]) need(c);
      if (!scan.channels[c].buffer) scan.channels[c] = scan.held_drives[c];
    }
    for (const bool is_traced : scan.traces_state)
      scan.traces.push_back(is_traced ? add_frames(i, frames_of(i), !graph_.has_initial_step) : Operand{});
  }

  // Whether it leads from a trailing reconstruction to the error.
  bool corrects(const Deliver& deliver) const {
    const std::optional<ScanId> code = graph_.scans[deliver.scan].fused_into;
    return deliver.in_coding && code && graph_.scans[*code].coding->trails;
  }

  // A stage that goes step by step recalls before it writes. Other readers start when the writer's steps are all done.
  void count_history_slots() {
    for (const Store& store : graph_.stores) {
      Stream& stream = graph_.streams[store.stream];
      const Stage& stage = graph_.stages[store.stage];
      const bool shares_stage = store.stage == graph_.scans[store.stream].stage;
      const Index ahead = shares_stage ? (stage.is_blocked ? stage.block_steps : 0) : graph_.windows.steps;
      if (stream.has_history && store.origin != Store::Origin::unpacked)
        stream.history_slots = std::max(stream.history_slots, store.lag + ahead);
    }
  }

  void place_history(ScanId i) {
    Stream& stream = graph_.streams[i];
    if (!stream.has_history) return;
    const Dims slot = stream.packs_history ? as_words(graph_, graph_.stores[i].packed).layout.extent : stream.extent;
    stream.history = buffers_.add_tensor(slot, *stream.owner);
    buffers_.back().frames = stream.history_slots;
  }

  Graph& graph_;
  Buffers& buffers_;
  std::vector<ScanUses> uses_;
};

}  // namespace

void place_queues(Graph& graph, Index window_steps) {
  graph.longest_chunk = longest_chunk;
  for (const auto* queues : {&graph.feeds, &graph.taps}) {
    for (const Queue& queue : *queues) {
      const Index frames = std::clamp<Index>(chunk_bytes / std::max<Index>(queue.bytes(), 1), 1, longest_chunk);
      graph.longest_chunk = std::min(graph.longest_chunk, frames * queue.when.period);
    }
  }
  graph.longest_chunk = std::max(graph.longest_chunk, window_steps);
  for (auto* queues : {&graph.feeds, &graph.taps}) {
    for (Queue& queue : *queues) {
      queue.slots = std::clamp<Index>(queue.when.count_before(graph.steps), 1,
                                      2 * ceil_div(graph.longest_chunk, queue.when.period));
      graph.buffers[*queue.first_slot.buffer].frames = queue.slots;
    }
  }
}

void place_buffers(Graph& graph, const Target& /*target*/) {
  place_queues(graph, graph.windows.steps);
  Placer(graph).place();
}

}  // namespace gsyn
