#pragma once

// It includes no standard header, since code that is compiled at run time takes it too.

#include "core/host_device.hpp"

namespace gsyn {

struct RandomWords {
  unsigned word[4];  // NOLINT(modernize-avoid-c-arrays)

  GSYN_INLINE unsigned operator[](long i) const { return word[i]; }
};

constexpr int philox_rounds = 10;
constexpr unsigned philox_first_factor = 0xD2511F53;
constexpr unsigned philox_second_factor = 0xCD9E8D57;
constexpr unsigned philox_low_step = 0x9E3779B9;
constexpr unsigned philox_high_step = 0xBB67AE85;

GSYN_INLINE unsigned high_product(unsigned a, unsigned b) {
#ifdef __CUDA_ARCH__
  return __umulhi(a, b);
#else
  return static_cast<unsigned>(static_cast<unsigned long>(a) * b >> 32U);
#endif
}

/// Philox4x32-10 (Salmon, Moraes, Dror and Shaw, 2011): 128 random bits for each counter and key.
GSYN_INLINE RandomWords philox(RandomWords counter, unsigned long key) {
  auto key_low = static_cast<unsigned>(key);
  auto key_high = static_cast<unsigned>(key >> 32U);
  for (int round = 0; round < philox_rounds; ++round) {
    counter = {
        {high_product(philox_second_factor, counter[2]) ^ counter[1] ^ key_low, philox_second_factor * counter[2],
         high_product(philox_first_factor, counter[0]) ^ counter[3] ^ key_high, philox_first_factor * counter[0]}};
    key_low += philox_low_step;
    key_high += philox_high_step;
  }
  return counter;
}

/// Distinct for 2^48 steps, 2^40 samples and 2^40 blocks. Users' seeded results rest on this mapping.
GSYN_INLINE RandomWords random_counter(long step, long sample, long block) {
  const unsigned rest = (static_cast<unsigned>(block >> 32) & 0xFFU) |
                        (static_cast<unsigned>(sample >> 32) & 0xFFU) << 8U | static_cast<unsigned>(step >> 32) << 16U;
  return {{static_cast<unsigned>(block), static_cast<unsigned>(sample), static_cast<unsigned>(step), rest}};
}

GSYN_INLINE RandomWords random_words(unsigned long key, long step, long sample, long block) {
  return philox(random_counter(step, sample, block), key);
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
