#pragma once

#include <string_view>

#include "core/index.hpp"

namespace gsyn {

/// Simulated time. It lives in the device's memory, so that one recorded graph serves every step.
struct Clock {
  Index step = 0;  ///< counted from 0
  Index live_batch =
      0;  ///< the batch elements that any input has a sample for; the rest idle through a short last batch
  Index first_sample = 0;  ///< the samples that the leading input has shown before this batch
  Index sample_step = 0;   ///< steps since that sample appeared
};

/// When an input layer shows which of its samples. After the last batch it starts again.
struct SampleSchedule {
  Index samples = 0;
  Index batch = 1;
  Index hold = 1;

  GSYN_HOST_DEVICE Index rounds() const { return ceil_div(samples, batch); }
  GSYN_HOST_DEVICE Index first_sample(Index step) const { return step / hold % rounds() * batch; }
  GSYN_HOST_DEVICE Index live_batch(Index step) const {
    const Index left = samples - first_sample(step);
    return left < batch ? left : batch;
  }
  bool operator==(const SampleSchedule&) const = default;
};

/// Starts a block of steps. Input: the SampleSchedule of each input layer, the leading one first. Outputs: the number
/// of steps started so far, and a Clock for each step of the block.
struct Tick {
  static constexpr std::string_view name = "tick";

  Index batch = 1;
  Index schedule_count = 0;
  /// The elements of the batch that this rank runs.
  Index first_element = 0;
  Index elements = batch;

  GSYN_HOST_DEVICE Clock at(Index step, const SampleSchedule* schedules) const {
    Clock clock = of_whole_batch(step, schedules);
    const Index live = clock.live_batch - first_element;
    clock.live_batch = live < 0 ? 0 : (live < elements ? live : elements);
    clock.first_sample += first_element;
    return clock;
  }

  GSYN_HOST_DEVICE Clock of_whole_batch(Index step, const SampleSchedule* schedules) const {
    if (schedule_count == 0) return {step, batch, 0, step};
    const SampleSchedule& lead = schedules[0];
    const Index passes = step / lead.hold / lead.rounds();
    Clock clock{step, 0, passes * lead.samples + lead.first_sample(step), step % lead.hold};
    for (Index i = 0; i < schedule_count; ++i) {
      const Index live = schedules[i].live_batch(step);
      if (live > clock.live_batch) clock.live_batch = live;
    }
    return clock;
  }
};

}  // namespace gsyn
