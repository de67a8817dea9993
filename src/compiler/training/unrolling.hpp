#pragma once

// A training's graph is unrolled: its tasks are those of one batch from first to last, and each names its own steps.
// Every stream keeps the frames of the whole sample, as bits where it can. So do the channels of the last steps, as far
// as a fixed amount of memory goes. All else is computed again for one span of steps at a time.
//
// Here an operand's frame number is the step of the sample, whichever frames its buffer has.

#include <map>

#include "compiler/passes/target.hpp"
#include "compute/ops/update_gradient.hpp"

namespace gsyn {

/// A delivery, or the synapses of a sparse one that have the same delay.
struct Path {
  DeliverId deliver = 0;
  ScanId pre = 0;
  Index lag = 0;  ///< with that delay
  Index delay = 0;
  bool adds_bias = false;
  bool is_second = false;  ///< the second factor of a product, which the first one's path delivers
  bool in_loop = false;
  bool passes_gradient = false;  ///< to its pre layer
  /// A normalisation by the batch is part of its scan's step. The activity is this further channel, and the map is
  /// three coefficients from this one on.
  std::size_t own_channel = 0;
  std::size_t first_coefficient = 0;
};

struct UnrolledScan {
  std::vector<Path> paths;
  bool is_held = false;             ///< an input with one frame
  std::vector<bool> held_channels;  ///< that only such inputs feed
  bool needs_gradient = false;
  bool pools_gradient = false;             ///< whether its UpdateGradient starts from its pooled layer's
  std::optional<UpdateGradient> gradient;  ///< unless it only relays its first channel
  const Path* inner_path = nullptr;        ///< whose product and weight gradient are part of its UpdateGradient
  Index kept_from = most_steps;            ///< the channels of earlier steps are computed again
  std::map<Index, std::vector<Operand>> kept_channels;  ///< of the spans that start at these steps
  std::map<Index, std::vector<Operand>> saved_states;   ///< from before the blocks that start at these steps
};

/// A loop, or a scan outside one. The scans are in the order of their phases.
struct ScanGroup {
  std::vector<ScanId> scans;
  Index loop_steps = 0;  ///< the least lag that closes the loop
};

/// Tasks with the same Role share a kernel, and so its copy of the weights, where their operands are alike.
struct Role {
  std::size_t node = 0;
  Index variant = 0;

  auto operator<=>(const Role&) const = default;
};

class Unrolling {
 public:
  Unrolling(Graph& whole, const Target& device);

  /// Adds the task for these steps, in pieces no longer than a block.
  void add(const Task& task, Range steps, std::optional<Role> role = {});
  /// The same in one piece, for a kernel that takes any number of steps.
  void add_whole(Task task, Range steps, std::optional<Role> role);
  /// The task with so many steps as further batch elements, where every operand with frames allows it.
  static std::optional<Task> as_batch(Task task, Index steps);
  void add_as_batch(const Task& task, Range steps, Role role);
  /// The task runs once, with the clock of the first step, on operands that are taken as they are.
  void add_once(Task task) { add_whole(std::move(task), {0, 1}, {}); }

  /// Floats for these steps, which last from their first use to their last. Without steps, all share one frame.
  Operand temporary(const Dims& extent, std::optional<Range> steps, const Part& owner);
  Operand temporary(ScanId scan, std::optional<Range> steps) {
    return temporary(graph.streams[scan].extent, steps, *graph.scans[scan].owner);
  }

  Storage storage_of(ScanId stream) const;
  /// A stream's frames as they are stored.
  Operand stored(ScanId stream) const;
  /// Those that a path reads, with its halo.
  Operand stored(const Path& path) const;
  /// Some of those as floats, which are a copy where they are packed, or have gaps and must not.
  Operand as_floats(ScanId stream, const Operand& part, Range steps, bool allows_gaps);

  /// The blocks, or their parts, that lie within these steps.
  std::vector<Range> blocks_in(Range steps) const;
  /// Those joined into stretches that no truncation cuts, as long as a product on such frames should be.
  std::vector<Range> stretches_in(Range steps, Index frame) const;
  /// The pieces of a block that a group takes in turn.
  static std::vector<Range> chunks_of(const ScanGroup& group, Range block);
  /// No gradient passes from this step to any before the result.
  Index truncated(Index step) const { return training.truncation > 0 ? step - step % training.truncation : 0; }

  Update update_of(ScanId scan) const;
  /// Absent unless the array is trained.
  Operand gradient_of(const Operand& values) const;
  bool has_trained_parameters(ScanId scan) const;
  /// Whether a kernel takes the task, in blocks of so many steps.
  bool has_kernel(const Task& task, Index steps) const;
  /// Whether it normalises by the statistics of the batch and all its steps.
  bool takes_statistics(const Deliver& deliver) const;
  /// A Monitor that nothing reads.
  Operand spare_monitor();

  Graph& graph;
  const Target& target;
  const Training& training;
  Range sample;
  Index block_steps;
  std::vector<UnrolledScan> scans;
  std::vector<ScanGroup> groups;
  std::vector<Range> spans;  ///< each block, or the whole sample where statistics need that or all is kept

 private:
  std::multimap<std::pair<std::type_index, Role>, std::size_t> kernels_;  // the first task of each
  Operand spare_monitor_;
};

/// The steps of one frame-by-frame operand as a further spatial axis, where its layout allows it.
std::optional<Operand> with_steps_as_cells(const Operand& operand, Range steps);

}  // namespace gsyn
