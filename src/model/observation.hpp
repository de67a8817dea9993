#pragma once

#include <optional>
#include <string>
#include <vector>

#include "compute/ops/op.hpp"
#include "model/samples.hpp"
#include "model/schedule.hpp"
#include "model/sink.hpp"

namespace gsyn {

/// One of a layer's arrays, or a connection's weights. An index above 0 then picks a Learning::Operand.
struct Variable {
  enum class Kind { activity, state, channel, time_scale, weights, parameter };

  Kind kind = Kind::activity;
  std::size_t index = 0;
};

/// What the device makes of an array before the host sees it.
struct Reduction {
  AnyOp op;
  Dims result;
  std::vector<std::size_t> parameters{};  ///< those of the layer's neurons that are its further inputs
};

/// An array that a probe brings to the host.
struct Watch {
  std::size_t part = 0;  ///< the layer or, for weights, the connection that owns them
  Variable variable{};
  Dims origin{};  ///< of the region
  Dims extent{};
  bool summed = false;  ///< over the steps since the last frame
  std::optional<Reduction> reduction{};
  /// In a rank's model: its part of the region or of the weights. The region is empty on a rank that does not own it.
  Shard shard{};

  bool of_weights() const { return variable.kind == Variable::Kind::weights; }
  Dims frame() const { return reduction && extent.count() > 0 ? reduction->result : extent; }
};

/// When a probe takes a frame, or a rule changes weights: after steps period, 2 · period, …
struct ProbeSchedule {
  Index period = 1;
  std::optional<SampleStream> samples{};  ///< set where each of those ends a batch of samples
  Index early = 0;                        ///< steps by which each comes before the end of its period
  bool at_initial_step = false;

  static ProbeSchedule of(const Schedule& steps) {
    return {.period = steps.period, .early = steps.period - 1 - steps.phase};
  }
  Schedule schedule() const { return {period, period - 1 - early}; }

  /// The batch elements that hold a sample, summed over a run's frames.
  double elements_within(Index steps, Index batch) const {
    const Index frames = steps / period;
    const double all = static_cast<double>(frames) * static_cast<double>(batch);
    if (!samples) return all;
    const SampleSchedule& schedule = samples->schedule;
    const Index short_batches = frames / schedule.rounds();
    return all - static_cast<double>(short_batches) * static_cast<double>(schedule.rounds() * batch - schedule.samples);
  }
};

struct PlannedFile {
  std::string name;
  double bytes = 0;  ///< as far as they are known in advance
};

/// What a probe type makes of its keys.
struct Observation {
  std::vector<Watch> watches;
  ProbeSchedule schedule{};
  std::vector<PlannedFile> files{};
  std::function<std::unique_ptr<Sink>(const CreateFile&)> open{};
  /// Whether its frames cost the host more than their few bytes suggest, so that another thread should take them.
  bool is_slow_to_write = false;
};

}  // namespace gsyn
