#pragma once

#include <functional>
#include <string>
#include <vector>

#include "compute/wiring/wiring_rule.hpp"
#include "core/distribution.hpp"
#include "core/shared_work.hpp"
#include "core/stretches.hpp"

namespace gsyn {

/// The synapses of a sparse connection, in the order of its weights. A drawn one holds only a count for each neuron,
/// and its synapses are drawn again wherever they are needed.
class Wiring {
 public:
  static constexpr Index most_synapses = Index{1} << 34;
  static constexpr Index longest_delay = 65535;

  Wiring(const Dims& pre, const Dims& post, std::vector<SynapseEntry> entries);
  /// Of the rule `chance`, whose synapses it counts on all threads and ranks.
  Wiring(const WiringRule& rule, const SharedWork& shared);
  /// With so many synapses in each group.
  Wiring(const WiringRule& rule, std::span<const Index> counts, const SharedWork& shared);

  void draw_delays(std::int32_t least, std::int32_t most, const RandomStream& random);
  /// Rounded to whole steps of this length. Throws InputError if they could be too long.
  void draw_delays(const Distribution& times, double step);

  /// The synapses into a box of the post layer, whose neurons are then numbered within the box.
  Wiring into(const Dims& layer, const Dims& corner, const Dims& tile) const;

  Index count() const { return count_; }
  Index groups() const;
  /// Where a tile's synapses lie among the connection's.
  std::vector<Stretch> stretches() const;
  Index pre_neurons() const { return rule_.pre.per_sample(); }
  Index post_neurons() const { return post_neurons_; }
  /// Those that can occur in the whole connection, rising; never empty.
  const std::vector<std::int32_t>& delays() const { return distinct_delays_; }
  /// The most synapses into any neuron of the whole connection.
  Index fan_in() const { return fan_in_; }

  /// Of the pairs of its first synapses. It tells the wirings of other seeds and rules apart.
  std::string checksum() const;

  /// Its arrays for some groups. `place` says where each is to be read, such as in a copy on the GPU.
  using Place = std::function<const void*(std::span<const std::byte>)>;
  WiringView view(Range groups, const Place& place) const;
  WiringView view() const;

  /// Calls visit(ListedSynapse, delay) in order.
  template <class Visit>
  void for_each(const Visit& visit) const {
    const WiringView all = view();
    for (Index group = 0; group < groups(); ++group)
      all.walk(group, 0, 1, [&](const ListedSynapse& synapse) { visit(synapse, all.delay_of(synapse)); });
  }

  /// Hands over some rows of pre, post, weight and delay at a time, in order.
  static constexpr Index row_length = 4;
  void for_each_rows(std::span<const float> weights, const std::function<void(std::span<const double>)>& visit) const;

  /// Calls visit(ListedSynapse) on all threads.
  template <class Visit>
  void for_each_in_parallel(const Visit& visit) const {
    for_each_group({0, groups()}, [&visit, all = view()](Index group) { all.walk(group, 0, 1, visit); });
  }

 private:
  Wiring() = default;

  static void for_each_group(Range groups, const std::function<void(Index)>& visit);
  bool has_groups_by_post() const {
    return rule_.kind == WiringRule::Kind::chance || rule_.kind == WiringRule::Kind::by_post;
  }
  void sum_counts();
  void find_delays(Index most_looked_at);

  WiringRule rule_;
  DelayRule delay_rule_;
  TileNumbers tile_;
  Index post_neurons_ = 0;
  Index count_ = 0;
  Index fan_in_ = 0;
  std::vector<Index> starts_;
  std::vector<Index> numbers_;
  std::vector<SynapseEntry> entries_;
  std::vector<std::uint32_t> limits_;
  std::vector<std::int32_t> distinct_delays_{0};
};

}  // namespace gsyn
