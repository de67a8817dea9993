#pragma once

#include "frontends/petavision/types/weight_frames.hpp"

namespace gsyn {

/// The weights that a run left in NAME.weights.npy. The array does not tell a stride from a kernel, so their geometry
/// comes from the resolved.yaml beside it.
struct LearnedPatches {
  /// Throws InputError where that is missing or does not fit, or the weights are no patches.
  LearnedPatches(const std::filesystem::path& npy, bool compressed);

  /// Whether the file has such a name, or is the NAME.start.npy of a connection in a run's folder.
  static bool are_in(const std::filesystem::path& npy);
  void append_to(PvpWriter& writer) const;

  Model model;  ///< of that connection alone
  WeightFrames frames;
  double time = 0;  ///< at which the run ended, or 0 for its start
};

}  // namespace gsyn
