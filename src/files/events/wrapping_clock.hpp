#pragma once

#include "core/index.hpp"

namespace gsyn {

/// Turns a counter of so many bits, which starts again at 0, into one that goes on.
class WrappingClock {
 public:
  explicit WrappingClock(int bits) : period_(Index{1} << bits) {}

  Index unwrap(Index count) {
    // Events are not quite in order, so a small step back is no wrap, and one across a wrap undoes it.
    if (last_ - count > period_ / 2 && wrapped_ < most_wrapped) wrapped_ += period_;
    if (count - last_ > period_ - period_ / 256 && wrapped_ > 0) wrapped_ -= period_;
    last_ = count;
    return wrapped_ + count;
  }

 private:
  // Leaves room for the low bits of a time.
  static constexpr Index most_wrapped = Index{1} << 50;

  Index period_;
  Index last_ = 0;
  Index wrapped_ = 0;
};

}  // namespace gsyn
