#pragma once

// Spiking layers with all the fixed sparse connections into them. One table has a row for each neuron that sends. A
// spike is visited once, and adds its row to a ring of future input.

#include <functional>
#include <memory>
#include <optional>

#include "compute/ops/circuit_memory.hpp"
#include "compute/ops/kernel.hpp"
#include "compute/ops/update.hpp"
#include "compute/wiring/wiring.hpp"

namespace gsyn {

struct Circuit {
  /// The ring of one batch element is addressed in 31 bits.
  static constexpr Index most_ring_cells = Index{1} << 31;
  static constexpr Index most_batch = Index{1} << 24;
  static constexpr Index longest_round = 32;
  static constexpr Index longest_block = 256;
  /// A part has whole groups of so many neurons.
  static constexpr Index part_neurons = 256;

  /// A population of neurons or, without an update, a source, whose spikes come from memory.
  struct Member {
    std::optional<Update> update{};
    Index neurons = 0;  ///< on this rank
    /// Those of a later level get spikes of the same step from the earlier ones.
    int level = 0;
    Range words{};      ///< of its flags, with a stretch for each tile
    Range own_words{};  ///< the stretch of this rank
    /// On several tiles: the flag of each neuron of the whole layer, from the first of its words.
    std::vector<std::int32_t> flags{};
    /// The channels that have a sum, rising. Each has a cell for each of the own flags.
    std::vector<std::size_t> channels{};
    Index first_cell = 0;
    Index first_sum = 0;
    Index first_group = 0;

    Index padded_neurons() const { return own_words.size() * CircuitMemory::word_bits; }
    Index groups() const { return ceil_div(neurons, part_neurons); }
    Index flag_of(Index neuron) const {
      return words.begin * CircuitMemory::word_bits + (flags.empty() ? neuron : flags[neuron]);
    }
  };

  struct Projection {
    std::shared_ptr<const Wiring> wiring;
    std::size_t pre = 0;
    std::size_t post = 0;
    Index sum = 0;  ///< among those of its post member
    Index lag = 0;  ///< that the synapses' own delays add to
    double scale = 1;
    /// Gives the weights by their numbers, unless the op has them as an input.
    std::optional<Distribution> drawn{};
    /// If set, it bounds the sizes of the whole connection's weights, so that all ranks choose the same unit.
    std::function<float()> bound{};
  };

  std::vector<Member> members;
  std::vector<Projection> projections;
  CircuitMemory shape;  ///< without addresses
  /// No spike of a population arrives within so many steps, apart from those to a later level.
  Index round_steps = 1;
  Index longest_lag = 0;
  /// Into which each row is cut, by the neurons that it reaches, so that as many threads need no atomic sums.
  Index parts = 1;

  Index sums() const;
  Index synapses() const;
  Index rows() const { return shape.words * CircuitMemory::word_bits; }
  Index table_bytes() const;
  Range words_of(Range some_members) const {
    return {members[some_members.begin].words.begin, members[some_members.end - 1].words.end};
  }
  Index groups() const;
  Index part_of(Index group, Index all_groups) const { return group * parts / all_groups; }

  /// Every op of a circuit has these outputs first. The wire is there on several tiles. It has the flags of a block's
  /// steps, as the history does.
  enum Output : std::size_t { ring, history, table, wire, first_of_members };
  CircuitMemory memory_in(const Binding& io) const;
  /// For each sum, given the largest size among each projection's weights. NaN marks a weight that is not finite.
  std::vector<float> units_for(std::span<const float> largest) const;
};

/// What makes the links of one projection, on either device.
struct LinkMaker {
  WiringView wiring;
  const std::int32_t* flags;  ///< of the pre member, or null
  Index first_flag;
  std::uint32_t first_offset;
  std::uint32_t cells;
  const float* weights;  ///< null where they are drawn
  Distribution drawn;
  double scale;
  double unit;

  /// It has no wiring yet, and the host's flags.
  static LinkMaker of(const Circuit& circuit, std::size_t projection, const float* weights,
                      std::span<const float> units);

  GSYN_HOST_DEVICE Index row_of(const ListedSynapse& s) const {
    return first_flag + (flags != nullptr ? flags[s.pre] : s.pre);
  }
  GSYN_HOST_DEVICE std::uint32_t offset_of(const ListedSynapse& s) const {
    return first_offset + wiring.delay_of(s) * cells + static_cast<std::uint32_t>(s.post);
  }
  GSYN_HOST_DEVICE double weight_of(const ListedSynapse& s) const {
    return weights != nullptr ? weights[s.place] : drawn(s.number);
  }
  GSYN_HOST_DEVICE float in_units(double weight) const {
    const double whole = std::rint(static_cast<float>(weight) * scale / unit);
    return std::isnan(whole) ? 0 : static_cast<float>(whole);
  }
};

/// Its kernel only packs: it builds the table, and fills the ring from the history. Inputs: the steps done so far, and
/// the weights of each projection, which are absent where they are drawn.
struct CircuitTable {
  static constexpr std::string_view name = "circuit_table";

  std::shared_ptr<const Circuit> circuit;

  /// Without any, the table cannot change.
  static bool has_weights(const Binding& io);
};

/// Takes some members, whose sources come last, through a block of steps. Each has its operands after those of the one
/// before. Those of a population are an Update's, and then a trace for each state as a FusedUpdate has. A source has
/// one input.
struct CircuitSteps {
  static constexpr std::string_view name = "circuit_steps";

  std::shared_ptr<const Circuit> circuit;
  Range members;
  /// Or else a CircuitSpikes follows. The members are then of one level or all sources, and the block is one round.
  bool sends = true;

  struct Places {
    std::size_t input = 0;
    std::size_t output = Circuit::first_of_members;
  };
  /// For each of the members.
  std::vector<Places> places() const;

  /// Members that take some steps side by side, after which their spikes are sent. Sources are a round ahead.
  struct Round {
    Range populations;
    Range steps;
    Range sources;
    Range source_steps;
  };
  std::vector<Round> rounds(Index steps) const;
};

/// Sends the spikes that some members have on the wire, and adds them to the history.
struct CircuitSpikes {
  static constexpr std::string_view name = "circuit_spikes";

  std::shared_ptr<const Circuit> circuit;
  Range members;
};

}  // namespace gsyn
