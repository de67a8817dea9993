#pragma once

// Which neurons a sparse connection joins, and how late, in a form that the host and the GPU can both walk. Neurons are
// numbered in NHWC order within a sample. Users' seeded results rest on every draw here.

#include <cmath>
#include <cstdint>

#include "core/random.hpp"
#include "core/tile_numbers.hpp"

namespace gsyn {

struct SynapseEntry {
  std::int32_t pre;
  std::int32_t post;
  std::int32_t delay;
};

/// Synapses come in groups, which can be drawn side by side.
struct WiringRule {
  enum class Kind {
    listed,   ///< a group is `listed_group` entries
    chance,   ///< a group is a post neuron, and each pair is drawn by itself
    by_post,  ///< a group is a post neuron, which picks a given number of partners
    by_pre,   ///< likewise for a pre neuron, with a group for each stratum
  };

  static constexpr Index listed_group = 256;
  /// Of a `sigma`: the chance is 0 beyond.
  static constexpr double farthest_sigmas = 5;

  Kind kind = Kind::listed;
  Dims pre{};  ///< of one sample of the whole layer
  Dims post{};
  RandomStream random{0, ""};
  double probability = 0;
  double sigma = 0;  ///< in cells of the pre layer; 0 for the same chance everywhere
  bool wraps = false;
  bool skips_self = false;
  bool repeats = false;  ///< whether a neuron may pick a partner again
  /// Of the rule `by_pre`: the nearly equal parts of the post layer. A rank draws only those that its tile meets.
  Index strata = 1;

  /// The first neuron of a stratum.
  GSYN_HOST_DEVICE Index stratum_start(Index stratum) const { return post.per_sample() * stratum / strata; }
  /// The partners that a neuron may pick.
  GSYN_HOST_DEVICE Index candidates() const {
    return (kind == Kind::by_pre ? post : pre).per_sample() - (skips_self ? 1 : 0);
  }

  /// Calls take(pre neuron) for each synapse into a neuron, by the rule `chance`.
  template <class Take>
  GSYN_HOST_DEVICE void draw_into(Index neuron, const Take& take) const;
};

/// Walks over the candidates of one post neuron in leaps, so that its time follows the synapses and not the candidates.
class Leaper {
 public:
  GSYN_HOST_DEVICE Leaper(const RandomStream& random, Index neuron) : random_(random), neuron_(neuron) { draw(); }

  /// Calls take(candidate, uniform number) for each of `count` candidates with the given chance.
  template <class Take>
  GSYN_HOST_DEVICE void over(Index count, double chance, const Take& take) {
    const double hazard = -std::log1p(-chance);
    for (Index next = 0; next < count && hazard > 0; ++next) {
      const double leap = budget_ / hazard;
      if (leap >= static_cast<double>(count - next)) {
        budget_ = std::fmax(budget_ - hazard * static_cast<double>(count - next), 0.0);
        return;
      }
      next += static_cast<Index>(leap);
      take(next, spare_);
      draw();
    }
  }

 private:
  GSYN_HOST_DEVICE void draw() {
    const std::array<double, 2> uniform = random_.uniform_pair(draws_++, neuron_);
    budget_ = -std::log(uniform[0]);
    spare_ = uniform[1];
  }

  RandomStream random_;
  Index neuron_;
  Index draws_ = 0;
  double budget_ = 0;
  double spare_ = 0;
};

/// The pre cells along one axis that are near a post cell. On a ring they may lie beyond the ends.
struct Neighbourhood {
  Range cells;
  double centre;
  double sigma;

  GSYN_HOST_DEVICE Neighbourhood(const WiringRule& rule, Index cell, Index pre, Index post)
      : centre((static_cast<double>(cell) + 0.5) * static_cast<double>(pre) / static_cast<double>(post) - 0.5),
        sigma(rule.sigma) {
    const double reach = std::fmin(WiringRule::farthest_sigmas * sigma, static_cast<double>(pre));
    const Index first = rule.wraps ? static_cast<Index>(std::ceil(centre - static_cast<double>(pre) / 2)) : 0;
    cells = {std::max(first, static_cast<Index>(std::ceil(centre - reach))),
             std::min(first + pre, static_cast<Index>(std::floor(centre + reach)) + 1)};
  }

  GSYN_HOST_DEVICE double falloff(Index cell) const {
    const double sigmas = (static_cast<double>(cell) - centre) / sigma;
    return std::exp(-sigmas * sigmas / 2);
  }
};

template <class Take>
GSYN_HOST_DEVICE void WiringRule::draw_into(Index neuron, const Take& take) const {
  const auto add = [&](Index source) {
    if (!skips_self || source != neuron) take(source);
  };
  Leaper leaper(random, neuron);
  if (sigma == 0) return leaper.over(pre.per_sample(), probability, [&](Index source, double) { add(source); });
  // Candidates come at the best chance of their row, and are then thinned along it.
  const Dims cell = unravel(neuron, post);
  const Neighbourhood planes(*this, cell.z, pre.z, post.z);
  const Neighbourhood rows(*this, cell.y, pre.y, post.y);
  const Neighbourhood columns(*this, cell.x, pre.x, post.x);
  for (Index z = planes.cells.begin; z < planes.cells.end; ++z) {
    for (Index y = rows.cells.begin; y < rows.cells.end; ++y) {
      const Index row = (floor_mod(z, pre.z) * pre.y + floor_mod(y, pre.y)) * pre.x;
      leaper.over(columns.cells.size() * pre.f, probability * planes.falloff(z) * rows.falloff(y),
                  [&](Index candidate, double uniform) {
                    const Index x = columns.cells.begin + candidate / pre.f;
                    if (uniform < columns.falloff(x)) add((row + floor_mod(x, pre.x)) * pre.f + candidate % pre.f);
                  });
    }
  }
}

/// A group's partners among some neurons, any of which can be found without the others.
class Picker {
 public:
  GSYN_HOST_DEVICE Picker(const WiringRule& rule, Index group, Index neuron, Range among)
      : rule_(rule),
        group_(group),
        first_(among.begin),
        skipped_(rule.skips_self && neuron >= among.begin && neuron < among.end ? neuron : among.end),
        count_(among.size() - (skipped_ < among.end ? 1 : 0)),
        keys_(rule.random.words(1, group, 0)) {
    while (Index{1} << bits_ < count_) ++bits_;
  }

  GSYN_HOST_DEVICE Index operator[](Index i) const {
    const Index picked =
        first_ + (rule_.repeats
                      ? static_cast<Index>(rule_.random.uniform_pair(i, group_)[0] * static_cast<double>(count_))
                      : shuffled(static_cast<std::uint32_t>(i)));
    return picked + (picked >= skipped_ ? 1 : 0);
  }

 private:
  // A Feistel network permutes the numbers of so many bits, and is applied until it gives a candidate.
  GSYN_HOST_DEVICE Index shuffled(std::uint32_t number) const {
    const unsigned low_bits = bits_ / 2;
    const auto mixed = [](std::uint32_t half, std::uint32_t key, unsigned bits) {
      std::uint32_t hash = (half + key) * 0x9E3779B1U;
      hash = (hash ^ hash >> 15U) * 0x85EBCA6BU;
      return (hash ^ hash >> 13U) * 0xC2B2AE35U >> (32 - bits);
    };
    std::uint32_t low = number % (1U << low_bits);
    std::uint32_t high = number >> low_bits;
    do {
      for (const std::uint32_t key : keys_.word) {
        low ^= mixed(high, key, low_bits);
        high ^= mixed(low, ~key, bits_ - low_bits);
      }
    } while ((high << low_bits | low) >= count_);
    return high << low_bits | low;
  }

  const WiringRule& rule_;
  Index group_;
  Index first_;
  Index skipped_;
  Index count_;
  RandomWords keys_;
  unsigned bits_ = 8;  // with fewer, eight rounds would favour some orders
};

/// Each synapse's own delay, in steps.
struct DelayRule {
  enum class Kind { listed, even, by_limits };

  Kind kind = Kind::even;
  std::int32_t least = 0;
  std::int32_t most = 0;
  RandomStream random{0, ""};
};

struct ListedSynapse {
  Index place;   ///< among the rank's synapses, as their weights are
  Index number;  ///< among those of the whole connection
  Index pre;
  Index post;  ///< within the rank's tile
};

/// A rule with its arrays, which may lie on either device, for the groups from `first_group` on.
struct WiringView {
  WiringRule rule;
  DelayRule delays;
  TileNumbers tile;
  Index first_group = 0;
  Index end_place = 0;
  Index post_neurons = 0;
  const Index* starts = nullptr;          ///< the place of each drawn group's first synapse, and the last one's end
  const Index* numbers = nullptr;         ///< on a tile: of each drawn group's first synapse, or of each entry
  const SynapseEntry* entries = nullptr;  ///< of a list
  const std::uint32_t* limits = nullptr;  ///< for each delay above the least: the least random word that gives it

  /// Whether `walk` can only go through a whole group.
  GSYN_HOST_DEVICE bool is_serial() const {
    return rule.kind == WiringRule::Kind::chance || (rule.kind == WiringRule::Kind::by_pre && numbers != nullptr);
  }

  /// Calls visit(ListedSynapse) for every `stride`-th synapse of a group, from its `first` on.
  template <class Visit>
  GSYN_HOST_DEVICE void walk(Index group, Index first, Index stride, const Visit& visit) const {
    const Index own = group - first_group;
    if (rule.kind == WiringRule::Kind::listed) {
      const Index skipped = first_group * WiringRule::listed_group;
      const Index end = std::min((own + 1) * WiringRule::listed_group, end_place - skipped);
      for (Index i = own * WiringRule::listed_group + first; i < end; i += stride)
        visit(
            ListedSynapse{skipped + i, numbers != nullptr ? numbers[i] : skipped + i, entries[i].pre, entries[i].post});
      return;
    }
    const Index place = starts[own];
    const Index number = numbers != nullptr ? numbers[own] : place;
    if (rule.kind == WiringRule::Kind::chance) {
      // The count is the host's, whatever another library's logarithm makes of a tie.
      Index i = 0;
      rule.draw_into(tile(group), [&](Index pre) {
        if (place + i < starts[own + 1]) visit(ListedSynapse{place + i, number + i, pre, group});
        ++i;
      });
      return;
    }
    const bool by_pre = rule.kind == WiringRule::Kind::by_pre;
    const Index neuron = by_pre ? group / rule.strata : tile(group);
    const Index stratum = group % rule.strata;
    const Range among =
        by_pre ? Range{rule.stratum_start(stratum), rule.stratum_start(stratum + 1)} : Range{0, rule.pre.per_sample()};
    if (by_pre && (among.end <= tile.first || among.begin > tile(post_neurons - 1))) return;
    const Picker partners(rule, by_pre ? group : neuron, neuron, among);
    if (by_pre && numbers != nullptr) {
      for (Index i = 0, kept = place; i < numbers[own + 1] - number; ++i) {
        const Index post = tile.within(partners[i]);
        if (post >= 0 && post < post_neurons) visit(ListedSynapse{kept++, number + i, neuron, post});
      }
      return;
    }
    for (Index i = first; i < starts[own + 1] - place; i += stride) {
      const Index partner = partners[i];
      visit(ListedSynapse{place + i, number + i, by_pre ? neuron : partner, by_pre ? partner : group});
    }
  }

  GSYN_HOST_DEVICE std::int32_t delay_of(const ListedSynapse& synapse) const {
    if (delays.kind == DelayRule::Kind::listed)
      return entries[synapse.place - first_group * WiringRule::listed_group].delay;
    const std::int32_t span = delays.most - delays.least;
    if (span == 0) return delays.least;
    if (delays.kind == DelayRule::Kind::even) {
      const auto above = static_cast<std::int32_t>(delays.random.uniform_pair(synapse.number)[0] * (span + 1));
      return delays.least + std::min(above, span);
    }
    const std::uint32_t word = delays.random.words(0, 0, synapse.number)[0];
    std::int32_t passed = 0;
    for (std::int32_t end = span; passed < end;) {
      const std::int32_t middle = (passed + end) / 2;
      (limits[middle] <= word ? passed : end) = limits[middle] <= word ? middle + 1 : middle;
    }
    return delays.least + passed;
  }
};

}  // namespace gsyn
