#pragma once

#include <limits>
#include <string_view>

#include "core/index.hpp"

namespace gsyn {

/// Simulated time, with the samples of one schedule. It lives in the device's memory, so that one recorded graph serves
/// every step.
struct Clock {
  Index step = 0;  ///< counted from 0
  /// The batch elements that any input has a sample for; the rest idle through a short last batch.
  Index live_batch = 0;
  Index first_sample = 0;  ///< the samples that the schedule has shown before this batch
  Index sample_step = 0;   ///< steps since that sample appeared
  /// From this element on, the schedule itself has no sample.
  Index own_batch = std::numeric_limits<Index>::max();
  /// Takes the place of `first_sample` for the other live elements, whose numbers would be those of its next pass.
  Index first_spare = 0;

  /// The number that keys the random draws of a batch element.
  GSYN_HOST_DEVICE Index sample_of(Index element) const {
    return element + (element >= own_batch && element < live_batch ? first_spare : first_sample);
  }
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

/// Starts a block of steps. Input: the distinct SampleSchedules. Outputs: the number of steps started so far, and for
/// each schedule, or once if there is none, a Clock for each step of the block.
struct Tick {
  static constexpr std::string_view name = "tick";
  /// Half of the sample numbers that a RandomStream tells apart.
  static constexpr Index spare_samples = Index{1} << 39;

  Index batch = 1;
  Index schedule_count = 0;
  /// The elements of the batch that this rank runs.
  Index first_element = 0;
  Index elements = batch;
  Index clock_stride = 1;  ///< from one schedule's clocks to the next's

  GSYN_HOST_DEVICE Index clock_count() const { return schedule_count > 0 ? schedule_count : 1; }

  /// Sets one step's clock of each schedule.
  GSYN_HOST_DEVICE void set(Index step, const SampleSchedule* schedules, Clock* first) const {
    Clock shared = of_whole_batch(step, schedules);
    const Index live = shared.live_batch - first_element;
    shared.live_batch = live < 0 ? 0 : (live < elements ? live : elements);
    for (Index i = 0; i < clock_count(); ++i) {
      Clock clock = schedule_count > 0 ? with_samples(shared, schedules[i]) : shared;
      clock.first_sample += first_element;
      clock.own_batch -= first_element;
      clock.first_spare += first_element;
      first[i * clock_stride] = clock;
    }
  }

  /// It follows no schedule's samples.
  GSYN_HOST_DEVICE Clock of_whole_batch(Index step, const SampleSchedule* schedules) const {
    Clock clock{step, schedule_count > 0 ? 0 : batch, 0, step};
    for (Index i = 0; i < schedule_count; ++i) {
      const Index live = schedules[i].live_batch(step);
      if (live > clock.live_batch) clock.live_batch = live;
    }
    return clock;
  }

 private:
  GSYN_HOST_DEVICE Clock with_samples(Clock clock, const SampleSchedule& schedule) const {
    const Index round = clock.step / schedule.hold;
    const Index within_pass = schedule.first_sample(clock.step);
    clock.first_sample = round / schedule.rounds() * schedule.samples + within_pass;
    clock.sample_step = clock.step - round * schedule.hold;
    clock.own_batch = schedule.samples - within_pass;
    clock.first_spare = spare_samples + round * batch;
    return clock;
  }
};

}  // namespace gsyn
