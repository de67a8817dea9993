#include "compute/wiring/wiring.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <atomic>
#include <numeric>

#include "core/error.hpp"

namespace gsyn {
namespace {

using Kind = WiringRule::Kind;

std::vector<std::int32_t> marked(const std::vector<bool>& marks) {
  std::vector<std::int32_t> found;
  for (std::int32_t i = 0; i < std::ssize(marks); ++i) {
    if (marks[i]) found.push_back(i);
  }
  return found.empty() ? std::vector{0} : found;
}

}  // namespace

Wiring::Wiring(const Dims& pre, const Dims& post, std::vector<SynapseEntry> entries)
    : rule_{Kind::listed, pre, post},
      delay_rule_{DelayRule::Kind::listed},
      post_neurons_(post.per_sample()),
      count_(std::ssize(entries)),
      entries_(std::move(entries)) {
  std::vector<bool> occurs(longest_delay + 1);
  std::vector<Index> fan_ins(post_neurons_);
  for (const SynapseEntry& entry : entries_) {
    occurs[entry.delay] = true;
    fan_in_ = std::max(fan_in_, ++fan_ins[entry.post]);
  }
  distinct_delays_ = marked(occurs);
}

Wiring::Wiring(const WiringRule& rule, const SharedWork& shared)
    : rule_(rule), post_neurons_(rule.post.per_sample()), starts_(post_neurons_ + 1) {
  for_each_group(shared.part_of(groups()), [this](Index neuron) {
    Index count = 0;
    rule_.draw_into(neuron, [&count](Index /*pre*/) { ++count; });
    starts_[neuron + 1] = count;
  });
  shared.sum(starts_);
  sum_counts();
}

Wiring::Wiring(const WiringRule& rule, std::span<const Index> counts, const SharedWork& shared)
    : rule_(rule), post_neurons_(rule.post.per_sample()), starts_(1) {
  starts_.insert(starts_.end(), counts.begin(), counts.end());
  sum_counts();
  if (rule.kind != Kind::by_pre) return;
  std::vector<Index> fan_ins(post_neurons_);
  for_each_group(shared.part_of(groups()), [&fan_ins, all = view()](Index group) {
    all.walk(group, 0, 1, [&fan_ins](const ListedSynapse& synapse) { ++std::atomic_ref(fan_ins[synapse.post]); });
  });
  shared.sum(fan_ins);
  fan_in_ = std::ranges::max(fan_ins);
}

void Wiring::sum_counts() {
  fan_in_ = std::ranges::max(starts_);
  std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
  count_ = starts_.back();
}

void Wiring::draw_delays(std::int32_t least, std::int32_t most, const RandomStream& random) {
  delay_rule_ = {DelayRule::Kind::even, least, most, random};
  // A checkpoint's shape follows the longest that occurs. So many draws reach both ends of any range.
  find_delays(Index{1} << 22);
}

void Wiring::draw_delays(const Distribution& times, double step) {
  constexpr double words = 0x1p32;
  const auto limit_of = [&](Index delay) {
    return std::round(times.share_below((static_cast<double>(delay) - 0.5) * step) * words);
  };
  if (limit_of(longest_delay + 1) < words)
    throw InputError(fmt::format("it can give more than {} steps; expected smaller values, or a max", longest_delay));
  delay_rule_ = {DelayRule::Kind::by_limits, 0, 0, times.random};
  for (; limit_of(delay_rule_.most + 1) < words; ++delay_rule_.most) {
    const auto limit = static_cast<std::uint32_t>(limit_of(delay_rule_.most + 1));
    if (limit == 0) ++delay_rule_.least;
    if (limit > 0) limits_.push_back(limit);
  }
  find_delays(Index{1} << 16);
}

// Of more synapses than that, any delay may occur.
void Wiring::find_delays(Index most_looked_at) {
  std::vector<bool> occurs(delay_rule_.most + 1);
  Index missing = delay_rule_.most - delay_rule_.least + 1;
  const WiringView all = view();
  if (count_ > most_looked_at) std::fill(occurs.begin() + delay_rule_.least, occurs.end(), true);
  for (Index number = 0; count_ <= most_looked_at && number < count_ && missing > 0; ++number) {
    const std::int32_t delay = all.delay_of({number, number, 0, 0});
    missing -= occurs[delay] ? 0 : 1;
    occurs[delay] = true;
  }
  distinct_delays_ = marked(occurs);
}

Wiring Wiring::into(const Dims& layer, const Dims& corner, const Dims& tile) const {
  Wiring own;
  own.rule_ = rule_;
  own.delay_rule_ = delay_rule_;
  own.post_neurons_ = tile.per_sample();
  own.fan_in_ = fan_in_;
  own.limits_ = limits_;
  own.distinct_delays_ = distinct_delays_;
  own.tile_ = TileNumbers::of(layer, corner, tile);
  if (rule_.kind == Kind::by_pre) {
    own.numbers_ = starts_;
    own.starts_.resize(starts_.size());
    std::vector<Index> counts(starts_.size());
    for_each_group({0, groups()}, [&counts, all = own.view()](Index group) {
      all.walk(group, 0, 1, [&](const ListedSynapse& /*synapse*/) { ++counts[group + 1]; });
    });
    std::partial_sum(counts.begin(), counts.end(), own.starts_.begin());
    own.count_ = own.starts_.back();
    return own;
  }
  if (has_groups_by_post()) {
    own.starts_ = {0};
    for (Index neuron = 0; neuron < own.post_neurons_; ++neuron) {
      const Index group = own.tile_(neuron);
      own.numbers_.push_back(starts_[group]);
      own.starts_.push_back(own.count_ += starts_[group + 1] - starts_[group]);
    }
    return own;
  }
  own.delay_rule_.kind = DelayRule::Kind::listed;
  for_each([&own](const ListedSynapse& synapse, std::int32_t delay) {
    const Index post = own.tile_.within(synapse.post);
    if (post < 0 || post >= own.post_neurons_) return;
    own.entries_.push_back({static_cast<std::int32_t>(synapse.pre), static_cast<std::int32_t>(post), delay});
    own.numbers_.push_back(synapse.number);
  });
  own.count_ = std::ssize(own.entries_);
  return own;
}

std::vector<Stretch> Wiring::stretches() const {
  std::vector<Stretch> found;
  const auto add = [&found](Index place, Index number) {
    if (found.empty() || number - place != found.back().number - found.back().place) found.push_back({place, number});
  };
  if (has_groups_by_post()) {
    for (Index group = 0; group < groups(); ++group) {
      if (starts_[group] < starts_[group + 1]) add(starts_[group], numbers_[group]);
    }
  } else {
    for_each([&add](const ListedSynapse& s, std::int32_t /*delay*/) { add(s.place, s.number); });
  }
  found.push_back({count_, 0});
  return found;
}

Index Wiring::groups() const {
  return rule_.kind == Kind::listed ? ceil_div(count_, WiringRule::listed_group) : std::ssize(starts_) - 1;
}

std::string Wiring::checksum() const {
  constexpr Index most_taken = 4096;
  const WiringView all = view();
  RandomWords sum{};
  Index taken = 0;
  for (Index group = 0; group < groups() && taken < most_taken; ++group) {
    all.walk(group, 0, 1, [&](const ListedSynapse& s) {
      if (taken++ < most_taken) sum = philox(sum, static_cast<std::uint64_t>(s.pre << 32 | s.post));
    });
  }
  return fmt::format("{:08x}", sum[0]);
}

WiringView Wiring::view(Range groups, const Place& place) const {
  const auto part = [&place]<class T>(const std::vector<T>& items, Index begin, Index end) {
    if (items.empty()) return static_cast<const T*>(nullptr);
    const std::span own(items.begin() + begin, items.begin() + std::min(end, std::ssize(items)));
    return static_cast<const T*>(place(std::as_bytes(own)));
  };
  const Index each = rule_.kind == Kind::listed ? WiringRule::listed_group : 1;
  return {rule_,
          delay_rule_,
          tile_,
          groups.begin,
          count_,
          post_neurons_,
          part(starts_, groups.begin, groups.end + 1),
          part(numbers_, groups.begin * each, groups.end * each + 1),
          part(entries_, groups.begin * each, groups.end * each),
          part(limits_, 0, std::ssize(limits_))};
}

WiringView Wiring::view() const {
  return view({0, groups()}, [](std::span<const std::byte> bytes) { return bytes.data(); });
}

void Wiring::for_each_rows(std::span<const float> weights,
                           const std::function<void(std::span<const double>)>& visit) const {
  constexpr std::size_t most_values = 1 << 16;
  std::vector<double> rows;
  for_each([&](const ListedSynapse& s, std::int32_t delay) {
    rows.insert(rows.end(), {static_cast<double>(s.pre), static_cast<double>(s.post), weights[s.place],
                             static_cast<double>(delay)});
    if (rows.size() < most_values && s.place + 1 < count_) return;
    visit(rows);
    rows.clear();
  });
}

void Wiring::for_each_group(Range groups, const std::function<void(Index)>& visit) {
#pragma omp parallel for schedule(dynamic, 16) if (groups.size() > 64)
  for (Index group = groups.begin; group < groups.end; ++group) visit(group);
}

}  // namespace gsyn
