// Numbers the members, flags and sums of each circuit, and gives it a table, a ring and a history in place of the
// buffers of its connections.

#include <omp.h>

#include <map>

#include "compiler/passes/passes.hpp"
#include "compute/ops/circuit.hpp"
#include "compute/ops/traits.hpp"

namespace gsyn {
namespace {

// The neuron updates, or as much other work, that make a thread worth waiting for in each round.
constexpr Index least_part_work = 8192;
// A synapse's share of that, at usual rates.
constexpr Index synapses_per_update = 1024;

class Layouter {
 public:
  Layouter(Graph& graph, const Target& target, CircuitGroup& group)
      : graph_(graph), target_(target), group_(group), is_blocked_(graph.is_blocked(group.scans[0])) {}

  void lay_out() {
    order_members();
    for (const DeliverId id : group_.delivers) {
      std::vector<std::size_t>& channels = circuit_.members[post_of(id)].channels;
      if (std::ranges::count(channels, graph_.delivers[id].channel) == 0)
        channels.push_back(graph_.delivers[id].channel);
    }
    number_members();
    std::ranges::for_each(group_.delivers, std::bind_front(&Layouter::add_projection, this));
    choose_levels();
    choose_sizes();
    add_buffers();
    group_.circuit = std::make_shared<const Circuit>(std::move(circuit_));
  }

 private:
  // Each task needs its members in a row, with the sources last. Step by step, there is a task for each phase.
  void order_members() {
    for (const ScanId i : group_.scans) group_.members.push_back({i, {}, graph_.scans[i].phase});
    for (const EdgeId id : group_.sources)
      group_.members.push_back({graph_.edges[id].stream, id, graph_.scans[graph_.edges[id].reader].phase});
    if (!is_blocked_) std::ranges::stable_sort(group_.members, {}, &CircuitGroup::Member::phase);
    for (const CircuitGroup::Member& member : group_.members) {
      numbers_[{member.stream, member.edge ? graph_.edges[*member.edge].lag : -1}] = circuit_.members.size();
      Circuit::Member& own = circuit_.members.emplace_back();
      own.neurons = graph_.streams[member.stream].extent.per_sample();
      if (!member.edge) own.update = traits_of(graph_.scans[member.stream].update).update;
    }
  }

  std::size_t post_of(DeliverId id) const { return numbers_.at({graph_.delivers[id].scan, -1}); }

  void number_members() {
    CircuitMemory& shape = circuit_.shape;
    Index sums = 0;
    Index groups = 0;
    for (std::size_t m = 0; m < circuit_.members.size(); ++m) {
      Circuit::Member& own = circuit_.members[m];
      const ScanId stream = group_.members[m].stream;
      const SplitAxes cut = graph_.streams[stream].tiles.cut;
      const Index words = ceil_div(target_.tile().streams[stream].extent.per_sample(), CircuitMemory::word_bits);
      own.words = {shape.words, shape.words + words * graph_.coords.count(cut)};
      own.own_words.begin = shape.words + words * graph_.coords.index(cut);
      own.own_words.end = own.own_words.begin + ceil_div(own.neurons, CircuitMemory::word_bits);
      if (cut.any()) own.flags = flags_of(graph_.streams[stream], words);
      group_.has_wire |= cut.any();
      std::ranges::sort(own.channels);
      own.first_cell = shape.cells;
      own.first_sum = sums;
      own.first_group = groups;
      shape.words = own.words.end;
      shape.cells += std::ssize(own.channels) * own.padded_neurons();
      sums += std::ssize(own.channels);
      if (own.update) groups += own.groups();
    }
  }

  std::vector<std::int32_t> flags_of(const Stream& stream, Index tile_words) const {
    const Dims whole = Dims::of(1, stream.tiles.whole, stream.extent.f);
    std::vector<std::int32_t> flags(whole.count());
    for (Index rank = 0; rank < graph_.coords.split.ranks(); ++rank) {
      const RankCoords coords = RankCoords::of(graph_.coords.split, rank);
      if (!coords.is_owner(stream.tiles.cut)) continue;
      const Cells cells = coords.cells(stream.tiles.partition);
      const Dims tile = Dims::of(1, space_of(cells), whole.f);
      const TileNumbers numbers = TileNumbers::of(whole, Dims::of(0, corner_of(cells), 0), tile);
      const Index first = coords.index(stream.tiles.cut) * tile_words * CircuitMemory::word_bits;
      for (Index i = 0; i < tile.count(); ++i) flags[numbers(i)] = static_cast<std::int32_t>(first + i);
    }
    return flags;
  }

  void add_projection(DeliverId id) {
    const Deliver& deliver = graph_.delivers[id];
    const Edge& edge = graph_.edges[deliver.edge];
    const bool is_own = numbers_.contains({edge.stream, -1});
    const std::vector<std::size_t>& channels = circuit_.members[post_of(id)].channels;
    const Weights& weights = *graph_.buffers[*deliver.weights.buffer].weights;
    const Weights& whole = weights.whole ? *weights.whole : weights;
    Circuit::Projection& own = circuit_.projections.emplace_back(Circuit::Projection{
        traits_of(deliver.task.op).listed_synapses->wiring, numbers_.at({edge.stream, is_own ? -1 : edge.lag}),
        post_of(id), std::ranges::find(channels, deliver.channel) - channels.begin(), is_own ? edge.lag : 0,
        deliver.scale() * graph_.streams[edge.stream].type.unit});
    if (!whole.adapts) own.drawn = whole.drawn;
    if (own.drawn || weights.whole) own.bound = [&whole] { return whole.bound(); };
    circuit_.longest_lag = std::max(circuit_.longest_lag, own.lag + own.wiring->delays().back());
  }

  void choose_levels() {
    std::vector<Circuit::Member>& members = circuit_.members;
    for (std::size_t m = 1; m < members.size(); ++m) {
      const auto comes_at_once = [&](const Circuit::Projection& each) {
        const Circuit::Member& pre = members[each.pre];
        return each.post == m && each.pre < m && pre.update && pre.level == members[m - 1].level &&
               each.lag + each.wiring->delays().front() == 0;
      };
      members[m].level =
          members[m - 1].level + (is_blocked_ && std::ranges::any_of(circuit_.projections, comes_at_once) ? 1 : 0);
    }
  }

  // Sources are a round ahead, and threads or warps may send while others still take the round's sums.
  void choose_sizes() {
    CircuitMemory& shape = circuit_.shape;
    const Index steps = circuit_.round_steps = std::min(group_.round_steps, graph_.block_steps(group_.scans[0]));
    shape.batch = graph_.streams[group_.scans[0]].extent.n;
    shape.restart_period = group_.restart_period;
    Index past = circuit_.longest_lag;
    for (const ScanId i : group_.scans) past = std::max(past, graph_.streams[i].past_steps);
    shape.history_slots = static_cast<int>(std::min<Index>(past + 3 * steps, std::numeric_limits<int>::max()));
    for (const Circuit::Projection& each : circuit_.projections) {
      const Index rounds = circuit_.members[each.pre].update ? 1 : 2;
      shape.slots = std::max(shape.slots, static_cast<int>(each.lag + each.wiring->delays().back() + rounds * steps));
    }
    const Index threads = target_.router().device() == Device::cpu ? omp_get_max_threads() : 1;
    const Index work =
        shape.batch * steps * (circuit_.groups() * Circuit::part_neurons + circuit_.synapses() / synapses_per_update);
    const Index parts = std::min({threads, circuit_.groups(), work / least_part_work});
    circuit_.parts = parts > shape.batch ? parts : 1;
  }

  void add_buffers() {
    const CircuitMemory& shape = circuit_.shape;
    const Part& owner = *graph_.scans[group_.scans[0]].owner;
    Buffers& buffers = graph_.buffers;
    const auto add_words = [&](std::initializer_list<Index> extents) {
      return buffers.add_tensor({1, 1, 1, 1, checked_count(std::span(extents))}, owner);
    };
    group_.operands = {add_words({shape.batch, shape.slots, shape.cells, 2}),
                       add_words({shape.history_slots, shape.batch, shape.words}),
                       {buffers.add(circuit_.table_bytes(), &owner), {}},
                       group_.has_wire ? add_words({circuit_.round_steps, shape.batch, shape.words}) : Operand{}};
    Buffer& table = buffers[*group_.operands[Circuit::table].buffer];
    table.is_built = true;
    for (std::size_t i = 0; i < group_.delivers.size(); ++i) {
      const Deliver& deliver = graph_.delivers[group_.delivers[i]];
      table.shares.emplace_back(deliver.owner,
                                circuit_.projections[i].wiring->count() * Index{sizeof(CircuitMemory::Link)});
      buffers[*graph_.connections[deliver.connection].history.buffer] = {};
    }
  }

  Graph& graph_;
  const Target& target_;
  CircuitGroup& group_;
  bool is_blocked_;
  Circuit circuit_;
  std::map<std::pair<ScanId, Index>, std::size_t> numbers_;  // of the members, by stream and the lag of a source
};

// The tables of the connections, and the weights that can be drawn, unless something else needs them.
void drop_unused_buffers(Graph& graph) {
  std::set<std::optional<BufferId>> used;
  const auto use = [&used](const Tasks& tasks) {
    for (const Task& task : tasks) {
      for (const auto* operands : {&task.inputs, &task.outputs}) {
        for (const Operand& operand : *operands) used.insert(operand.buffer);
      }
    }
  };
  use(graph.setup);
  for (const Assign& assign : graph.assigns) use(assign.tasks);
  for (const Record& record : graph.records) used.insert(record.source.buffer);
  for (const Deliver& deliver : graph.delivers) {
    if (!deliver.is_fused) use({deliver.task});
  }
  for (const CircuitGroup& group : graph.circuits) {
    for (std::size_t i = 0; i < group.delivers.size(); ++i) {
      const Deliver& deliver = graph.delivers[group.delivers[i]];
      if (graph.host_writes_states || !group.circuit->projections[i].drawn) used.insert(deliver.weights.buffer);
      for (const Operand& operand : {deliver.weights, deliver.task.inputs[Sparse::table]}) {
        if (!used.contains(operand.buffer)) graph.buffers[*operand.buffer] = {};
      }
    }
  }
}

}  // namespace

void lay_out_circuits(Graph& graph, const Target& target) {
  for (CircuitGroup& group : graph.circuits) Layouter(graph, target, group).lay_out();
  drop_unused_buffers(graph);
}

}  // namespace gsyn
