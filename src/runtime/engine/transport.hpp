#pragma once

#include <deque>
#include <map>

#include "compiler/graph/exchange.hpp"
#include "compiler/graph/graph.hpp"
#include "compute/ops/backend.hpp"
#include "runtime/ranks/group.hpp"

namespace gsyn {

/// What a rank sends in an average step.
struct Traffic {
  double bytes = 0;
  double exchanges = 0;       ///< the times that it waits for others
  bool lists_spikes = false;  ///< whose bytes are not known in advance

  static Traffic of(const Graph& graph);
};

/// Does the ops that need the host. Everything passes through a mirror of its buffer in pinned memory.
class Transport {
 public:
  Transport(const Graph& graph, Backend& backend, Group& ranks);

  /// `device` is the address of the task's buffer.
  void run(const Task& task, std::byte* device, Index steps);

 private:
  struct Outgoing {
    const Exchange* exchange = nullptr;
    BufferId buffer = 0;
    Index entry_bytes = 0;
    Backend::Action downloaded;
  };

  void post_all();
  void gather(const GatherSpikes& op, std::byte* host, std::byte* device, Index steps);
  void sum(const SumOverRanks& op, std::byte* host, std::byte* device, Index bytes);

  Backend& backend_;
  Group& ranks_;
  std::map<BufferId, std::shared_ptr<std::byte>> mirrors_;
  std::map<unsigned long, std::unique_ptr<Group>> groups_;  ///< by the axes along which their ranks differ
  std::deque<Outgoing> outgoing_;
  std::map<const Exchange*, std::unique_ptr<Group::Post>> posted_;
};

}  // namespace gsyn
