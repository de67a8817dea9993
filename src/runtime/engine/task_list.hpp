#pragma once

#include "runtime/engine/placement.hpp"

namespace gsyn {

using Tasks = std::vector<Task>;

/// Adds up a packed array of floats over ranks. It gives no task where there is only one.
Tasks sum_over_ranks(const Operand& array, SplitAxes axes);

/// Tasks in their order. It ends an exchange of halos as late as it can: before the first task that touches the store.
class TaskList {
 public:
  explicit TaskList(Tasks& tasks) : tasks_(tasks) {}

  void add(Task task, const Part* owner, Schedule when = {});
  void append(const Tasks& more);
  /// For a task that reads no halo that is under way.
  void add_meanwhile(Task task, const Part* owner, Schedule when = {});

  void start_exchange(const SharedStore& store, const Part* owner, Schedule when);
  bool is_under_way(const Operand& store) const;
  void end_exchanges();
  /// Brings a spill's cells to their tiles, and adds them up there.
  void fold(const WirePlacement& wire, const Operand& partial_sums, const Operand& channel, float beta,
            const Part* owner, Schedule when);

 private:
  struct Pending {
    const SharedStore* store;
    const Part* owner;
    Schedule when;

    bool touches(const Operand& operand) const {
      return operand.buffer && (operand.buffer == store->values.buffer || operand.buffer == store->bits.buffer);
    }
  };

  void send(const WirePlacement& wire, const Operand& values, const Operand& bits, const Part* owner, Schedule when);
  void await(const WirePlacement& wire, const Part* owner, Schedule when);
  void end(const Pending& pending);

  Tasks& tasks_;
  std::vector<Pending> under_way_;
};

}  // namespace gsyn
