#include "compute/ops/traits.hpp"

#include "compute/ops/chain.hpp"
#include "compute/ops/copy_features.hpp"
#include "compute/ops/feature_windows.hpp"
#include "compute/ops/listed_spikes.hpp"
#include "compute/ops/movement.hpp"
#include "compute/ops/normalise.hpp"
#include "compute/ops/patches.hpp"
#include "compute/ops/plugin_op.hpp"
#include "compute/ops/sparse_learning.hpp"
#include "compute/ops/summaries.hpp"
#include "compute/wiring/wiring.hpp"

namespace gsyn {
namespace {

// `window_of` finds the window within a copy of the op.
template <class Op, class WindowOf>
void describe_padding(const Op& op, WindowOf window_of, OpTraits& traits) {
  traits.with_padding = [op, window_of](const Spatial& padding) {
    Op padded = op;
    for (int axis = 0; axis < spatial_axes; ++axis) window_of(padded).axes[axis].padding = padding[axis];
    return AnyOp(padded);
  };
}

template <class Op>
void describe_release(const Op& op, OpTraits& traits) {
  traits.with_release = [op](const Release& release) { return AnyOp(Released{op, release}); };
}

template <class Op>
void describe_weights(const Op& op, const Pairing& pairing, OpTraits& traits) {
  traits.pairing = pairing;
  traits.has_weight_sets = true;
  traits.correlation = Correlate{pairing};
  describe_release(op, traits);
}

}  // namespace

OpTraits traits_of(const AnyOp& op) {
  OpTraits traits;
  op.describe(traits);
  if (traits.pooling)
    traits.on_packed = [pool = *traits.pooling](const ValueType& type) { return PoolPacked{pool, type}; };
  return traits;
}

Pairing Pairing::of(const AnyOp& op) { return traits_of(op).pairing.value(); }

void Conv::describe(OpTraits& traits) const {
  traits = {.is_divisible = true, .convolution = *this, .sliding = Sliding{window}};
  describe_weights(*this, {*this}, traits);
  describe_padding(
      *this, [](Conv& op) -> Window& { return op.window; }, traits);
}

void ConvTranspose::describe(OpTraits& traits) const {
  traits = {.is_divisible = true, .convolution = forward, .transposed = true, .sliding = Sliding{forward.window, true}};
  describe_weights(*this, {.conv = forward, .pre_is_wide = false}, traits);
  describe_padding(
      *this, [](ConvTranspose& op) -> Window& { return op.forward.window; }, traits);
}

void Local::describe(OpTraits& traits) const {
  traits.sliding = Sliding{geometry.window};
  describe_weights(*this, {.conv = geometry, .local = true}, traits);
  describe_padding(
      *this, [](Local& op) -> Window& { return op.geometry.window; }, traits);
}

void LocalTranspose::describe(OpTraits& traits) const {
  traits.is_additive = true;
  describe_weights(*this, {.conv = geometry, .local = true, .pre_is_wide = false}, traits);
  describe_padding(
      *this, [](LocalTranspose& op) -> Window& { return op.geometry.window; }, traits);
}

void Dense::describe(OpTraits& traits) {
  traits.is_additive = true;
  describe_weights(Dense{}, {.flattens = true}, traits);
}

void DenseTranspose::describe(OpTraits& traits) {
  traits.is_additive = true;
  describe_weights(DenseTranspose{}, {.flattens = true, .pre_is_wide = false}, traits);
}

void Patches::describe(OpTraits& traits) const {
  if (mode != Mode::weighted) return;
  traits = {.has_weight_sets = true, .correlation = CorrelatePatches{geometry}, .is_unreliable = releases};
  Patches transpose = *this;
  transpose.backward = true;
  traits.own_transpose = {transpose, geometry.shared ? geometry.transposed().margin() : Halo{}};
  traits.with_release = [op = *this](const Release& given) {
    Patches unreliable = op;
    unreliable.releases = true;
    unreliable.release = given;
    return AnyOp(unreliable);
  };
}

void Sparse::describe(OpTraits& traits) const {
  traits = {.listed_synapses = *this, .is_additive = true};
  traits.on_synapses = [](const Sparse& own) { return AnyOp(own); };
  describe_release(*this, traits);
}

void CorrelateSynapses::describe(OpTraits& traits) const {
  traits.on_synapses = [op = *this](const Sparse& own) {
    CorrelateSynapses moved = op;
    moved.synapses = own;
    return AnyOp(moved);
  };
}

void SynapseStatements::describe(OpTraits& traits) const {
  traits.on_synapses = [op = *this](const Sparse& own) {
    SynapseStatements moved = op;
    moved.synapses = own;
    return AnyOp(moved);
  };
}

void NormaliseSynapses::describe(OpTraits& traits) const {
  traits.normalises_by_post = by_post;
  traits.normalises_rows_apart = true;
  traits.across_tiles = [op = *this](Index own, Index count) {
    NormaliseSynapses measuring = op;
    measuring.pass = Pass::measure;
    measuring.tile = op.norm.kind == WeightNorm::Kind::largest ? own : 0;
    measuring.tiles = op.norm.kind == WeightNorm::Kind::largest ? count : 1;
    NormaliseSynapses scaling = measuring;
    scaling.pass = Pass::scale;
    return OpTraits::Halves{measuring, scaling, op.table.rows * measuring.sum_count()};
  };
  traits.on_synapses = [op = *this](const Sparse& own) {
    return AnyOp(NormaliseSynapses{op.norm, op.clips, op.by_post, own.table_by(op.by_post)});
  };
}

// Its draws are numbered through the whole layer, so it splits only where a table knows those numbers.
void Released::describe(OpTraits& traits) const {
  const OpTraits own = traits_of(delivery);
  traits = {.listed_synapses = own.listed_synapses, .has_weight_sets = own.has_weight_sets, .is_unreliable = true};
  if (!own.listed_synapses) return;
  traits.is_additive = true;
  traits.on_synapses = [given = release](const Sparse& synapses) { return AnyOp(Released{synapses, given}); };
}

void Pool::describe(OpTraits& traits) const {
  traits = {.is_divisible = true, .pooling = *this, .sliding = Sliding{window}};
  describe_padding(
      *this, [](Pool& op) -> Window& { return op.window; }, traits);
}

void PoolWinners::describe(OpTraits& traits) const {
  traits.gives_winners = true;
  describe_padding(
      *this, [](PoolWinners& op) -> Window& { return op.pooling.window; }, traits);
}

void PoolTranspose::describe(OpTraits& traits) const {
  traits.is_additive = true;
  describe_padding(
      *this, [](PoolTranspose& op) -> Window& { return op.forward.window; }, traits);
}

void Copy::describe(OpTraits& traits) { traits = {.pooling = Pool{{}, Pool::Mode::sum}, .is_cellwise = true}; }

void Lrn::describe(OpTraits& traits) { traits.is_cellwise = true; }
void LrnBackward::describe(OpTraits& traits) { traits.is_cellwise = true; }
void LpPool::describe(OpTraits& traits) { traits.is_cellwise = true; }
void LpPoolBackward::describe(OpTraits& traits) { traits.is_cellwise = true; }
void Rescale::describe(OpTraits& traits) const { traits.is_cellwise = per_cell; }
void CopyFeatures::describe(OpTraits& traits) const {
  traits.is_cellwise = true;
  traits.copied_features = *this;
  traits.on_packed = [op = *this](const ValueType& type) { return CopyFeatures{op.from, op.to, op.count, type}; };
}
void Product::describe(OpTraits& traits) const { traits.product = *this; }
void Total::describe(OpTraits& traits) const {
  traits = {.total = OpTraits::Summing{{term()}, Total{}}, .is_additive = true};
}

void Chain::describe(OpTraits& traits) { traits.is_chain = true; }

void CodingStep::describe(OpTraits& traits) const { traits.coding = *this; }

void PluginOp::describe(OpTraits& traits) const {
  if (window) traits.sliding = Sliding{*window};
}

void TrackMoments::describe(OpTraits& traits) const { traits.tracking = *this; }

void BatchNorm::describe(OpTraits& traits) const {
  traits.batch_norm = *this;
  traits.is_cellwise = true;
  (training ? traits.batch_epsilon : traits.fixed_epsilon) = epsilon;
}

void BatchNormBackward::describe(OpTraits& traits) const {
  traits = {.batch_epsilon = traits_of(forward).batch_epsilon, .is_cellwise = true};
}

void Measure::describe(OpTraits& traits) const {
  traits = {.reduced_extent = [](const Dims& input) { return figures_of(input.n); }, .gives_figures = true};
  if (wanted == Wanted::energy) traits.total = {{energy_term()}, cost_of(1, 1)};
  if (wanted == Wanted::norms)
    traits.total = {{Term{Term::count, floor}, Term{Term::size}, Term{Term::square}}, JoinNorms{}};
}

void PackFlags::describe(OpTraits& traits) { traits = {.reduced_extent = words_of, .gives_flags = true}; }

void Correlate::describe(OpTraits& traits) const {
  describe_padding(
      *this, [](Correlate& op) -> Window& { return op.pairing.conv.window; }, traits);
}

void FollowActivity::describe(OpTraits& traits) const {
  traits.on_bits = [op = *this](float value) {
    FollowActivity packed = op;
    packed.spike = value;
    return AnyOp(packed);
  };
}

void SettleChange::describe(OpTraits& traits) const {
  traits.with_learning_period = [op = *this](Index steps) {
    SettleChange timed = op;
    timed.period = steps;
    return AnyOp(timed);
  };
}

void ListedSpikes::describe(OpTraits& traits) const {
  traits.on_tile = [own = restarts](const TileNumbers& tile) { return ListedSpikes{own, tile}; };
  traits.within = [own = numbers](const Surroundings& surroundings) {
    return ListedSpikes{surroundings.restarts, own};
  };
}

void Normalise::describe(OpTraits& traits) const {
  traits.normalises_rows_apart = clips || !per_wide;
  traits.normalises_columns_apart = clips || per_wide;
}

}  // namespace gsyn
