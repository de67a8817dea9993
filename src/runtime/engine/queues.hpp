#pragma once

// The host's side of the plan's queues.

#include "runtime/engine/executor.hpp"

namespace gsyn {

/// The host's copy of a queue, slot for slot.
class QueueMirror {
 public:
  QueueMirror(const Queue& queue, const Executor& executor, Backend& backend);

  /// The frames that are due in these steps.
  Range frames(Range steps) const {
    return {queue_.when.count_before(steps.begin), queue_.when.count_before(steps.end)};
  }
  bool of_spikes() const { return queue_.of_spikes; }
  std::span<float> frame(Index number) const;
  Index step_of(Index frame) const { return frame * queue_.when.period + queue_.when.phase; }
  void upload(Range frames) const;
  void download(Range frames) const;

 private:
  template <class Copy>
  void for_each_stretch(Range frames, const Copy& copy) const;

  Queue queue_;
  Backend* backend_;
  std::byte* device_;
  Memory host_;
};

/// Reads an input layer's samples ahead of the steps that show them.
class Feed {
 public:
  Feed(const Model& model, std::size_t layer, QueueMirror mirror);

  /// Stops at a sample that cannot be read. It then ends `steps` there, and sets `failure`. The first steps
  /// of a run may start within a frame.
  void supply(Range& steps, bool starts_run, std::string& failure);

 private:
  template <class Word>
  void fill(const FrameReader<Word>& read, Index element_words, Range frames) const;
  void fill(Range frames) const;

  SampleSchedule schedule_;
  SamplePart part_;
  SampleReader read_values_;
  SpikeReader read_spikes_;
  QueueMirror mirror_;
};

}  // namespace gsyn
