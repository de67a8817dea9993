// An edge reads its stream's own data store where that holds the right step. Otherwise it reads a copy, which is
// unpacked from that store or recalled from the stream's history.

#include <fmt/core.h>

#include <map>

#include "compiler/graph/stores.hpp"
#include "compiler/passes/passes.hpp"
#include "compute/ops/implicit_gemm.hpp"
#include "compute/ops/traits.hpp"
#include "core/text.hpp"

namespace gsyn {
namespace {

// From this period on, unpacking the steps that are read costs less than writing floats on all.
constexpr Index rare_period = 8;

// Below this size, a launch of its own for packing costs more than the bits save.
constexpr double least_bytes_to_pack_apart = 1e6;

// From this size on, two small launches cost less than the way of a layer's sums through memory.
constexpr double least_bytes_to_recall = 2e6;

bool reads_a_number_as_border(const Graph& graph, const Edge& edge) {
  return edge.reads_border && graph.streams[edge.stream].border.value != 0;
}

bool updates_write_bits(const Graph& graph, ScanId stream, const Target& target, std::span<const ScanUses> uses) {
  const ScanId writer = graph.writer_of(stream);
  return fits_fused_update(graph, writer, uses[writer], target);
}

// Where each cell starts a byte or a word, so few features would leave kernels mostly gaps.
bool packs_sparsely(const Graph& graph, ScanId i, const Target& target) {
  const Stream& tile = target.tile().streams[i];
  return tile.extent.f < 8 && tile.extent.cells() > 1 &&
         !has_lines(FrameGeometry(graph, i, tile, graph.streams[i].type.packing()).interior);
}

bool reads_packed(const Graph& graph, const Edge& edge, const Target& target, std::span<const ScanUses> uses) {
  if (!can_pack(graph.streams[edge.stream], target) || reads_a_number_as_border(graph, edge)) return false;
  if (packs_sparsely(graph, edge.stream, target)) return false;
  return graph.stage_of(edge) != graph.scans[edge.stream].stage ||
         target.frame_bytes(edge.stream) >= least_bytes_to_pack_apart ||
         updates_write_bits(graph, edge.stream, target, uses);
}

// On packed activity such groups are merged, and their many zeros would be packed again after each change.
bool learns_in_narrow_groups(const Graph& graph, const Deliver& deliver) {
  const std::optional<Conv> conv = traits_of(deliver.task.op).convolution;
  return (deliver.weights_change || deliver.follows_other_weights) && conv && conv->groups > 1 &&
         graph.streams[deliver.scan].extent.f < fewest_group_columns * conv->groups;
}

Storage storage_for(const Graph& graph, DeliverId i, const Target& target, std::span<const ScanUses> uses) {
  const Deliver& deliver = graph.delivers[i];
  const Edge& edge = graph.edges[deliver.edge];
  const Stream& stream = graph.streams[edge.stream];
  if (reads_packed(graph, edge, target, uses) && !learns_in_narrow_groups(graph, deliver)) {
    const Storage packing = stream.type.packing();
    const Router& router = target.router();
    if (traits_of(deliver.task.op).on_packed ? router.may_absorb(deliver, router.own_route())
                                             : target.own_route(graph, i, packing).has_value())
      return packing;
  }
  return graph.type_of(edge) == ValueType::spikes() ? Storage::spikes : Storage::real;
}

// For a delivery that reads as floats what could be packed.
void explain(Graph& graph, DeliverId i, const Target& target) {
  const Deliver& deliver = graph.delivers[i];
  const Edge& edge = graph.edges[deliver.edge];
  const Stream& stream = graph.streams[edge.stream];
  const OpTraits traits = traits_of(deliver.task.op);
  if (is_packed(edge.storage) || !can_pack(stream, target) || target.router().named_route(deliver)) return;
  std::string reason;
  if (reads_a_number_as_border(graph, edge)) {
    reason = "that layer's border is a number; zero, mirror and wrap borders keep bits";
  } else if (learns_in_narrow_groups(graph, deliver) || (traits.convolution && traits.convolution->groups > 1 &&
                                                         !target.own_route(graph, i, stream.type.packing()))) {
    reason = "its groups suit no kernel on bits; groups of 32 features would";
  } else if (!traits.on_packed && !traits.listed_synapses && !target.router().has_packed_route(deliver.task.op)) {
    reason = fmt::format("no kernel of this {} connection takes bits", deliver.owner->type);
  } else {
    return;
  }
  graph.remark(deliver.scan, fmt::format("{} reads the spikes of {} as floats: {}.", quote(deliver.owner->name),
                                         quote(stream.owner->name), reason));
}

// An edge of an Assign reads bits where its only task can.
void assign_from_bits(Graph& graph, const Target& target, std::span<const ScanUses> uses) {
  std::multimap<EdgeId, Task*> readers;
  for (Assign& assign : graph.assigns) {
    for (Task& task : assign.tasks) {
      for (const Operand& input : task.inputs) {
        if (input.port && input.port->kind == Port::Kind::edge) readers.emplace(input.port->node, &task);
      }
    }
  }
  for (const auto& [id, task] : readers) {
    Edge& edge = graph.edges[id];
    const ValueType& type = graph.streams[edge.stream].type;
    const OpTraits traits = traits_of(task->op);
    if (!traits.on_bits || readers.count(id) > 1 || type.packing() != Storage::bits) continue;
    if (!reads_packed(graph, edge, target, uses)) continue;
    edge.storage = Storage::bits;
    task->op = traits.on_bits(type.value_of(1));
  }
}

class StoreChooser {
 public:
  StoreChooser(Graph& graph, const Target& target, ScanId i, const std::vector<ScanUses>& uses)
      : graph_(graph),
        target_(target),
        i_(i),
        uses_(uses),
        stream_(graph.streams[i]),
        is_blocked_(graph.is_blocked(i)) {}

  void choose() {
    std::vector<Edge*> edges;
    for (const EdgeId id : uses_[i_].edges) {
      Edge& edge = graph_.edges[id];
      if (edge.record || (!edge.in_circuit && !graph_.scans[edge.reader].fused_into)) edges.push_back(&edge);
    }
    choose_clears(edges);
    own().read_before_update = !is_blocked_ && stream_.keeps_previous;
    for (const Edge* edge : edges) own().read_before_update |= reads_previous_in_place(*edge);
    for (Edge* edge : edges) edge->store = store_for(*edge);
    choose_history();
    own().keeps_values |=
        uses_[i_].values_named || stream_.keeps_previous || stream_.has_initial || !target_.options().pruning;
  }

 private:
  Store& own() { return graph_.stores[i_]; }
  bool shares_stage(const Edge& edge) const { return graph_.stage_of(edge) == graph_.scans[i_].stage; }

  bool comes_before_update(const Edge& edge) const {
    const bool is_early =
        edge.moment == Moment::before_deliveries ||
        (edge.moment == Moment::delivery && graph_.scans[edge.reader].phase <= graph_.scans[i_].phase);
    return !is_blocked_ && shares_stage(edge) && edge.lag == 1 && is_early;
  }

  bool reads_previous_in_place(const Edge& edge) const {
    // One circuit's task may have written the store before another's reads it.
    if (graph_.scans[i_].circuit && graph_.scans[edge.reader].circuit &&
        graph_.scans[edge.reader].circuit != graph_.scans[i_].circuit)
      return false;
    return comes_before_update(edge) && stream_.clears.covers(edge.restarts) && !is_better_recalled(edge);
  }

  // A layer's product of its own spikes can join its update only if it reads a copy.
  bool is_better_recalled(const Edge& edge) const {
    const auto fuses = [&](DeliverId id) {
      return &graph_.edges[graph_.delivers[id].edge] == &edge && target_.fused_kernel(graph_, id, edge.storage);
    };
    return edge.reader == i_ && is_packed(edge.storage) && target_.options().fusion &&
           target_.frame_bytes(i_) >= least_bytes_to_recall && std::ranges::any_of(graph_.scans[i_].incoming, fuses);
  }

  // Clearing the store costs less than a history, but all that read the step before must want it.
  void choose_clears(std::vector<Edge*> edges) {
    stream_.clears = stream_.restarts;
    if (stream_.keeps_previous) return;
    std::erase_if(edges, [this](const Edge* edge) { return !comes_before_update(*edge); });
    Restarts wanted;
    for (const Edge* edge : edges) wanted.add(edge->restarts);
    for (const Index period : wanted.periods()) {
      if (std::ranges::all_of(edges, [period](const Edge* edge) { return edge->restarts.covers(period); }))
        stream_.clears.add(period);
    }
  }

  // Whether the store can hold this step for the edge, in that form.
  bool reaches(const Edge& edge, bool packed) {
    if (shares_stage(edge)) return true;
    if (is_blocked_) return stream_.period == 1 || graph_.windows.follow(stream_.period);
    return packed && stream_.period == 1 && !own().read_before_update;
  }

  bool is_better_unpacked(const Edge& edge) const {
    // A step makes its copies before any update, and only its records come after.
    if (!can_pack(stream_, target_) || (shares_stage(edge) && !edge.record)) return false;
    if (!shares_stage(edge) && is_large(graph_, i_, target_)) return true;
    return edge.when.period >= rare_period && updates_write_bits(graph_, i_, target_, uses_);
  }

  void read_own(const Edge& edge, bool packed) {
    (packed ? own().keeps_packed : own().keeps_values) = true;
    (packed ? own().packed_by_window : own().values_by_window) |= !shares_stage(edge) && stream_.period == 1;
  }

  StoreId store_for(const Edge& edge) {
    const bool packed = is_packed(edge.storage);
    if (edge.lag == 0 && !packed && is_better_unpacked(edge) && reaches(edge, true)) {
      read_own(edge, true);
      return copy_for(edge, Store::Origin::unpacked);
    }
    if (edge.lag == 0 ? !reaches(edge, packed) : !reads_previous_in_place(edge))
      return copy_for(edge, Store::Origin::history);
    read_own(edge, packed);
    return i_;
  }

  StoreId copy_for(const Edge& edge, Store::Origin origin) {
    const std::size_t stage = graph_.stage_of(edge);
    const auto [found, is_new] =
        copies_.emplace(std::tuple(stage, origin, edge.lag, edge.restarts.periods()), graph_.stores.size());
    if (is_new)
      graph_.stores.push_back({i_, stage, origin, edge.lag, edge.restarts.periods(), edge.when,
                               static_cast<EdgeId>(&edge - graph_.edges.data())});
    Store& copy = graph_.stores[found->second];
    if (copy.when != edge.when) copy.when = {};
    (is_packed(edge.storage) ? copy.keeps_packed : copy.keeps_values) = true;
    return found->second;
  }

  void choose_history() {
    std::vector<Store*> recalled;
    for (const auto& [key, id] : copies_) {
      if (graph_.stores[id].origin == Store::Origin::history) recalled.push_back(&graph_.stores[id]);
    }
    // A checkpoint takes the latest step from the history, where the store has many.
    stream_.has_history = !recalled.empty() || (is_blocked_ && stream_.keeps_previous);
    if (!stream_.has_history) return;
    stream_.packs_history = can_pack(stream_, target_) &&
                            (is_large(graph_, i_, target_) || std::ranges::any_of(recalled, &Store::keeps_packed));
    (stream_.packs_history ? own().keeps_packed : own().keeps_values) = true;
    for (Store* copy : recalled) copy->keeps_packed = stream_.packs_history;
  }

  Graph& graph_;
  const Target& target_;
  ScanId i_;
  const std::vector<ScanUses>& uses_;
  Stream& stream_;
  bool is_blocked_;
  std::map<std::tuple<std::size_t, Store::Origin, Index, std::set<Index>>, StoreId> copies_;
};

}  // namespace

void choose_stores(Graph& graph, const Target& target) {
  const std::vector<ScanUses> uses = ScanUses::of(graph);
  for (DeliverId i = 0; i < graph.delivers.size(); ++i) {
    if (graph.delivers[i].is_fused) continue;
    graph.edges[graph.delivers[i].edge].storage = storage_for(graph, i, target, uses);
    explain(graph, i, target);
  }
  assign_from_bits(graph, target, uses);
  for (ScanId i = 0; i < graph.scans.size(); ++i) graph.stores.push_back({i, graph.scans[i].stage});
  for (ScanId i = 0; i < graph.scans.size(); ++i) StoreChooser(graph, target, i, uses).choose();
}

}  // namespace gsyn
