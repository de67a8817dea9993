#include "model/samples.hpp"

#include <bit>

#include "core/random.hpp"

namespace gsyn {

// A Feistel network permutes a power of four, and is applied again until the result lies below the count. It needs
// no table, however many samples there are.
Index shuffled(Index position, Index count, std::uint64_t seed, Index pass) {
  // No layer's name takes part, so that inputs with equally many samples stay in step.
  const RandomStream random(seed, "/");
  constexpr Index rounds = 12;
  const auto half_bits = static_cast<int>(std::bit_width(static_cast<std::uint64_t>(count - 1)) + 1) / 2;
  const Index mask = (Index{1} << half_bits) - 1;
  do {
    for (Index round = 0; round < rounds; ++round) {
      const Index low = position & mask;
      position = low << half_bits | (((position >> half_bits) + random.words(pass, round, low)[0]) & mask);
    }
  } while (position >= count);
  return position;
}

Index SampleStream::sample(Index step, Index element) const {
  const Index position = schedule.first_sample(step) + element;
  return first + (shuffle ? shuffled(position, schedule.samples, *shuffle, pass(step)) : position);
}

}  // namespace gsyn
