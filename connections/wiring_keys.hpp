#pragma once

// The keys that say which neurons a sparse connection joins, and how late.

#include "compute/wiring/wiring.hpp"
#include "model/registry.hpp"

namespace gsyn {

struct Wired {
  Wiring wiring;
  std::optional<std::vector<float>> weights{};  ///< where a file has them
};

Keys pair_keys();
Keys synapse_delay_keys();
Wired read_wiring(Params& params, const BuildContext& context);

}  // namespace gsyn
