#pragma once

// Where the synapses of a sparse connection come from. Both sources throw InputError.

#include <filesystem>

#include "compute/ops/sparse.hpp"
#include "core/shape.hpp"

namespace gsyn {

inline constexpr Index most_synapses = std::numeric_limits<std::int32_t>::max();
inline constexpr Index longest_synapse_delay = 65535;

struct ListedSynapses {
  std::vector<SynapseList::Entry> entries;
  std::optional<std::vector<float>> weights{};
  bool has_delays = false;
};

/// From a .npy file with the columns pre, post and, if wanted, weight and delay.
ListedSynapses read_synapses(const std::filesystem::path& path, const Shape& pre, const Shape& post);

struct SynapseRule {
  double probability = 0;
  double sigma = 0;  ///< in cells of the pre layer; 0 for the same chance everywhere
  bool wraps = false;
  bool skips_self = false;
};

/// Each possible synapse is drawn independently. Users' seeded results rest on how.
std::vector<SynapseList::Entry> draw_synapses(const SynapseRule& rule, const Shape& pre, const Shape& post,
                                              const RandomStream& random);

}  // namespace gsyn
