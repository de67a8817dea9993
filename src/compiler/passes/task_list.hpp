#pragma once

#include "compiler/graph/graph.hpp"

namespace gsyn {

/// A graph's tasks in their order. It ends an exchange of halos as late as it can: before the first task that touches
/// the store.
class TaskList {
 public:
  explicit TaskList(Graph& graph) : graph_(graph) {}

  Index size() const { return std::ssize(graph_.tasks); }
  void add(Task task);
  void add(const Tasks& tasks);
  /// For a task that reads no halo that is under way.
  void add_meanwhile(Task task);

  /// All the tasks of a delivery into `channel`, which keeps `beta` of what it holds.
  void deliver(const Deliver& deliver, const Operand& channel, float beta, const Schedule& when);

  void start_exchange(const Store& store, const Schedule& when);
  void end_exchanges();

 private:
  struct Pending {
    const Store* store;
    Schedule when;

    bool touches(const Operand& operand) const {
      return operand.buffer && (operand.buffer == store->values.buffer || operand.buffer == store->packed.buffer);
    }
  };

  Task located(Task task) const;
  bool is_under_way(const Operand& store) const;
  void end(const Pending& pending);

  Graph& graph_;
  std::vector<Pending> under_way_;
};

}  // namespace gsyn
