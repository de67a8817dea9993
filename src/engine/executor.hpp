#pragma once

#include <map>
#include <vector>

#include "engine/program.hpp"

namespace gsyn {

/// Owns a program's device memory and queues its steps.
class Executor {
 public:
  /// Allocates, loads the weights and runs the set-up tasks.
  Executor(const Model& model, const Program& program, Context& context);

  /// Queues `count` more steps, and does not wait for them.
  void advance(Index count);
  Index steps_queued() const { return step_; }
  std::byte* address(BufferId buffer) const { return buffers_[buffer].get(); }

 private:
  /// Which cadences are due on a step, and how many such steps follow each other.
  using Pattern = std::pair<std::vector<bool>, Index>;

  Memory allocate(Index bytes);
  void write(BufferId buffer, const void* host, Index bytes);
  Binding bind(const Task& task, const Kernel& kernel);
  std::vector<bool> due_at(Index step) const;
  const Context::Action& graph_for(const Pattern& pattern);

  const Program& program_;
  Context& context_;
  std::vector<Memory> buffers_;
  std::vector<Memory> packed_weights_;
  Memory scratch_;
  std::vector<Binding> bindings_;
  std::vector<Cadence> cadences_;
  std::map<Pattern, Context::Action> graphs_;
  Index step_ = 0;
};

}  // namespace gsyn
