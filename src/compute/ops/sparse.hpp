#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "compute/ops/kernel_table.hpp"
#include "compute/ops/movement.hpp"
#include "compute/ops/synapses.hpp"

namespace gsyn {

/// Who each synapse joins, and how late. Neurons are numbered in NHWC order within a sample.
struct SynapseList {
  struct Entry {
    std::int32_t pre;
    std::int32_t post;
    std::int32_t delay;
  };

  explicit SynapseList(std::vector<Entry> all);

  std::vector<Entry> entries;
  std::vector<std::int32_t> delays;  ///< the distinct ones, rising; never empty
};

/// Delivers through listed synapses. Inputs: the activity, and a weight for each synapse. Outputs: the result, and the
/// op's memory of past activity, which starts as zeros. It must run on every step.
struct Sparse {
  static constexpr std::string_view name = "sparse";

  std::shared_ptr<const SynapseList> list;
  bool transposed = false;  ///< from post to pre, without the delays

  /// The synapse, with the source as its pre neuron.
  SynapseList::Entry directed(std::size_t i) const {
    const SynapseList::Entry& entry = list->entries[i];
    return transposed ? SynapseList::Entry{entry.post, entry.pre, 0} : entry;
  }
  std::vector<std::int32_t> delays() const { return transposed ? std::vector{0} : list->delays; }

  void describe(OpTraits& traits) const;
};

/// The active neurons of one sample on one step. It is followed by room for an event of every neuron.
struct SparseFrame {
  struct Event {
    std::int32_t source;
    float value;
  };

  std::int32_t count;
  std::uint32_t peak;  ///< the bits of the largest size, for the routes that need it

  GSYN_HOST_DEVICE Event* events() { return reinterpret_cast<Event*>(this + 1); }
};

/// The layout of a Sparse's memory: a ring of frames. No delay reads the slot that is written next.
struct SparseHistory {
  Ring ring;
  Index batch;
  Index sources;

  static SparseHistory of(const Sparse& op, const Dims& in) {
    return {{Index{op.delays().back()} + 2}, in.n, in.per_sample()};
  }
  Index values() const { return checked_count(std::array{ring.slots, batch, frame_values()}); }
  GSYN_HOST_DEVICE SparseFrame& frame(float* memory, Index step, Index sample) const {
    return *reinterpret_cast<SparseFrame*>(memory + (ring.slot(step) * batch + sample) * frame_values());
  }
  GSYN_HOST_DEVICE Index frame_values() const { return 2 * (sources + 1); }
};

/// The synapses, sorted by source and then by delay, in one block of memory.
struct SynapseTable {
  struct Link {
    std::int32_t target;
    std::int32_t synapse;  ///< its place in the list
  };

  Index delay_count;
  const std::int32_t* fan_in;  ///< one number: the most synapses that any target has
  const std::int32_t* delays;
  const std::int32_t* starts;
  const Link* links;
  const std::int32_t* link_delays;  ///< absent where there is only one delay

  static Index bytes(const Sparse& op, Index sources);
  static void build(const Sparse& op, Index sources, Index targets, std::byte* memory);
  static SynapseTable in(const std::byte* memory, Index delay_count, Index sources, Index synapses);

  GSYN_HOST_DEVICE Range links_of(Index source, std::int32_t delay) const {
    const Range all{starts[source], starts[source + 1]};
    if (delay_count == 1) return all;
    const Index first = first_as_late(all, delay);
    return {first, first < all.end && link_delays[first] == delay ? first_as_late({first, all.end}, delay + 1) : first};
  }

  GSYN_HOST_DEVICE Index first_as_late(Range among, std::int32_t delay) const {
    while (among.begin < among.end) {
      const Index middle = (among.begin + among.end) / 2;
      among = link_delays[middle] < delay ? Range{middle + 1, among.end} : Range{among.begin, middle};
    }
    return among.begin;
  }
};

/// Adds a route for Sparse, alone and within a Released.
void add_sparse_route(
    KernelTable& table, const std::string& route,
    const std::function<Kernel(const Sparse&, const std::optional<Release>&, const Signature&)>& plan);

}  // namespace gsyn
