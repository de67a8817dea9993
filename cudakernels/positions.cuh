#pragma once

// From a thread's number to its place in a tensor.

#include <bit>

#include "core/index.hpp"

namespace gsyn::cuda {

/// Divides numbers below 2^31 by multiplying.
class Divisor {
 public:
  constexpr explicit Divisor(Index divisor)
      : divisor_(static_cast<unsigned>(divisor)),
        shift_(std::bit_width(divisor_ - 1)),
        factor_(static_cast<unsigned>((((std::uint64_t{1} << shift_) - divisor_) << 32U) / divisor_ + 1)) {}

  /// Returns the remainder, and leaves the quotient in `number`.
  __device__ int take(unsigned& number) const {
    const unsigned quotient = (__umulhi(number, factor_) + number) >> shift_;
    const unsigned remainder = number - quotient * divisor_;
    number = quotient;
    return static_cast<int>(remainder);
  }

 private:
  unsigned divisor_;
  unsigned shift_;
  unsigned factor_;
};

/// Numbers the positions of a tensor in NHWC order or, if `planar`, in NCHW order.
class Positions {
 public:
  explicit Positions(const Dims& extent, bool planar = false)
      : ordered_(planar ? Dims{extent.n, extent.f, extent.z, extent.y, extent.x} : extent),
        count_(extent.count()),
        planar_(planar),
        divisors_{divisor(ordered_.f), divisor(ordered_.x), divisor(ordered_.y), divisor(ordered_.z)} {}

  __host__ __device__ Index count() const { return count_; }

  __device__ Dims operator[](Index number) const {
    Dims at;
    if (count_ <= largest_quick_count) {
      auto rest = static_cast<unsigned>(number);
      at.f = divisors_[0].take(rest);
      at.x = divisors_[1].take(rest);
      at.y = divisors_[2].take(rest);
      at.z = divisors_[3].take(rest);
      at.n = rest;
    } else {
      at = unravel(number, ordered_);
    }
    return planar_ ? Dims{at.n, at.y, at.x, at.f, at.z} : at;
  }

 private:
  static constexpr Index largest_quick_count = 0x7FFFFFFF;

  static Divisor divisor(Index length) { return Divisor(length < 1 || length > largest_quick_count ? 1 : length); }

  Dims ordered_;
  Index count_;
  bool planar_;
  Divisor divisors_[4];
};

/// Gives a thread `Count` cells of one line, so that it has several loads in flight and works out one position.
template <int Count>
struct Spread {
  Index length;
  Index pitch;

  explicit Spread(const Dims& extent) : length(extent.x), pitch(ceil_div(extent.x, Count)) {}

  /// The extent of the threads' first cells.
  Dims firsts(Dims extent) const {
    extent.x = pitch;
    return extent;
  }
  __device__ bool has(const Dims& first, int i) const { return first.x + i * pitch < length; }
  /// The way from the first cell to cell `i`. It is 0 where there is no such cell, so that it can still be read.
  __device__ Index step(const Dims& first, int i) const { return has(first, i) ? i * pitch : 0; }
};

}  // namespace gsyn::cuda
