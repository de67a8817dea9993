#pragma once

// What an op says of itself. Code outside the back ends asks for these, and never for an op's type.

#include <functional>
#include <optional>

#include "compute/ops/batch_norm.hpp"
#include "compute/ops/coding_step.hpp"
#include "compute/ops/copy_features.hpp"
#include "compute/ops/learning.hpp"
#include "compute/ops/linear.hpp"
#include "compute/ops/pool.hpp"
#include "compute/ops/product.hpp"
#include "compute/ops/sparse.hpp"
#include "compute/ops/update.hpp"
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
  /// Set where it copies features, and leaves the others 0.
  std::optional<CopyFeatures> copied_features{};
  /// Set where it multiplies two activities.
  std::optional<Product> product{};
  /// Set where it delivers through a list of synapses.
  std::optional<Sparse> listed_synapses{};
  /// Set where it updates neurons by equations.
  std::shared_ptr<const equations::Step> equations{};
  std::optional<Update> update{};
  std::optional<CodingStep> coding{};
  bool is_chain = false;
  /// Set where it only adds up terms of each value of a sample, with the op that takes the parts of each total instead.
  struct Summing {
    std::vector<Term> terms;
    AnyOp from_parts;
  };
  std::optional<Summing> total{};
  /// Whether its output is a Winner for each neuron.
  bool gives_winners = false;

  std::optional<BatchNorm> batch_norm{};
  /// Set where it normalises by the statistics of the whole batch: what it adds to their variance.
  std::optional<double> batch_epsilon{};
  /// Set where it moves running statistics towards those of the whole batch.
  std::optional<TrackMoments> tracking{};

  /// For a normaliser of weights: whether it can work on a slice of whole rows, and on one of whole columns.
  bool normalises_rows_apart = false;
  bool normalises_columns_apart = false;
  /// Set for one of listed synapses: whether its input is their table by post neuron, or by pre neuron.
  std::optional<bool> normalises_by_post{};
  /// The two ops that do it where each tile has a part of every row. The ranks add up the first one's doubles.
  struct Halves {
    AnyOp measure;
    AnyOp scale;
    Index doubles;
  };
  std::function<Halves(Index tile, Index tiles)> across_tiles{};

  // How it splits into tiles. One with none of these three is computed whole on every rank.
  /// Set where each output reads a window of the input.
  std::optional<Sliding> sliding{};
  /// Whether each cell of the output comes from the same cell of the input, and from statistics of the batch.
  bool is_cellwise = false;
  /// Whether its result is the sum of those for the tiles of its input.
  bool is_additive = false;

  /// Set where its weights join neurons by a window, or all to all.
  std::optional<Pairing> pairing{};
  /// Whether a connection of it can have several sets of weights, and learn.
  bool has_weight_sets = false;
  /// Set where it can learn: the op that sums pre · post over the synapses of each weight.
  std::optional<AnyOp> correlation{};
  /// Set where it has a transpose that is no convolution and reads a halo of its own, with that halo.
  std::optional<std::pair<AnyOp, Halo>> own_transpose{};
  /// Whether its synapses may fail to pass activity on.
  bool is_unreliable = false;
  /// Set where it normalises by the statistics among its inputs: what it adds to their variance.
  std::optional<double> fixed_epsilon{};

  /// For a probe's reduction: the extent of its result, given that of its input.
  Dims (*reduced_extent)(const Dims&) = nullptr;
  /// Whether that result has the figures of a Measure, or the flags of a PackFlags.
  bool gives_figures = false;
  bool gives_flags = false;

  // The same op with one thing changed. Each is empty where the op has no such thing.
  std::function<AnyOp(const Spatial&)> with_padding{};
  std::function<AnyOp(const Release&)> with_release{};
  std::function<AnyOp(Index)> with_learning_period{};
  std::function<AnyOp(const TileNumbers&)> on_tile{};
  /// For a sparse connection and its learning: the op for a tile's synapses.
  std::function<AnyOp(const Sparse&)> on_synapses{};
  std::function<AnyOp(const Surroundings&)> within{};
  /// It takes the value of a spike, and gives the op whose first input is stored as bits.
  std::function<AnyOp(float)> on_bits{};
  /// For an op without weights: the one that reads packed activity of this type.
  std::function<AnyOp(const ValueType&)> on_packed{};

  bool copies() const { return pooling && pooling->mode == Pool::Mode::sum && pooling->window == Window{}; }
};

OpTraits traits_of(const AnyOp& op);

}  // namespace gsyn
