#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "core/index.hpp"

namespace gsyn {

using RandomWords = std::array<std::uint32_t, 4>;

/// Philox4x32-10 (Salmon, Moraes, Dror and Shaw, 2011): 128 random bits for each counter and key.
GSYN_HOST_DEVICE inline RandomWords philox(RandomWords counter, std::uint64_t key) {
  auto key_low = static_cast<std::uint32_t>(key);
  auto key_high = static_cast<std::uint32_t>(key >> 32U);
  for (int round = 0; round < 10; ++round) {
    const std::uint64_t first = std::uint64_t{0xD2511F53} * counter[0];
    const std::uint64_t second = std::uint64_t{0xCD9E8D57} * counter[2];
    counter = {static_cast<std::uint32_t>(second >> 32U) ^ counter[1] ^ key_low, static_cast<std::uint32_t>(second),
               static_cast<std::uint32_t>(first >> 32U) ^ counter[3] ^ key_high, static_cast<std::uint32_t>(first)};
    key_low += 0x9E3779B9;
    key_high += 0xBB67AE85;
  }
  return counter;
}

/// The random numbers of one named object. A draw depends on its coordinates alone, never on the device, the
/// threads or the order of the calls. Users' seeded results rest on this mapping, so it must not change.
class RandomStream {
 public:
  RandomStream(std::uint64_t seed, std::string_view name) : key_(seed) {
    for (const char letter : name) {
      const RandomWords mixed = philox({static_cast<unsigned char>(letter), 0, 0, 0}, key_);
      key_ = mixed[0] | std::uint64_t{mixed[1]} << 32U;
    }
  }

  /// Distinct for 2^48 steps, 2^40 samples and 2^40 blocks.
  GSYN_HOST_DEVICE RandomWords words(Index step, Index sample, Index block) const {
    const auto low = [](Index value) { return static_cast<std::uint32_t>(value); };
    const auto high = [](Index value) { return static_cast<std::uint32_t>(value >> 32); };
    const std::uint32_t rest = (high(block) & 0xFFU) | (high(sample) & 0xFFU) << 8U | high(step) << 16U;
    return philox({low(block), low(sample), low(step), rest}, key_);
  }

  /// True with the given probability. Four neighbouring neurons share one block of words.
  GSYN_HOST_DEVICE bool chance(float probability, Index step, Index sample, Index neuron) const {
    const RandomWords block = words(step, sample, neuron >> 2);
    const Index lane = neuron & 3;
    const std::uint32_t word = lane < 2 ? (lane == 0 ? block[0] : block[1]) : (lane == 2 ? block[2] : block[3]);
    // Compared as integers, since a float32 uniform number cannot resolve rates below 2^-24.
    const auto limit = static_cast<std::uint32_t>(probability > 0 && probability < 1 ? probability * 0x1p32F : 0);
    // Without a branch, the compiler sees that neighbours draw the same block.
    return word < std::uint64_t{limit} + (probability >= 1 ? std::uint64_t{1} << 32U : 0);
  }

  /// Two independent numbers in (0, 1).
  std::array<double, 2> uniform_pair(Index element, Index series = 0) const {
    const RandomWords block = words(0, series, element);
    const auto unit = [](std::uint32_t high, std::uint32_t low) {
      return (static_cast<double>(std::uint64_t{high} << 20U | low >> 12U) + 0.5) * 0x1p-52;
    };
    return {unit(block[0], block[1]), unit(block[2], block[3])};
  }

 private:
  std::uint64_t key_;
};

}  // namespace gsyn
