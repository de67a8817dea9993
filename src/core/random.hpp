#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "core/index.hpp"
#include "core/philox.hpp"

namespace gsyn {

/// The random numbers of one named object. A draw depends on its coordinates alone, never on the device, the
/// threads or the order of the calls. Users' seeded results rest on this mapping, so it must not change.
class RandomStream {
 public:
  RandomStream(std::uint64_t seed, std::string_view name) : key_(seed) {
    for (const char letter : name) {
      const RandomWords mixed = philox({{static_cast<unsigned char>(letter), 0, 0, 0}}, key_);
      key_ = mixed[0] | std::uint64_t{mixed[1]} << 32U;
    }
  }

  std::uint64_t key() const { return key_; }

  GSYN_HOST_DEVICE RandomWords words(Index step, Index sample, Index block) const {
    return random_words(key_, step, sample, block);
  }

  GSYN_HOST_DEVICE bool chance(float probability, Index step, Index sample, Index neuron) const {
    return is_chance(random_word(key_, step, sample, neuron), probability);
  }

  /// Two independent numbers in (0, 1).
  GSYN_HOST_DEVICE std::array<double, 2> uniform_pair(Index element, Index series = 0) const {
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
