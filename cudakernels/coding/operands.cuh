#pragma once

#include "compute/ops/term.hpp"
#include "cudakernels/coding/tile.cuh"
#include "cudakernels/neurons/operands.cuh"

namespace gsyn::cuda {

/// What a step needs but the tiling and the neuron.
struct CodingOperands {
  static constexpr int most_errors = 32;
  static constexpr int most_totals = 8;

  enum Member : int { code, error, reconstruction, member_count };

  const Clock* clock;
  SplitWeights forward;   ///< [job, chunk]
  SplitWeights backward;  ///< [job, tap of a run]
  /// In a loop, the pieces as [parity of the step that reads them, tile]. Otherwise the sums of the slices.
  float* partial_sums;
  unsigned* arrivals;
  float gain;
  bool starts_silent;
  bool restarts;
  bool stores_activity;
  bool starts_early;
  bool resumes;  ///< it only leaves the pieces of the stored activity, for a step of either parity
  Sheet<const float> code_channels[2];
  Sheet<float> activities[member_count];
  Monitor* monitors[member_count];
  Term terms[most_totals];
  Sheet<float> totals[most_totals];
  Sheet<const float> errors[most_errors];  ///< or, in a loop, the channels of the one
};

template <class Neuron>
struct CodingLaunch {
  CodingOperands io;
  NeuronOperands<Neuron> neurons;
};

}  // namespace gsyn::cuda
