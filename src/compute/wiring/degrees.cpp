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

// Of `total` synapses, those that go to the first `left` of `left + right` neurons, which have so many pairs each.
Index share_of_left(const WiringRule& rule, Index total, Index left, Index right, Index pairs, double uniform) {
  const auto real = [](Index count) { return static_cast<double>(count); };
  const auto middle = static_cast<Index>(real(total) * real(left) / real(left + right));
  if (rule.repeats) {
    return invert({0, total + 1}, middle, uniform,
                  [&](Index k) { return real(total - k) * real(left) / (real(k + 1) * real(right)); });
  }
  const Index left_pairs = left * pairs;
  const Index right_pairs = right * pairs;
  return invert({std::max<Index>(total - right_pairs, 0), std::min(total, left_pairs) + 1}, middle, uniform,
                [&](Index k) {
                  return real(total - k) * real(left_pairs - k) / (real(k + 1) * real(right_pairs - total + k + 1));
                });
}

double uniform_of(const WiringRule& rule, Index neuron, Index cut) {
  return (rule.random.words(2, neuron, cut)[0] + 0.5) * 0x1p-32;
}

void share_among_strata(const WiringRule& rule, Index neuron, Range strata, Index total, Index* counts) {
  if (strata.size() == 1) {
    counts[strata.begin] = total;
    return;
  }
  const auto partners_before = [&](Index stratum) {
    return rule.stratum_start(stratum) - (rule.skips_self && neuron < rule.stratum_start(stratum) ? 1 : 0);
  };
  const Index middle = (strata.begin + strata.end) / 2;
  const Index left =
      share_of_left(rule, total, partners_before(middle) - partners_before(strata.begin),
                    partners_before(strata.end) - partners_before(middle), 1, uniform_of(rule, neuron, middle));
  share_among_strata(rule, neuron, {strata.begin, middle}, left, counts);
  share_among_strata(rule, neuron, {middle, strata.end}, total - left, counts);
}

}  // namespace

Index strata_for(const WiringRule& rule, Index outdegree) {
  // Each stratum costs every rank a count.
  constexpr Index least_synapses = 64;
  constexpr Index most_strata = 64;
  const Index most = std::clamp<Index>(std::min(outdegree, rule.post.per_sample()) / least_synapses, 1, most_strata);
  // The usual numbers of ranks then cut no stratum.
  return static_cast<Index>(std::bit_floor(static_cast<std::uint64_t>(most)));
}

std::vector<Index> draw_strata_counts(const WiringRule& rule, Index outdegree, const SharedWork& shared) {
  std::vector<Index> counts(rule.pre.per_sample() * rule.strata);
  const Range own = shared.part_of(rule.pre.per_sample());
#pragma omp parallel for schedule(static) if (own.size() > 64)
  for (Index neuron = own.begin; neuron < own.end; ++neuron)
    share_among_strata(rule, neuron, {0, rule.strata}, outdegree, &counts[neuron * rule.strata]);
  shared.sum(counts);
  return counts;
}

std::vector<Index> draw_indegrees(const WiringRule& rule, Index total) {
  const Index neurons = rule.post.per_sample();
  // The first neuron of each stretch holds the count of all of it.
  std::vector<Index> counts(neurons);
  counts[0] = total;
  for (auto half = static_cast<Index>(std::bit_ceil(static_cast<std::uint64_t>(neurons)) / 2); half > 0; half /= 2) {
#pragma omp parallel for schedule(static) if (neurons > 64 * half)
    for (Index second = half; second < neurons; second += 2 * half) {
      const Index both = counts[second - half];
      counts[second - half] = share_of_left(rule, both, half, std::min(half, neurons - second), rule.candidates(),
                                            uniform_of(rule, 0, second));
      counts[second] = both - counts[second - half];
    }
  }
  return counts;
}

}  // namespace gsyn
