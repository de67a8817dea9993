#pragma once

// The ops of a sparse connection that takes each event when it arrives. circuit.hpp has those for spikes through fixed
// weights, which are sent ahead.

#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "compute/ops/active_synapses.hpp"
#include "compute/ops/kernel_table.hpp"
#include "compute/ops/synapses.hpp"
#include "core/decay.hpp"

namespace gsyn {

class Wiring;

/// Depression and facilitation, after Tsodyks and Markram. All synapses of a neuron see the same spikes, so they share
/// their states.
struct ShortTerm {
  float use = 1;
  float fading = 1;    ///< the share of `u` that a step takes
  float recovery = 1;  ///< likewise of `depleted`

  GSYN_HOST_DEVICE float released(float activity, float& u, float& depleted) const {
    const float faded = decayed(u - u * fading, 1);
    const float left = decayed(depleted - depleted * recovery, 1);
    u = activity != 0 ? faded + use * (1 - faded) : faded;
    const float share = activity != 0 ? u * (1 - left) : 0;
    depleted = left + share;
    return activity * share;
  }
};

/// Adds a layer's activity to an ActivityHistory. It must run on every step.
struct RememberActivity {
  static constexpr std::string_view name = "remember_activity";

  /// All but the history are optional. Traces are as those of FollowActivity, with a frame for each of the history's.
  enum Output : std::size_t { history, traces, u, depleted };

  Index longest = 0;  ///< age
  float decay = 0;
  bool traces_this_step = false;
  std::optional<ShortTerm> short_term{};

  GSYN_HOST_DEVICE float next_trace(float trace, float before, float now) const {
    return decayed(trace + (traces_this_step ? 0 : before), decay) + (traces_this_step ? now : 0);
  }
};

/// Delivers through listed synapses.
struct Sparse {
  static constexpr std::string_view name = "sparse";
  /// A table's places have 32 bits.
  static constexpr Index most_synapses = std::numeric_limits<std::uint32_t>::max();

  /// The table has a row for each neuron of the activity, of which only the extent counts. `sent`, if present, stands
  /// for the weights, with an array for each batch element.
  enum Input : std::size_t { activity, weights, table, sent };
  enum Output : std::size_t { result, history };

  std::shared_ptr<const Wiring> wiring;
  bool transposed = false;  ///< from post to pre, without the delays
  bool weights_adapt = false;
  std::optional<ShortTerm> short_term{};  ///< for the op that remembers its activity
  /// Set on a tile, where single synapses matter to files or to random draws.
  std::shared_ptr<const std::vector<Stretch>> stretches{};

  Index count() const;
  Range delays() const;
  /// Without an address.
  SynapseTable table_by(bool post) const;
  void write_table_by(bool post, std::byte* memory) const;
  /// Of a side with this batch, and without addresses.
  ActiveSynapses active_by(bool post, Index batch) const;

  void describe(OpTraits& traits) const;
};

/// Of the floats that a history takes.
Dims extent_of(const ActivityHistory& history);

/// Adds a route for Sparse, alone and within a Released.
void add_sparse_route(
    KernelTable& table, const std::string& route,
    const std::function<Kernel(const Sparse&, const std::optional<Release>&, const Signature&)>& plan);

}  // namespace gsyn
