#pragma once

// How activity is stored for a delivery, and how accurately it is delivered.

#include "core/index.hpp"

namespace gsyn {

/// The least accuracy that a delivery may have. Sums and neurons are float32 under each.
enum class Precision { float32, tf32, float16 };

/// How a delivery's activity is stored.
enum class Storage {
  real,
  spikes,  ///< floats that are all 0 or 1
  bits,    ///< a bit for each element of the layout, from the lowest bit of each byte up
  counts,  ///< likewise four bits, a whole number from 0 to 15. Each cell starts on a multiple of 32 elements.
};

GSYN_HOST_DEVICE constexpr bool is_packed(Storage storage) {
  return storage == Storage::bits || storage == Storage::counts;
}

/// How a connection has been delivered so far.
struct MethodTally {
  std::uint64_t event_steps = 0;
  bool weights_too_wide = false;  ///< for the tensor cores, which forced events
};

/// Bits are read two words at a time, so a spare word follows them.
inline Index bit_bytes(Index count) { return (ceil_div(count, 32) + 1) * Index{sizeof(std::uint32_t)}; }
inline Index float_bytes(Index count) { return count * Index{sizeof(float)}; }

/// Reads packed elements, wherever they start.
struct PackedReader {
  const std::uint32_t* words = nullptr;
  Storage storage = Storage::bits;

  /// The 32 bits from element `at` on.
  GSYN_HOST_DEVICE std::uint32_t bits(Index at) const {
    const std::uint32_t* low = words + (at >> 5);
    const auto shift = static_cast<unsigned>(at & 31);
    return shift == 0 ? low[0] : low[0] >> shift | low[1] << (32 - shift);
  }

  /// Eight counts from element `at` on, four bits each.
  GSYN_HOST_DEVICE std::uint32_t counts(Index at) const {
    return storage == Storage::counts ? bits(4 * at) : spread(bits(at));
  }

  GSYN_HOST_DEVICE unsigned count(Index at) const {
    return storage == Storage::counts ? words[at >> 3] >> (at & 7) * 4 & 15U : words[at >> 5] >> (at & 31) & 1U;
  }

  /// The lowest eight bits as counts.
  GSYN_HOST_DEVICE static std::uint32_t spread(std::uint32_t bits) {
    bits &= 0xFFU;
    bits = (bits | bits << 12U) & 0x000F000FU;
    bits = (bits | bits << 6U) & 0x03030303U;
    return (bits | bits << 3U) & 0x11111111U;
  }

  /// The larger of each two counts. It takes alternate ones at a time, so that each has a spare bit above it.
  GSYN_HOST_DEVICE static std::uint32_t maxima(std::uint32_t first, std::uint32_t second) {
    std::uint32_t both = 0;
    for (unsigned shift = 0; shift <= 4; shift += 4) {
      const std::uint32_t a = first >> shift & 0x0F0F0F0FU;
      const std::uint32_t b = second >> shift & 0x0F0F0F0FU;
      const std::uint32_t a_wins = (((a | 0x10101010U) - b) >> 4U & 0x01010101U) * 15;
      both |= ((a & a_wins) | (b & ~a_wins)) << shift;
    }
    return both;
  }

  /// The lowest bit of each count is set where that is not zero.
  GSYN_HOST_DEVICE static std::uint32_t not_zero(std::uint32_t counts) {
    counts |= counts >> 2U;
    return (counts | counts >> 1U) & 0x11111111U;
  }
};

}  // namespace gsyn
