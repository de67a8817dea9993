#pragma once

#include "compute/cpu/event_sums.hpp"
#include "compute/ops/kernel_table.hpp"

namespace gsyn::cpu {

/// How many of `count` pieces of work, each of `rows`, one thread takes at once: enough to fill EventSums::sum, as far
/// as that leaves work for every thread. It changes no result.
Index rows_together(Index count, Index rows);

/// A delivery by events which, if it is adaptive, hands blocks with many active inputs to oneDNN.
class EventDelivery {
 public:
  /// `signature` is that of the plain delivery `op`. It sets up everything of `kernel` but its launch. Gives null where
  /// the method cannot take the op.
  static std::shared_ptr<const EventDelivery> plan(const KernelTable& table, Method method, const AnyOp& op,
                                                   const ImplicitGemm& gemm, const Signature& signature,
                                                   Kernel& kernel);

  EventDelivery(std::optional<Kernel> dense, const ImplicitGemm& gemm, const Signature& signature, Kernel& kernel);

  const EventSums& sums() const { return sums_; }
  /// Gives nothing where this block should go to `deliver_densely`.
  std::optional<EventSums::Pass> start(const Binding& io) const;
  /// One step, with the planned blend. The activity and the weights are the first inputs of `io`.
  void deliver_densely(const Binding& io, Index step, const View<float>& out) const;

 private:
  std::optional<Kernel> dense_;
  EventSums sums_;
  Storage storage_;
  Index unpacked_offset_ = -1;
};

}  // namespace gsyn::cpu
