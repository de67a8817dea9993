#include "engine/courier.hpp"

namespace gsyn {

Courier::Courier(const Plan& plan, const Seat& seat, Backend& backend, Group& ranks)
    : backend_(backend), ranks_(ranks) {
  for (const BufferId buffer : buffers_of(plan))
    mirrors_[buffer] = backend.allocate_staging(plan.buffers[buffer].bytes);
  for (const auto* tasks : {&plan.setup, &plan.tasks}) {
    for (const Task& task : *tasks) {
      if (task.op.is<SumOverRanks>()) groups_[task.op.as<SumOverRanks>().axes.to_ulong()];
    }
  }
  for (auto& [axes, group] : groups_) group = ranks.subgroup(seat.index(~SplitAxes(axes)));
}

std::set<BufferId> Courier::buffers_of(const Plan& plan) {
  std::set<BufferId> buffers;
  for (const auto* tasks : {&plan.setup, &plan.tasks}) {
    for (const Task& task : *tasks) {
      if (needs_host(task.op)) buffers.insert(*task.outputs[0].buffer);
    }
  }
  return buffers;
}

void Courier::run(const Task& task, std::byte* device, Index steps) {
  const BufferId buffer = *task.outputs[0].buffer;
  std::byte* host = mirrors_.at(buffer).get();
  if (task.op.is<SendMail>()) {
    const Mail& mail = *task.op.as<SendMail>().mail;
    backend_.download(host, device, mail.sent.end * steps * mail.entry_bytes);
    outgoing_.push_back({&mail, buffer, steps * mail.entry_bytes, backend_.fence()});
    // A GPU is first given the work that it can do meanwhile.
    if (backend_.device() == Device::cpu) post_all();
    return;
  }
  // No rank waits while it holds back a message, so none can wait for ever.
  post_all();
  if (task.op.is<SumOverRanks>())
    return sum(task.op.as<SumOverRanks>(), host, device, steps * task.op.as<SumOverRanks>().bytes);
  const Mail& mail = *task.op.as<AwaitMail>().mail;
  posted_.at(&mail)->wait();
  const Index first = mail.received.begin * steps * mail.entry_bytes;
  backend_.upload(device + first, host + first, mail.received.size() * steps * mail.entry_bytes);
}

void Courier::post_all() {
  for (; !outgoing_.empty(); outgoing_.pop_front()) {
    const Outgoing& next = outgoing_.front();
    const std::shared_ptr<std::byte>& mirror = mirrors_.at(next.buffer);
    const auto messages = [&](const std::vector<Mail::Parcel>& parcels) {
      std::vector<Group::Message> all;
      all.reserve(parcels.size());
      for (const Mail::Parcel& parcel : parcels) {
        all.push_back({parcel.peer,
                       {mirror.get() + parcel.entries.begin * next.entry_bytes,
                        mirror.get() + parcel.entries.end * next.entry_bytes}});
      }
      return all;
    };
    next.downloaded();
    posted_[next.mail] = ranks_.post(messages(next.mail->sends), messages(next.mail->receives), mirror);
  }
}

void Courier::sum(const SumOverRanks& op, std::byte* host, std::byte* device, Index bytes) {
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
