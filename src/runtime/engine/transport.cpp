#include "runtime/engine/transport.hpp"

#include "compiler/driver/program.hpp"

namespace gsyn {

Traffic Traffic::of(const Graph& graph) {
  Traffic traffic;
  for (const Stage& stage : graph.stages) {
    for (const Task& task : std::span(graph.tasks).subspan(stage.tasks.begin, stage.tasks.size())) {
      const Exchange* exchange = task.op.is<StartExchange>() ? task.op.as<StartExchange>().exchange.get() : nullptr;
      if (exchange == nullptr && !task.op.is<SumOverRanks>()) continue;
      const Index bytes =
          exchange != nullptr ? exchange->sent.size() * exchange->entry_bytes : task.op.as<SumOverRanks>().bytes;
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
