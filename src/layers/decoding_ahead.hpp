#pragma once

#include <deque>
#include <functional>
#include <future>
#include <vector>

#include "model/samples.hpp"

namespace gsyn {

/// Decodes the coming batches on threads of their own. An error waits until its batch is due.
class DecodingAhead {
 public:
  /// What these batch elements show at a step. Several threads call it at once.
  using Decode = std::function<std::vector<float>(Index step, Range elements)>;

  DecodingAhead(Decode decode, const SampleSchedule& schedule, SamplePart part);

  void read(Index step, float* out);

 private:
  struct Batch {
    Index step;
    std::vector<std::future<std::vector<float>>> shares{};
  };

  void start(Index step);

  Decode decode_;
  SampleSchedule schedule_;
  SamplePart part_;
  Index threads_;
  std::deque<Batch> ahead_;
};

}  // namespace gsyn
