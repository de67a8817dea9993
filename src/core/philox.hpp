#pragma once

// It includes no standard header, since code that is compiled at run time takes it too.

#include "core/host_device.hpp"

namespace gsyn {

struct RandomWords {
  unsigned word[4];  // NOLINT(modernize-avoid-c-arrays)

  GSYN_INLINE unsigned operator[](long i) const { return word[i]; }
};

/// Philox4x32-10 (Salmon, Moraes, Dror and Shaw, 2011): 128 random bits for each counter and key.
GSYN_INLINE RandomWords philox(RandomWords counter, unsigned long key) {
  auto key_low = static_cast<unsigned>(key);
  auto key_high = static_cast<unsigned>(key >> 32U);
  for (int round = 0; round < 10; ++round) {
    const unsigned long first = 0xD2511F53UL * counter[0];
    const unsigned long second = 0xCD9E8D57UL * counter[2];
    counter = {{static_cast<unsigned>(second >> 32U) ^ counter[1] ^ key_low, static_cast<unsigned>(second),
                static_cast<unsigned>(first >> 32U) ^ counter[3] ^ key_high, static_cast<unsigned>(first)}};
    key_low += 0x9E3779B9;
    key_high += 0xBB67AE85;
  }
  return counter;
}

/// Distinct for 2^48 steps, 2^40 samples and 2^40 blocks. Users' seeded results rest on this mapping.
GSYN_INLINE RandomWords random_words(unsigned long key, long step, long sample, long block) {
  const unsigned rest = (static_cast<unsigned>(block >> 32) & 0xFFU) |
                        (static_cast<unsigned>(sample >> 32) & 0xFFU) << 8U | static_cast<unsigned>(step >> 32) << 16U;
  return philox({{static_cast<unsigned>(block), static_cast<unsigned>(sample), static_cast<unsigned>(step), rest}},
                key);
}

/// Four neighbouring neurons share one block of words.
GSYN_INLINE unsigned random_word(unsigned long key, long step, long sample, long neuron) {
  const RandomWords block = random_words(key, step, sample, neuron >> 2);
  const long lane = neuron & 3;
  return lane < 2 ? (lane == 0 ? block[0] : block[1]) : (lane == 2 ? block[2] : block[3]);
}

/// True with the given probability.
GSYN_INLINE bool is_chance(unsigned word, float probability) {
  // Compared as integers, since a float32 uniform number cannot resolve rates below 2^-24.
  const auto limit = static_cast<unsigned>(probability > 0 && probability < 1 ? probability * 0x1p32F : 0);
  // Without a branch, the compiler sees that neighbours draw the same block.
  return word < limit + (probability >= 1 ? 1UL << 32U : 0);
}

}  // namespace gsyn
