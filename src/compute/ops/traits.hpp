#pragma once

// What an op says of itself. Code outside the back ends asks for these, and never for an op's type.

#include <optional>

#include "compute/ops/batch_norm.hpp"
#include "compute/ops/linear.hpp"
#include "compute/ops/pool.hpp"
#include "compute/ops/sparse.hpp"
#include "compute/ops/window_cut.hpp"

namespace gsyn {

/// An op fills these in its `describe`. One that has none keeps the defaults, which promise nothing.
struct OpTraits {
  /// Whether any box of its outputs can be computed by itself, from the same operands.
  bool is_divisible = false;
  /// Set for a convolution, and for its adjoint, which is `transposed`.
  std::optional<Conv> convolution{};
  bool transposed = false;
  /// Set where each output is a maximum, sum or mean of its own feature. A copy is the sum of one cell.
  std::optional<Pool> pooling{};
  /// Set where it delivers through a list of synapses.
  std::optional<Sparse> listed_synapses{};
  /// Whether its output is a Winner for each neuron.
  bool gives_winners = false;

  /// Set where it normalises by the statistics of the whole batch: what it adds to their variance.
  std::optional<double> batch_epsilon{};
  /// Set where it moves running statistics towards those of the whole batch.
  std::optional<TrackMoments> tracking{};

  /// For a normaliser of weights: whether it can work on a slice of whole rows, and on one of whole columns.
  bool normalises_rows_apart = false;
  bool normalises_columns_apart = false;

  bool copies() const { return pooling && pooling->mode == Pool::Mode::sum && pooling->window == Window{}; }
};

OpTraits traits_of(const AnyOp& op);

}  // namespace gsyn
