#pragma once

// The tasks of one path: forwards, back to its pre layer, and to its weights.

#include "compiler/training/unrolling.hpp"

namespace gsyn {

/// A scan's channels for one span of steps. One that nothing has written is absent.
class Channels {
 public:
  /// Deliveries that are computed `again` are not counted.
  Channels(Unrolling& unrolling, ScanId scan, Range span, bool again = false);

  /// Adds the path's result and its bias. The paths of a loop must come in the same order for every chunk.
  void deliver(const Path& path, Range steps);
  const std::vector<Operand>& operands() const { return operands_; }

 private:
  Unrolling* unrolling_;
  ScanId scan_;
  Range span_;
  bool again_;
  std::vector<Operand> operands_;
  std::vector<const Path*> first_writers_;
};

/// What each element of a path's activity counts for, as that is stored.
double gain_of(const Unrolling& unrolling, const Path& path);

/// Writes, or with a `beta` of 1 adds, the gradient that a path passes from these steps of its channel to `pre`, which
/// is absent if it passes none. With statistics, it also takes the gradients of the scale and the shift.
void pass_gradient(Unrolling& unrolling, const Path& path, Range steps, const Operand& channel, const Operand& pre,
                   double beta);
/// Makes the path part of an UpdateGradient, whose task has its other outputs.
void add_inner_product(const Unrolling& unrolling, const Path& path, Task& task);
/// Adds to the gradients of whatever the path trains.
void add_weight_gradients(Unrolling& unrolling, const Path& path, Range steps, const Operand& channel);

}  // namespace gsyn
