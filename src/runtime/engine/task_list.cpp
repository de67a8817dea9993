#include "runtime/engine/task_list.hpp"

#include <utility>

namespace gsyn {
namespace {

bool has_peers(const Exchange& exchange) { return !exchange.sends.empty() || !exchange.receives.empty(); }

}  // namespace

Tasks sum_over_ranks(const Operand& array, SplitAxes axes) {
  if (axes.none()) return {};
  return {{SumOverRanks{axes, array.layout.bytes()}, {}, {array}}};
}

void TaskList::add(Task task, const Part* owner, Schedule when) {
  for (const Pending& pending : std::exchange(under_way_, {})) {
    const auto touched = [&pending](const Operand& operand) { return pending.touches(operand); };
    if (std::ranges::any_of(task.inputs, touched) || std::ranges::any_of(task.outputs, touched)) {
      end(pending);
    } else {
      under_way_.push_back(pending);
    }
  }
  add_meanwhile(std::move(task), owner, when);
}

void TaskList::append(const Tasks& more) {
  for (const Task& task : more) add(task, task.owner, task.when);
}

void TaskList::add_meanwhile(Task task, const Part* owner, Schedule when) {
  task.owner = owner;
  task.when = when;
  tasks_.push_back(std::move(task));
}

void TaskList::start_exchange(const SharedStore& store, const Part* owner, Schedule when) {
  send(store.wire, store.values, store.bits, owner, when);
  under_way_.push_back({&store, owner, when});
}

bool TaskList::is_under_way(const Operand& store) const {
  return std::ranges::any_of(under_way_, [&store](const Pending& pending) {
    return pending.touches(store) && !pending.store->wire.exchange->receives.empty();
  });
}

void TaskList::end_exchanges() {
  for (const Pending& pending : std::exchange(under_way_, {})) end(pending);
}

void TaskList::fold(const WirePlacement& wire, const Operand& partial_sums, const Operand& channel, float beta,
                    const Part* owner, Schedule when) {
  send(wire, partial_sums, {}, owner, when);
  await(wire, owner, when);
  add({SumCells{}, {wire.buffer, wire.unpacked}, {channel}, {1, beta}}, owner, when);
}

void TaskList::send(const WirePlacement& wire, const Operand& values, const Operand& bits, const Part* owner,
                    Schedule when) {
  const Range entries{0, wire.exchange->received.begin};
  if (entries.size() > 0) add({PackCells{wire.wire, entries}, {values, bits, wire.packed}, {wire.buffer}}, owner, when);
  if (has_peers(*wire.exchange)) add_meanwhile({StartExchange{wire.exchange}, {}, {wire.buffer}}, owner, when);
}

void TaskList::await(const WirePlacement& wire, const Part* owner, Schedule when) {
  if (has_peers(*wire.exchange)) add_meanwhile({FinishExchange{wire.exchange}, {}, {wire.buffer}}, owner, when);
}

void TaskList::end(const Pending& pending) {
  const SharedStore& store = *pending.store;
  const WirePlacement& wire = store.wire;
  await(wire, pending.owner, pending.when);
  const Range entries{wire.exchange->sent.end, wire.exchange->received.end};
  if (entries.size() == 0) return;
  add_meanwhile({UnpackCells{wire.wire, entries}, {wire.buffer, wire.unpacked}, {store.values, store.bits}},
                pending.owner, pending.when);
}

}  // namespace gsyn
