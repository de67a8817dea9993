#pragma once

#include <algorithm>
#include <deque>
#include <functional>
#include <future>
#include <vector>

#include "model/model.hpp"

namespace gsyn {

Index decoding_threads();

/// Decodes the coming batches on threads of their own. An error waits until its batch is due.
template <class Item>
class BatchesAhead {
 public:
  /// What these batch elements show from a step on. Several threads call it at once.
  using Decode = std::function<std::vector<Item>(Index step, Range elements)>;

  /// It keeps enough batches ahead to use the threads, but no more than `most_ahead`.
  BatchesAhead(Decode decode, const SampleSchedule& schedule, SamplePart part, Index most_ahead = most_steps)
      : decode_(std::move(decode)), schedule_(schedule), part_(std::move(part)), most_ahead_(most_ahead) {}

  /// Moves the items of the batch that starts at this step to `out`.
  template <class Out>
  void read(Index step, Out out) {
    if (!ahead_.empty() && ahead_.front().step != step) ahead_.clear();
    if (ahead_.empty()) start(step);
    while (std::ssize(ahead_) <= std::min(ceil_div(threads_, part_.elements.size()), most_ahead_) &&
           ahead_.back().step + schedule_.hold < most_steps)
      start(ahead_.back().step + schedule_.hold);
    Batch due = std::move(ahead_.front());
    ahead_.pop_front();
    for (auto& share : due.shares) {
      std::vector<Item> items = share.get();
      out = std::move(items.begin(), items.end(), out);
    }
  }

 private:
  struct Batch {
    Index step;
    std::vector<std::future<std::vector<Item>>> shares{};
  };

  void start(Index step) {
    const Range live = part_.live(schedule_, step);
    const Index per_thread = ceil_div(live.size(), threads_);
    ahead_.push_back({step});
    for (Index first = live.begin; first < live.end; first += per_thread) {
      ahead_.back().shares.push_back(
          std::async(std::launch::async, decode_, step, Range{first, std::min(first + per_thread, live.end)}));
    }
  }

  Decode decode_;
  SampleSchedule schedule_;
  SamplePart part_;
  Index most_ahead_;
  Index threads_ = decoding_threads();
  std::deque<Batch> ahead_;
};

/// For samples that are one frame of values.
SampleReader decoding_ahead(BatchesAhead<float>::Decode decode, const SampleSchedule& schedule, const SamplePart& part);

}  // namespace gsyn
