#include "runtime/engine/transport.hpp"

#include <bit>

#include "compiler/driver/program.hpp"
#include "compute/ops/circuit.hpp"

namespace gsyn {

Traffic Traffic::of(const Graph& graph) {
  Traffic traffic;
  for (const Stage& stage : graph.stages) {
    for (const Task& task : std::span(graph.tasks).subspan(stage.tasks.begin, stage.tasks.size())) {
      const Exchange* exchange = task.op.is<StartExchange>() ? task.op.as<StartExchange>().exchange.get() : nullptr;
      if (!task.is_message || task.op.is<FinishExchange>()) continue;
      traffic.lists_spikes |= task.op.is<GatherSpikes>();
      Index bytes = task.op.is<SumOverRanks>() ? task.op.as<SumOverRanks>().bytes : 0;
      if (exchange != nullptr) bytes = exchange->sent.size() * exchange->entry_bytes;
      traffic.bytes += static_cast<double>(bytes) / static_cast<double>(task.when.period);
      traffic.exchanges += 1 / static_cast<double>(task.when.period == 1 ? stage.block_steps : task.when.period);
    }
  }
  return traffic;
}

Transport::Transport(const Graph& graph, Backend& backend, Group& ranks) : backend_(backend), ranks_(ranks) {
  for (const BufferId buffer : message_buffers(graph))
    mirrors_[buffer] = backend.allocate_staging(graph.buffers[buffer].bytes());
  for (const auto* tasks : {&graph.setup, &graph.tasks}) {
    for (const Task& task : *tasks) {
      if (task.op.is<SumOverRanks>()) groups_[task.op.as<SumOverRanks>().axes.to_ulong()];
      if (task.op.is<GatherSpikes>()) groups_[(~batch_axis).to_ulong()];
    }
  }
  for (auto& [axes, group] : groups_) group = ranks.subgroup(graph.coords.index(~SplitAxes(axes)));
}

void Transport::run(const Task& task, std::byte* device, Index steps) {
  const BufferId buffer = *task.outputs[0].buffer;
  std::byte* host = mirrors_.at(buffer).get();
  if (task.op.is<StartExchange>()) {
    const Exchange& exchange = *task.op.as<StartExchange>().exchange;
    backend_.download(host, device, exchange.sent.end * steps * exchange.entry_bytes);
    outgoing_.push_back({&exchange, buffer, steps * exchange.entry_bytes, backend_.fence()});
    // A GPU is first given the work that it can do meanwhile.
    if (backend_.device() == Device::cpu) post_all();
    return;
  }
  // No rank waits while it holds back a message, so none can wait for ever.
  post_all();
  if (task.op.is<SumOverRanks>())
    return sum(task.op.as<SumOverRanks>(), host, device, steps * task.op.as<SumOverRanks>().bytes);
  if (task.op.is<GatherSpikes>()) return gather(task.op.as<GatherSpikes>(), host, device, steps);
  const Exchange& exchange = *task.op.as<FinishExchange>().exchange;
  posted_.at(&exchange)->wait();
  const Index first = exchange.received.begin * steps * exchange.entry_bytes;
  backend_.upload(device + first, host + first, exchange.received.size() * steps * exchange.entry_bytes);
}

void Transport::post_all() {
  for (; !outgoing_.empty(); outgoing_.pop_front()) {
    const Outgoing& next = outgoing_.front();
    const std::shared_ptr<std::byte>& mirror = mirrors_.at(next.buffer);
    const auto messages = [&](const std::vector<Exchange::Message>& planned) {
      std::vector<Group::Message> all;
      all.reserve(planned.size());
      for (const Exchange::Message& message : planned) {
        all.push_back({message.peer,
                       {mirror.get() + message.entries.begin * next.entry_bytes,
                        mirror.get() + message.entries.end * next.entry_bytes}});
      }
      return all;
    };
    next.downloaded();
    posted_[next.exchange] = ranks_.post(messages(next.exchange->sends), messages(next.exchange->receives), mirror);
  }
}

// A spike's number is that of its flag on the wire.
void Transport::gather(const GatherSpikes& op, std::byte* host, std::byte* device, Index steps) {
  constexpr Index word_bits = CircuitMemory::word_bits;
  const Circuit& circuit = *op.circuit;
  const Index words = steps * circuit.shape.batch * circuit.shape.words;
  backend_.download(host, device, float_bytes(words));
  backend_.finish();
  auto* flags = reinterpret_cast<std::uint32_t*>(host);
  std::vector<Index> own;
  for (Index frame = 0; frame < words; frame += circuit.shape.words) {
    for (const Circuit::Member& member : std::span(circuit.members).subspan(op.members.begin, op.members.size())) {
      if (member.flags.empty()) continue;
      for (Index word = frame + member.own_words.begin; word < frame + member.own_words.end; ++word) {
        for (std::uint32_t left = flags[word]; left != 0; left &= left - 1)
          own.push_back(word * word_bits + std::countr_zero(left));
      }
      std::fill_n(flags + frame + member.words.begin, member.words.size(), 0);
    }
  }
  for (const Index spike : groups_.at((~batch_axis).to_ulong())->gather_everywhere(own))
    flags[spike / word_bits] |= 1U << spike % word_bits;
  backend_.upload(device, host, float_bytes(words));
}

void Transport::sum(const SumOverRanks& op, std::byte* host, std::byte* device, Index bytes) {
  backend_.download(host, device, bytes);
  backend_.finish();
  Group& group = *groups_.at(op.axes.to_ulong());
  if (op.of_doubles) {
    group.sum(std::span(reinterpret_cast<double*>(host), bytes / sizeof(double)));
  } else {
    group.sum(std::span(reinterpret_cast<float*>(host), bytes / sizeof(float)));
  }
  backend_.upload(device, host, bytes);
}

}  // namespace gsyn
