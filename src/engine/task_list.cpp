#include "engine/task_list.hpp"

#include <utility>

namespace gsyn {
namespace {

bool has_peers(const Mail& mail) { return !mail.sends.empty() || !mail.receives.empty(); }

}  // namespace

Tasks sum_over_ranks(const Operand& array, SplitAxes axes) {
  if (axes.none()) return {};
  return {{SumOverRanks{axes, array.layout.bytes()}, {}, {array}}};
}

void TaskList::add(Task task, const Part* owner, Cadence when) {
  for (const Exchange& exchange : std::exchange(under_way_, {})) {
    const auto touched = [&exchange](const Operand& operand) { return exchange.touches(operand); };
    if (std::ranges::any_of(task.inputs, touched) || std::ranges::any_of(task.outputs, touched)) {
      end(exchange);
    } else {
      under_way_.push_back(exchange);
    }
  }
  add_meanwhile(std::move(task), owner, when);
}

void TaskList::append(const Tasks& more) {
  for (const Task& task : more) add(task, task.owner, task.when);
}

void TaskList::add_meanwhile(Task task, const Part* owner, Cadence when) {
  task.owner = owner;
  task.when = when;
  tasks_.push_back(std::move(task));
}

void TaskList::start_exchange(const SharedStore& store, const Part* owner, Cadence when) {
  send(store.wire, store.values, store.bits, owner, when);
  under_way_.push_back({&store, owner, when});
}

bool TaskList::is_under_way(const Operand& store) const {
  return std::ranges::any_of(under_way_, [&store](const Exchange& exchange) {
    return exchange.touches(store) && !exchange.store->wire.mail->receives.empty();
  });
}

void TaskList::end_exchanges() {
  for (const Exchange& exchange : std::exchange(under_way_, {})) end(exchange);
}

void TaskList::fold(const WirePlacement& wire, const Operand& spill, const Operand& channel, float beta,
                    const Part* owner, Cadence when) {
  send(wire, spill, {}, owner, when);
  await(wire, owner, when);
  add({SumCells{}, {wire.buffer, wire.unpacked}, {channel}, {1, beta}}, owner, when);
}

void TaskList::send(const WirePlacement& wire, const Operand& values, const Operand& bits, const Part* owner,
                    Cadence when) {
  const Range entries{0, wire.mail->received.begin};
  if (entries.size() > 0) add({PackCells{wire.wire, entries}, {values, bits, wire.packed}, {wire.buffer}}, owner, when);
  if (has_peers(*wire.mail)) add_meanwhile({SendMail{wire.mail}, {}, {wire.buffer}}, owner, when);
}

void TaskList::await(const WirePlacement& wire, const Part* owner, Cadence when) {
  if (has_peers(*wire.mail)) add_meanwhile({AwaitMail{wire.mail}, {}, {wire.buffer}}, owner, when);
}

void TaskList::end(const Exchange& exchange) {
  const SharedStore& store = *exchange.store;
  const WirePlacement& wire = store.wire;
  await(wire, exchange.owner, exchange.when);
  const Range entries{wire.mail->sent.end, wire.mail->received.end};
  if (entries.size() == 0) return;
  add_meanwhile({UnpackCells{wire.wire, entries}, {wire.buffer, wire.unpacked}, {store.values, store.bits}},
                exchange.owner, exchange.when);
}

}  // namespace gsyn
