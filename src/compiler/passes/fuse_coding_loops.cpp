// Finds a sparse code, its error and the convolution between them, which one CodingStep can do.

#include "compiler/passes/coding.hpp"
#include "compiler/passes/passes.hpp"
#include "compute/ops/traits.hpp"

namespace gsyn {
namespace {

bool copies(const Deliver& deliver) { return traits_of(deliver.task.op).copies(); }

class LoopFinder {
 public:
  LoopFinder(const Graph& graph, const Target& target, const std::vector<ScanUses>& uses, ScanId code)
      : graph_(graph), target_(target), uses_(uses), code_(code) {}

  std::optional<CodingGroup> find() const {
    // Several errors gain more from one update for all their projections.
    const auto projects = [this](DeliverId i) {
      return convolves(graph_.delivers[i], false) && graph_.delivers[i].period == 1;
    };
    if (std::ranges::count_if(graph_.scans[code_].incoming, projects) > 1) return std::nullopt;
    for (const DeliverId forward : graph_.scans[code_].incoming) {
      const Deliver& deliver = graph_.delivers[forward];
      if (!convolves(deliver, false) || !is_direct(forward, 0) || deliver.channel != 0 || deliver.scale() != 1 ||
          !can_wait(source_of(forward), forward))
        continue;
      for (const DeliverId last : graph_.scans[source_of(forward)].incoming) {
        std::optional<CodingGroup> loop = through(last, forward);
        if (loop && is_possible(*loop)) return loop;
      }
    }
    return std::nullopt;
  }

 private:
  const Edge& edge_of(DeliverId i) const { return graph_.edges[graph_.delivers[i].edge]; }
  ScanId source_of(DeliverId i) const { return edge_of(i).stream; }

  // Whether it reads the store itself, with this lag and zeros beyond its edge, and nothing else sees its result.
  bool is_direct(DeliverId i, Index lag) const {
    const Deliver& deliver = graph_.delivers[i];
    const Stream& stream = graph_.streams[source_of(i)];
    return edge_of(i).lag == lag && edge_of(i).store == source_of(i) && !deliver.bias.buffer &&
           !deliver.has_partial_sums && stream.tiles.cut.none() && graph_.streams[deliver.scan].tiles.cut.none() &&
           !stream.border.copies_cells() && stream.border.value == 0 && !uses_[deliver.scan].names_a_channel();
  }

  bool is_free_relay(ScanId i) const {
    const Scan& scan = graph_.scans[i];
    return scan.relays && !scan.fused_into && !scan.pooling && !graph_.streams[i].keeps_previous &&
           scan.when == Schedule{};
  }

  // Whether `last` brings the error what a scan has made of the code in the step before, and that scan has no other
  // use on most steps.
  bool can_trail(DeliverId last, DeliverId backward) const {
    const Deliver& deliver = graph_.delivers[last];
    const std::optional<Schedule>& changes = graph_.delivers[backward].weights_change;
    const auto shares_channel = [&](DeliverId i) { return i != last && graph_.delivers[i].channel == deliver.channel; };
    return copies(deliver) && is_direct(last, 1) && is_free_relay(source_of(last)) &&
           uses_[source_of(last)].outgoing.size() == 1 &&
           std::ranges::none_of(graph_.scans[deliver.scan].incoming, shares_channel) &&
           edge_of(last).restarts.empty() && graph_.scans[code_].sample_steps == 0 && (!changes || changes->period > 1);
  }

  // Whether the scan is a relay that may be updated as late as the code.
  bool can_wait(ScanId i, DeliverId next_in_loop) const {
    const auto reads_later = [&](DeliverId id) {
      return id == next_in_loop || graph_.scans[graph_.delivers[id].scan].phase > graph_.scans[code_].phase;
    };
    return is_free_relay(i) && std::ranges::all_of(uses_[i].outgoing, reads_later);
  }

  // `last` is the delivery into the error.
  std::optional<CodingGroup> through(DeliverId last, DeliverId forward) const {
    const Deliver& into_error = graph_.delivers[last];
    CodingGroup loop{{graph_.scans[code_].update}, {last, forward}, into_error.scan};
    loop.op.loop = {gain_of(into_error), !graph_.streams[code_].has_initial};
    const ScanId between = source_of(last);
    if (const auto& incoming = graph_.scans[between].incoming; incoming.size() == 1 &&
                                                               graph_.delivers[incoming[0]].channel == 0 &&
                                                               graph_.delivers[incoming[0]].scale() == 1) {
      loop.trails = can_trail(last, incoming[0]);
      if (loop.trails || (copies(into_error) && is_direct(last, 0) && can_wait(between, last))) {
        loop.reconstruction = between;
        loop.delivers.insert(loop.delivers.begin(), incoming[0]);
      }
    }
    const DeliverId id = loop.delivers.front();
    const Deliver& backward = graph_.delivers[id];
    if (!convolves(backward, true) || !is_direct(id, loop.trails ? 0 : 1) || source_of(id) != code_ ||
        backward.weights.buffer != graph_.delivers[forward].weights.buffer || backward.follows_other_weights)
      return std::nullopt;
    loop.op.window = traits_of(backward.task.op).convolution->window;
    return loop;
  }

  bool is_possible(const CodingGroup& loop) const {
    Signature signature{{}, std::vector<Layout>(CodingStep::first_state), {}};
    signature.outputs[CodingStep::activity] = Layout::nhwc(target_.tile().streams[code_].extent);
    signature.outputs[CodingStep::error] = Layout::nhwc(target_.tile().streams[loop.error].extent);
    std::vector<const Deliver*> delivers;
    delivers.reserve(loop.delivers.size());
    for (const DeliverId i : loop.delivers) delivers.push_back(&graph_.delivers[i]);
    return target_.router().may_replace(delivers, loop.op, signature);
  }

  const Graph& graph_;
  const Target& target_;
  const std::vector<ScanUses>& uses_;
  ScanId code_;
};

// The steps after which something other than the loop needs a trailing reconstruction. A host reads it only after
// steps that may be saved.
std::vector<Schedule> needs_of(const Graph& graph, const CodingGroup& loop, const ScanUses& uses) {
  std::vector<Schedule> needs;
  const auto add = [&needs](const Schedule& when) {
    if (std::ranges::count(needs, when) == 0) needs.push_back(when);
  };
  if (uses.values_named) add({});
  for (const EdgeId id : uses.edges) {
    const Edge& edge = graph.edges[id];
    if (edge.moment == Moment::delivery || edge.when.on_save) continue;
    add(edge.store == edge.stream ? shifted(edge.when, -edge.lag) : Schedule{});
  }
  if (const std::optional<Schedule>& changes = graph.delivers[loop.delivers.front()].weights_change) add(*changes);
  if (std::ranges::count(needs, 1, &Schedule::period) > 0) return {Schedule{}};
  return needs.empty() ? std::vector{Schedule::never()} : needs;
}

void trail(Graph& graph, CodingGroup& loop, const ScanUses& uses) {
  Scan& reconstruction = graph.scans[*loop.reconstruction];
  const std::vector<Schedule> needs = needs_of(graph, loop, uses);
  loop.further_reconstructions.assign(needs.begin() + 1, needs.end());
  reconstruction.when = needs.front();
  reconstruction.when.on_save = true;
  reconstruction.monitor = {graph.buffers.add(sizeof(Monitor)), {}};
}

}  // namespace

void fuse_coding_loops(Graph& graph, const Target& target) {
  if (!target.options().fusion) return;
  const std::vector<ScanUses> uses = ScanUses::of(graph);
  for (ScanId code = 0; code < graph.scans.size(); ++code) {
    Scan& scan = graph.scans[code];
    if (!scan.is_sparse_code || !receives_only_in_steps(scan) || uses[code].changes_activity) continue;
    scan.coding = LoopFinder(graph, target, uses, code).find();
    if (!scan.coding) continue;
    CodingGroup& loop = *scan.coding;
    for (const DeliverId i : std::span(loop.delivers).subspan(loop.trails ? 1 : 0)) {
      graph.delivers[i].is_fused = graph.delivers[i].in_coding = true;
      if (const ScanId member = graph.delivers[i].scan; member != code) graph.scans[member].fused_into = code;
    }
    if (loop.trails) trail(graph, loop, uses[*loop.reconstruction]);
  }
}

}  // namespace gsyn
