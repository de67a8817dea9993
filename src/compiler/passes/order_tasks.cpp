#include <map>
#include <utility>

#include "compiler/graph/records.hpp"
#include "compiler/passes/circuit_tasks.hpp"
#include "compiler/passes/passes.hpp"
#include "compiler/passes/scan_tasks.hpp"
#include "compiler/passes/store_tasks.hpp"
#include "compute/ops/pointwise.hpp"

namespace gsyn {
namespace {

void write_record(const Graph& graph, const Record& record, const Operand& source, bool is_initial, TaskList& tasks) {
  // A channel that nothing writes is zero, as the queue already is.
  if (graph.locate(source).buffer) tasks.add(record_tasks(graph, record, source, is_initial));
}

class TaskWriter {
 public:
  explicit TaskWriter(Graph& graph)
      : graph_(graph),
        inputs_(graph.scans.size()),
        copies_(graph.scans.size()),
        is_filled_(graph.stores.size()),
        closing_(graph.stages.size()),
        records_(graph.stages.size()) {
    for (const Input& input : graph.inputs) inputs_[input.scan] = &input;
    for (const Edge& edge : graph.edges) {
      if (!edge.record && edge.store && edge.store != edge.stream) copies_[edge.reader].insert(*edge.store);
    }
    for (const Assign& assign : graph.assigns) {
      append(assign.moment == Moment::end ? closing_[graph.scans[assign.scan].stage]
                                          : assigns_[{assign.scan, assign.moment}],
             assign.tasks);
    }
    for (const Record& record : graph.records) records_[record.stage].push_back(&record);
  }

  void write() {
    tasks_.add({graph_.tick, {{graph_.schedules, {}}}, {{graph_.started, {}}, {graph_.clocks, {}}}});
    for (const CircuitGroup& circuit : graph_.circuits) tasks_.add(table_task(graph_, circuit));
    for (std::size_t i = 0; i < graph_.stages.size(); ++i) {
      const Index begin = tasks_.size();
      write_stage(i);
      // Only where stages take a whole window at once does every task come equally often.
      if (!takes_windows(i) || i + 1 == graph_.stages.size() || !takes_windows(i + 1)) tasks_.end_exchanges();
      graph_.stages[i].tasks = {begin, tasks_.size()};
    }
    if (graph_.has_initial_step) write_initial_step();
  }

 private:
  bool takes_windows(std::size_t i) const {
    const Stage& stage = graph_.stages[i];
    return stage.is_blocked && stage.block_steps == graph_.windows.steps && stage.cuts.empty();
  }

  const Tasks& assigns(ScanId scan, Moment moment) { return assigns_[{scan, moment}]; }

  void fill(StoreId copy) {
    if (!is_filled_[copy]) fill_copy(graph_, graph_.stores[copy], tasks_);
    is_filled_[copy] = true;
  }

  // What the scans do before their first delivery.
  void start(std::span<const ScanId> scans) {
    for (const ScanId i : scans) {
      const Scan& scan = graph_.scans[i];
      for (const Index period : scan.restarts.periods()) {
        if (scan.circuit || !restarts_itself(graph_, i))
          tasks_.add(on_behalf(*scan.owner, scan.starts, Schedule::first_of(period)));
      }
      tasks_.add(assigns(i, Moment::start));
      prepare_store(graph_, i, tasks_);
      if (inputs_[i] != nullptr) read_input(graph_, *inputs_[i], tasks_);
    }
    for (const ScanId i : scans) std::ranges::for_each(copies_[i], [this](StoreId copy) { fill(copy); });
    for (const ScanId i : scans) tasks_.add(assigns(i, Moment::before_deliveries));
  }

  // Every delivery of a phase comes before any of its updates, so its scans see each other's previous step.
  void write_phase(std::span<const ScanId> scans) {
    for (const ScanId i : scans) {
      for (const DeliverId id : graph_.scans[i].incoming)
        tasks_.add(on_behalf(*graph_.delivers[id].owner, graph_.delivers[id].preparation, graph_.scans[i].when));
    }
    for (const ScanId i : scans) deliver_to(graph_, i, tasks_);
    // A circuit reads its sources as a delivery does, so it comes before the other updates.
    std::set<std::size_t> circuits;
    for (const ScanId i : scans) {
      const Scan& scan = graph_.scans[i];
      if (scan.circuit && circuits.insert(*scan.circuit).second)
        step_circuit(graph_, graph_.circuits[*scan.circuit],
                     graph_.is_blocked(i) ? std::nullopt : std::optional(scan.phase), tasks_);
    }
    for (const ScanId i : scans) {
      if (graph_.scans[i].fused_into || graph_.scans[i].circuit) continue;
      tasks_.add(assigns(i, Moment::before_update));
      update(graph_, i, inputs_[i], assigns(i, Moment::after_update), tasks_);
    }
  }

  void write_hoisted(std::span<const DeliverId> hoisted) {
    std::set<std::optional<BufferId>> written;
    for (const DeliverId id : hoisted) {
      const Deliver& deliver = graph_.delivers[id];
      if (const Edge& edge = graph_.edges[deliver.edge]; edge.store != edge.stream) fill(*edge.store);
      const Operand& channel = graph_.scans[deliver.scan].channels[deliver.channel];
      tasks_.deliver(deliver, channel, written.insert(channel.buffer).second ? 0 : 1, {});
    }
  }

  void write_stage(std::size_t number) {
    const Stage& stage = graph_.stages[number];
    write_hoisted(stage.hoisted);
    if (stage.is_blocked) {
      for (std::span rest = stage.scans; !rest.empty();) {
        const Scan& scan = graph_.scans[rest[0]];
        const std::span together =
            rest.first(scan.circuit ? graph_.circuits[*scan.circuit].scans.size() : (scan.pooling ? 2 : 1));
        start(together);
        write_phase(together);
        rest = rest.subspan(together.size());
      }
    } else {
      start(stage.scans);
      std::map<Index, std::set<ScanId>> phases;
      for (const ScanId i : stage.scans) phases[graph_.scans[i].phase].insert(i);
      for (const auto& [phase, scans] : phases) write_phase(std::vector(scans.begin(), scans.end()));
    }
    tasks_.add(closing_[number]);
    for (const Record* record : records_[number]) {
      if (record->edge && graph_.edges[*record->edge].store != record->scan) fill(*graph_.edges[*record->edge].store);
      write_record(graph_, *record, record->source, false, tasks_);
    }
  }

  // The channels are still zero.
  void receive_initially(ScanId i) {
    const Scan& scan = graph_.scans[i];
    for (const DeliverId id : scan.incoming) {
      const Deliver& deliver = graph_.delivers[id];
      const Edge& edge = graph_.edges[deliver.edge];
      if (edge.lag > 0) continue;
      if (edge.store != edge.stream) fill_copy(graph_, graph_.stores[*edge.store], tasks_);
      tasks_.deliver(deliver, scan.channels[deliver.channel], 1, {});
    }
  }

  // Neither copies nor the traces of a block hold anything yet.
  Operand initial_source(const Record& record) const {
    Operand source = record.source;
    if (record.edge) source.port = {Port::Kind::activity, record.scan, 0, source.port->origin};
    if (!source.port || source.port->kind != Port::Kind::state) return source;
    return graph_.scans[record.scan].states[source.port->index].crop(source.port->origin, source.layout.extent);
  }

  // Its clock stands one step before the first.
  void write_initial_step() {
    const Index begin = tasks_.size();
    const Tick& tick = graph_.tick;
    for (Index i = 0; i < tick.clock_count(); ++i) {
      const Operand clock{graph_.clocks, {.extent = {}, .stride = {}, .offset = i * tick.clock_stride}};
      tasks_.add({SetClock{{-1, 0, tick.first_element, -1}}, {}, {clock}});
    }
    std::multimap<std::pair<bool, Index>, ScanId> order;
    for (ScanId i = 0; i < graph_.scans.size(); ++i) {
      const Scan& scan = graph_.scans[i];
      // Until its first exchange, a halo has the border where the cells of other tiles belong.
      if (!scan.initial && graph_.stores[i].wire) publish_store(graph_, i, true, true, tasks_);
      if (scan.initial) order.emplace(std::pair(scan.initial->receives, scan.initial->receives ? scan.phase : 0), i);
    }
    for (const auto& [rank, i] : order) {
      if (rank.first) receive_initially(i);
      tasks_.add(graph_.scans[i].initial->tasks);
      publish_store(graph_, i, true, false, tasks_);
    }
    for (const Record& record : graph_.records) {
      if (record.has_initial) write_record(graph_, record, initial_source(record), true, tasks_);
    }
    tasks_.end_exchanges();
    graph_.initial_tasks = {begin, tasks_.size()};
    for (Task& task : std::span(graph_.tasks).subspan(begin)) task.when = Schedule::never();
  }

  Graph& graph_;
  TaskList tasks_{graph_};
  std::vector<const Input*> inputs_;
  std::vector<std::set<StoreId>> copies_;  // that each scan's edges read
  std::vector<bool> is_filled_;
  std::map<std::pair<ScanId, Moment>, Tasks> assigns_;
  std::vector<Tasks> closing_;  // of each stage: the Assigns at the end of a step, in the graph's order
  std::vector<std::vector<const Record*>> records_;
};

}  // namespace

void order_tasks(Graph& graph, const Target& /*target*/) { TaskWriter(graph).write(); }

}  // namespace gsyn
