#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "ops/kernel_table.hpp"
#include "ops/synapses.hpp"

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
};

/// The layout of a Sparse's memory: a ring of frames, in which each sample has its activity and then one spare value.
/// No delay reads the slot that is written next.
struct SparseHistory {
  Index slots;
  Index batch;
  Index sources;

  static SparseHistory of(const Sparse& op, const Dims& in) {
    return {Index{op.delays().back()} + 2, in.n, in.per_sample()};
  }
  Index values() const { return checked_count(std::array{slots, batch, sources + 1}); }
  GSYN_HOST_DEVICE Index frame(Index step, Index sample) const {
    return (floor_mod(step, slots) * batch + sample) * (sources + 1);
  }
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

  static Index bytes(const Sparse& op, Index sources);
  static void build(const Sparse& op, Index sources, Index targets, std::byte* memory);
  static SynapseTable in(const std::byte* memory, Index delay_count, Index sources);

  /// The links of one source that have the delay of this rank.
  GSYN_HOST_DEVICE Range links_of(Index source, Index rank) const {
    return {starts[source * delay_count + rank], starts[source * delay_count + rank + 1]};
  }
};

/// Adds a route for Sparse, alone and within a Released.
void add_sparse_route(
    KernelTable& table, const std::string& route,
    const std::function<Kernel(const Sparse&, const std::optional<Release>&, const Signature&)>& plan);

}  // namespace gsyn
