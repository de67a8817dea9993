#include "model/samples.hpp"

#include <bit>

#include "core/random.hpp"

namespace gsyn {
namespace {

// A Feistel network permutes a power of four, and is applied again until the result lies below the count. It needs
// no table, however many samples there are.
Index permuted(Index position, Index count, const RandomStream& random, Index pass) {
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

}  // namespace

Index SampleStream::sample(Index step, Index element) const {
  const Index position = schedule.first_sample(step) + element;
  if (!shuffle) return first + position;
  // No layer's name takes part, so that inputs with equally many samples stay in step.
  return first + permuted(position, schedule.samples, RandomStream(*shuffle, "/"), pass(step));
}

}  // namespace gsyn
