// Temporary buffers whose lives do not overlap share a slot of the arena.

#include <map>

#include "compiler/passes/passes.hpp"

namespace gsyn {
namespace {

struct Slot {
  Index bytes = 0;
  std::vector<BufferId> buffers{};
};

// In tasks. The frames of a window are alive through every block of the stages that touch them.
std::vector<Range> lives_of(const Graph& graph) {
  std::vector<Range> lives(graph.buffers.size(), {std::ssize(graph.tasks), 0});
  for (const Stage& stage : graph.stages) {
    for (Index i = stage.tasks.begin; i < stage.tasks.end; ++i) {
      for (const auto* operands : {&graph.tasks[i].inputs, &graph.tasks[i].outputs}) {
        for (const Operand& operand : *operands) {
          if (!operand.buffer) continue;
          const Range used = graph.buffers[*operand.buffer].by_window ? stage.tasks : Range{i, i + 1};
          Range& life = lives[*operand.buffer];
          life = {std::min(life.begin, used.begin), std::max(life.end, used.end)};
        }
      }
    }
  }
  return lives;
}

std::vector<Slot> slots_of(const Graph& graph) {
  const std::vector<Range> lives = lives_of(graph);
  std::vector<Slot> slots;
  std::multimap<Index, BufferId> by_birth;
  for (BufferId id = 0; id < graph.buffers.size(); ++id) {
    if (graph.buffers[id].is_temporary) {
      by_birth.emplace(lives[id].begin, id);
    } else {
      slots.push_back({graph.buffers[id].bytes(), {id}});
    }
  }
  std::multimap<Index, std::size_t> taken;  // by the task from which each is free
  std::vector<std::size_t> free;
  for (const auto& [birth, id] : by_birth) {
    for (; !taken.empty() && taken.begin()->first <= birth; taken.erase(taken.begin()))
      free.push_back(taken.begin()->second);
    const Buffer& buffer = graph.buffers[id];
    // The least growth first, and then the least waste.
    const auto cost = [&](std::size_t i) {
      const bool differs = graph.buffers[slots[i].buffers.front()].zero_halo != buffer.zero_halo;
      return std::tuple(differs, std::max<Index>(buffer.bytes() - slots[i].bytes, 0), slots[i].bytes);
    };
    std::size_t chosen = slots.size();
    if (const auto best = std::ranges::min_element(free, {}, cost); best != free.end() && !std::get<0>(cost(*best))) {
      chosen = *best;
      free.erase(best);
    } else {
      slots.emplace_back();
    }
    slots[chosen].bytes = std::max(slots[chosen].bytes, buffer.bytes());
    slots[chosen].buffers.push_back(id);
    taken.emplace(lives[id].end, chosen);
  }
  return slots;
}

}  // namespace

void allocate(Graph& graph) {
  // The sum stops short of overflow. No device has that much, so the model is refused.
  constexpr Index most_bytes = Index{1} << 62;
  Index end = 0;
  for (const Slot& slot : slots_of(graph)) {
    for (const BufferId id : slot.buffers) graph.buffers[id].offset = end;
    end = std::min(end + round_up(std::min(slot.bytes, most_bytes / 2), Layout::alignment), most_bytes);
  }
  graph.arena_bytes = end;
}

}  // namespace gsyn
