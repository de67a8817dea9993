#pragma once

#include <functional>
#include <span>
#include <vector>

#include "core/index.hpp"

namespace gsyn {

/// As its file has it. Binning checks the values.
struct CameraEvent {
  Index x = 0;
  Index y = 0;
  Index t = 0;
  Index p = 0;
};

/// Gets a recording in stretches, in the order of its file.
using EventVisitor = std::function<void(std::span<const CameraEvent>)>;

/// The length of a stretch, at most. It stays in the first-level cache.
inline constexpr Index events_at_once = 512;

/// Gathers single events into stretches.
class EventStretches {
 public:
  explicit EventStretches(const EventVisitor& visit) : visit_(&visit) {}

  void add(const CameraEvent& event) {
    events_[count_++] = event;
    if (count_ == events_.size()) flush();
  }

  void flush() {
    (*visit_)(std::span(events_).first(count_));
    count_ = 0;
  }

 private:
  const EventVisitor* visit_;
  std::vector<CameraEvent> events_ = std::vector<CameraEvent>(events_at_once);
  std::size_t count_ = 0;
};

}  // namespace gsyn
