#pragma once

#include <set>

#include "compute/ops/fused_update.hpp"

namespace gsyn {

/// A FusedUpdate without an addend or pooling, whose delivery reads the layer's own spikes of `lag` steps ago. Its
/// blocks may be longer than that lag, so only the first `lag` frames of its source are read.
struct RecurrentUpdate {
  static constexpr std::string_view name = "recurrent_update";

  FusedUpdate fused;
  Index lag = 1;
  /// The delivery reads zeros from before the latest multiple of any of these.
  std::set<Index> restart_periods{};
};

}  // namespace gsyn
