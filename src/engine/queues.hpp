#pragma once

// The host's ends of the plan's queues.

#include <exception>

#include "engine/executor.hpp"

namespace gsyn {

/// The host's copy of a queue, slot for slot.
class QueueMirror {
 public:
  QueueMirror(const Queue& queue, const Executor& executor, Backend& backend);

  /// The frames that are due in these steps.
  Range frames(Range steps) const {
    return {queue_.when.count_before(steps.begin), queue_.when.count_before(steps.end)};
  }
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
  Feed(const Source& source, QueueMirror mirror)
      : schedule_(source.stream.schedule), read_(source.open()), mirror_(std::move(mirror)) {}

  /// Stops at a sample that cannot be read. It then ends `steps` there, and sets `failure`.
  void supply(Range& steps, std::exception_ptr& failure);

 private:
  SampleSchedule schedule_;
  SampleReader read_;
  QueueMirror mirror_;
};

/// Brings a probe's frames back and hands them to its sink.
class Tap {
 public:
  Tap(const Observation& observation, Index batch) : observation_(&observation), batch_(batch) {}

  /// For each watch in turn.
  void add(QueueMirror mirror) { mirrors_.push_back(std::move(mirror)); }
  void open(const CreateFile& create) { sink_ = observation_->open(create); }
  void fetch(Range steps) const {
    for (const QueueMirror& mirror : mirrors_) mirror.download(mirror.frames(steps));
  }
  /// The frames of these steps must have arrived. They are dropped unless the tap is open.
  void drain(Range steps);
  ProbeResult finish() { return sink_->finish(); }

 private:
  const Observation* observation_;
  Index batch_;
  std::vector<QueueMirror> mirrors_;
  std::unique_ptr<Sink> sink_;
};

}  // namespace gsyn
