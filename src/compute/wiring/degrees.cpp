// The neurons are halved again and again, and each half gets its share of the synapses. The draws use only the four
// operations, so that they are the same with every library.

#include "compute/wiring/degrees.hpp"

#include <algorithm>
#include <bit>

namespace gsyn {
namespace {

// Inverts a distribution with one peak near `middle`. rise(k) is the chance of k + 1 over that of k.
template <class Rise>
Index invert(Range possible, Index middle, double uniform, const Rise& rise) {
  constexpr double negligible = 1e-13;
  middle = std::clamp(middle, possible.begin, possible.end - 1);
  Index first = middle;
  double at_first = 1;
  double sum = 1;
  while (first > possible.begin && at_first > negligible) {
    at_first *= 1 / rise(--first);
    sum += at_first;
  }
  Index last = middle;
  double at_last = 1;
  while (last + 1 < possible.end && at_last > negligible) {
    at_last *= rise(last++);
    sum += at_last;
  }
  double rest = uniform * sum;
  for (double chance = at_first; first < last && (rest -= chance) > 0;) chance *= rise(first++);
  return first;
}

// Of `total` synapses, those that go to the first `left` of `left + right` neurons.
Index share_of_left(const WiringRule& rule, Index total, Index left, Index right, double uniform) {
  const auto real = [](Index count) { return static_cast<double>(count); };
  const auto middle = static_cast<Index>(real(total) * real(left) / real(left + right));
  if (rule.repeats) {
    return invert({0, total + 1}, middle, uniform,
                  [&](Index k) { return real(total - k) * real(left) / (real(k + 1) * real(right)); });
  }
  const Index left_pairs = left * rule.candidates();
  const Index right_pairs = right * rule.candidates();
  return invert({std::max<Index>(total - right_pairs, 0), std::min(total, left_pairs) + 1}, middle, uniform,
                [&](Index k) {
                  return real(total - k) * real(left_pairs - k) / (real(k + 1) * real(right_pairs - total + k + 1));
                });
}

}  // namespace

std::vector<Index> draw_indegrees(const WiringRule& rule, Index total) {
  const Index neurons = rule.post.per_sample();
  // The first neuron of each stretch holds the count of all of it.
  std::vector<Index> counts(neurons);
  counts[0] = total;
  for (auto half = static_cast<Index>(std::bit_ceil(static_cast<std::uint64_t>(neurons)) / 2); half > 0; half /= 2) {
#pragma omp parallel for schedule(static) if (neurons > 64 * half)
    for (Index second = half; second < neurons; second += 2 * half) {
      const double uniform = (rule.random.words(2, 0, second)[0] + 0.5) * 0x1p-32;
      const Index both = counts[second - half];
      counts[second - half] = share_of_left(rule, both, half, std::min(half, neurons - second), uniform);
      counts[second] = both - counts[second - half];
    }
  }
  return counts;
}

}  // namespace gsyn
