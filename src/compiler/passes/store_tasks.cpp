#include "compiler/passes/store_tasks.hpp"

#include "compiler/graph/stores.hpp"
#include "compute/ops/pointwise.hpp"

namespace gsyn {
namespace {

void add(const Stream& stream, Task task, const Schedule& when, TaskList& tasks) {
  tasks.add(on_behalf(*stream.owner, {std::move(task)}, when));
}

void refresh_halo(const Graph& graph, const Store& store, const Schedule& when, TaskList& tasks) {
  if (store.wire) return tasks.start_exchange(store, when);
  const Stream& stream = graph.streams[store.stream];
  if (stream.tiles.cut.any() || stream.halo.empty() || !stream.border.copies_cells()) return;
  const auto fill = [&](const Operand& interior) {
    add(stream, {FillHalo{stream.halo, stream.border}, {}, {interior.with_halo(stream.halo)}}, when, tasks);
  };
  if (store.values.buffer) fill(store.values);
  if (store.packed.buffer) fill(as_cells_of_words(store.packed, stream.type.packing()));
}

// A halo that only the next step reads is exchanged at its start, so that its deliveries overlap with that.
bool refreshes_early(const Store& store) { return store.wire && !store.read_after_update; }

Task unpacking(const Stream& stream, const Operand& packed, const Operand& values) {
  return {PoolPacked::unpacking(stream.type), {packed}, {values}};
}

void recall(const Graph& graph, const Store& copy, TaskList& tasks) {
  const Stream& stream = graph.streams[copy.stream];
  const Operand frame = stream.packs_history ? as_words(graph, copy.packed) : copy.values;
  const Index restarts = copy.restart_periods.empty() ? 0 : *copy.restart_periods.begin();
  const RingRead read{{stream.history_slots}, copy.lag, restarts, stream.has_initial && restarts == 0 ? 1 : 0};
  if (const std::optional<AnyOp>& sets_border = graph.edges[copy.edge].sets_border;
      sets_border && copy.values.buffer && !stream.halo.empty())
    add(stream, {*sets_border, {}, {copy.values.with_halo(stream.halo)}}, copy.when, tasks);
  add(stream, {read, {stream.history}, {frame}}, copy.when, tasks);
  for (const Index period : copy.restart_periods) {
    if (period != restarts) add(stream, {ClearAfterRestart{copy.lag, period}, {}, {frame}}, copy.when, tasks);
  }
}

}  // namespace

void prepare_store(const Graph& graph, ScanId scan, TaskList& tasks) {
  const Store& store = graph.stores[scan];
  const Stream& stream = graph.streams[scan];
  if (!store.read_before_update) return;
  for (const Index period : stream.clears.periods()) {
    if (store.values.buffer) add(stream, {Fill{0}, {}, {store.values}}, Schedule::first_of(period), tasks);
    if (store.packed.buffer)
      add(stream, {Fill{0}, {}, {as_words(graph, store.packed)}}, Schedule::first_of(period), tasks);
  }
  refresh_halo(graph, store, Schedule::holding(refreshes_early(store) ? 1 : stream.clears.grid()), tasks);
}

void publish_store(const Graph& graph, ScanId scan, bool has_values, bool has_packed, TaskList& tasks) {
  const Store& store = graph.stores[scan];
  const Stream& stream = graph.streams[scan];
  // A restart clears a held store within its period.
  const bool is_cleared = store.read_before_update && !stream.clears.empty();
  const Schedule when = Schedule::holding(is_cleared ? 1 : stream.period);
  if (store.values.buffer && !has_values) add(stream, unpacking(stream, store.packed, store.values), when, tasks);
  if (store.packed.buffer && !has_packed)
    add(stream, {PackValues{stream.type}, {store.values}, {store.packed}}, when, tasks);
  if (!refreshes_early(store)) refresh_halo(graph, store, when, tasks);
  if (!stream.has_history) return;
  const Operand frame = stream.packs_history ? as_words(graph, store.packed) : store.values;
  tasks.add_meanwhile({RingWrite{{stream.history_slots}}, {frame}, {stream.history}, {}, {}, stream.owner});
}

void fill_copy(const Graph& graph, const Store& copy, TaskList& tasks) {
  const Stream& stream = graph.streams[copy.stream];
  const bool is_recalled = copy.origin == Store::Origin::history;
  if (is_recalled) recall(graph, copy, tasks);
  if (copy.values.buffer && (!is_recalled || stream.packs_history))
    add(stream, unpacking(stream, is_recalled ? copy.packed : graph.stores[copy.stream].packed, copy.values), copy.when,
        tasks);
  refresh_halo(graph, copy, copy.when, tasks);
}

}  // namespace gsyn
