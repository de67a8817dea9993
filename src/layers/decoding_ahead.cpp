#include "layers/decoding_ahead.hpp"

#include <omp.h>

#include <algorithm>

#include "model/model.hpp"

namespace gsyn {

DecodingAhead::DecodingAhead(Decode decode, const SampleSchedule& schedule, SamplePart part)
    : decode_(std::move(decode)), schedule_(schedule), part_(std::move(part)), threads_(omp_get_max_threads()) {}

void DecodingAhead::read(Index step, float* out) {
  if (!ahead_.empty() && ahead_.front().step != step) ahead_.clear();
  if (ahead_.empty()) start(step);
  while (std::ssize(ahead_) <= ceil_div(threads_, part_.elements.size()) &&
         ahead_.back().step + schedule_.hold < most_steps)
    start(ahead_.back().step + schedule_.hold);
  Batch due = std::move(ahead_.front());
  ahead_.pop_front();
  for (auto& share : due.shares) out = std::ranges::copy(share.get(), out).out;
}

void DecodingAhead::start(Index step) {
  const Range live = part_.live(schedule_, step);
  const Index per_thread = ceil_div(live.size(), threads_);
  ahead_.push_back({step});
  for (Index first = live.begin; first < live.end; first += per_thread) {
    ahead_.back().shares.push_back(
        std::async(std::launch::async, decode_, step, Range{first, std::min(first + per_thread, live.end)}));
  }
}

}  // namespace gsyn
