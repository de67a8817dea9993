// A rank computes a connection's results for its own post tile, from the pre cells that those read. A matrix product
// into a layer that is not cut, and most transposes, work on the own pre tile instead, and their results add up.

#include <fmt/core.h>

#include <set>

#include "compute/ops/traits.hpp"
#include "compute/wiring/wiring.hpp"
#include "core/text.hpp"
#include "model/flat_layers.hpp"
#include "model/rank_model.hpp"

namespace gsyn {
namespace {

struct Reading {
  Partition partition;
  Spatial padding{};  // on this rank
};

class Tiler {
 public:
  Tiler(const Model& whole, Model& own) : whole_(whole), own_(own), coords_(own.coords) {}

  void tile() {
    for (std::size_t i = 0; i < whole_.connections.size(); ++i) {
      if (coords_.split.tiles() == 1 || !can_tile(whole_.connections[i])) untiled_.insert(whole_.owner_of(i));
    }
    for (const Probe& probe : whole_.probes) {
      for (const Watch& watch : probe.observation.watches) {
        if (watch.of_weights()) probed_.insert(watch.part);
      }
    }
    // Weights that are made of others must be cut alike.
    for (const bool forwards : {false, true}) {
      for (const WeightUpdate& update : whole_.weight_updates) {
        const auto is_untiled = [this](std::size_t i) { return untiled_.contains(i); };
        const std::vector<std::size_t>& others = forwards ? update.outputs : update.inputs;
        if (std::ranges::any_of(forwards ? update.inputs : update.outputs, is_untiled))
          untiled_.insert(others.begin(), others.end());
      }
    }
    for (const bool adjoints : {false, true}) {
      for (std::size_t i = 0; i < whole_.connections.size(); ++i) {
        if (whole_.connections[i].lowered.adjoint_of.has_value() == adjoints) tile(i);
      }
    }
  }

 private:
  const LayerTiles& tiles_of(std::size_t layer) const { return own_.layers[layer].tiles; }
  Partition all_of(std::size_t layer, const Halo& halo = {}) const {
    return Partition::same(coords_.split, tiles_of(layer).whole, halo);
  }
  Halo overhang_of(const Connection& c) const {
    return c.lowered.adjoint_of ? whole_.connections[*c.lowered.adjoint_of].lowered.adjoint->reach : Halo{};
  }

  // Gives nothing where a tile's windows all miss the pre layer.
  std::optional<Reading> reading_of(const Connection& c) const {
    const OpTraits traits = traits_of(c.lowered.op);
    const std::optional<Sliding>& sliding = traits.sliding;
    if (!sliding || !overhang_of(c).empty()) return std::nullopt;
    Reading reading{all_of(c.pre, c.lowered.reach), sliding->window.padding()};
    for (int axis = 0; axis < spatial_axes; ++axis) {
      for (Index i = 0; tiles_of(c.post).cut[1 + axis] && i < coords_.split.parts[1 + axis]; ++i) {
        Range& range = reading.partition.ranges[axis][i];
        const auto cut = sliding->cut(axis, tiles_of(c.post).partition.ranges[axis][i], range.size());
        if (!cut) return std::nullopt;
        range = {range.begin + cut->inputs.begin, range.begin + cut->inputs.end};
        // With the few cells that no window reaches, pooling sees the whole tile, and can be fused.
        const Index left_over = tiles_of(c.pre).partition.ranges[axis][i].end - range.end;
        if (traits.pooling && left_over > 0 && left_over < sliding->window.axes[axis].stride) range.end += left_over;
        if (i == coords_.at[1 + axis]) reading.padding[axis] = cut->padding;
      }
    }
    return reading;
  }

  bool can_tile(const Connection& c) const {
    const OpTraits traits = traits_of(c.lowered.op);
    if (traits.is_cellwise || traits.is_additive) return true;
    return c.lowered.adjoint_of ? traits.sliding.has_value() : reading_of(c).has_value();
  }

  void pad(Connection& c, const Spatial& padding) const {
    Lowered& lowered = c.lowered;
    lowered.op = with_padding(lowered.op, padding);
    if (lowered.adjoint && lowered.adjoint->trace)
      lowered.adjoint->trace->op = with_padding(lowered.adjoint->trace->op, padding);
    if (!c.learning) return;
    for (Learning::Work& work : c.learning->watch) work.op = with_padding(work.op, padding);
  }

  void choose_cells(std::size_t i, Connection& c) {
    const Connection& original = whole_.connections[i];
    const LayerTiles& pre = tiles_of(c.pre);
    const LayerTiles& post = tiles_of(c.post);
    const OpTraits traits = traits_of(c.lowered.op);
    ConnectionTiles& tiles = c.tiles;
    tiles.view = coords_.cells(all_of(c.pre, c.lowered.reach));
    tiles.reads = pre.partition;
    tiles.writes = post.partition;
    if (untiled_.contains(whole_.owner_of(i))) {
      tiles.reads = all_of(c.pre, c.lowered.reach);
      tiles.writes = all_of(c.post, overhang_of(c));
      if (post.cut.any() && !c.lowered.weights_of && c.set == 0) {
        own_.scope.warnings.push_back(c.location.prefix(fmt::format(
            "connection {} cannot be cut into tiles, so each rank computes all of it", quote(c.declared_name()))));
      }
    } else if (const std::optional<Reading> reading = reading_of(original)) {
      tiles.reads = reading->partition;
      pad(c, reading->padding);
      (traits.pairing && traits.pairing->local ? tiles.slice.cut : tiles.summed) = post.cut;
    } else if (traits.is_cellwise) {
      tiles.summed = post.cut;
    } else if (c.lowered.adjoint_of) {
      const Connection& forward = own_.connections[*c.lowered.adjoint_of];
      tiles.writes = forward.tiles.reads;
      tiles.partial = pre.cut;
      if (const auto sliding = Sliding::of(forward.lowered.op)) pad(c, sliding->window.padding());
    } else if (traits.listed_synapses) {
      tiles.reads = all_of(c.pre);
    } else if (post.cut.any()) {
      tiles.reads = all_of(c.pre);
      tiles.slice.cut = post.cut;
    } else {
      tiles.partial = tiles.slice.cut = pre.cut;
    }
  }

  void tile(std::size_t i) {
    Connection& c = own_.connections[i];
    choose_cells(i, c);
    ConnectionTiles& tiles = c.tiles;
    const LayerTiles& post = tiles_of(c.post);
    tiles.summed |= batch_axis & coords_.split.divided();
    tiles.has_partial_sums = tiles.writes != post.partition || (tiles.partial & ~post.cut).any();
    tiles.partial_sums = halo_between(coords_.cells(post.partition), coords_.cells(tiles.writes));
    c.lowered.reach = halo_between(coords_.cells(tiles_of(c.pre).partition), coords_.cells(tiles.reads));
    if (std::optional<SecondPre>& second = c.lowered.second) {
      second->reads = all_of(second->layer);
      second->reach = halo_between(coords_.cells(tiles_of(second->layer).partition), coords_.cells(second->reads));
    }
    if (c.lowered.weights) slice_weights(c);
    if (traits_of(c.lowered.op).listed_synapses && !untiled_.contains(whole_.owner_of(i)))
      keep_own_synapses(c, probed_.contains(i));
    if (c.lowered.bias) slice_bias(c);
  }

  // Those into the own tile or, for a transpose, out of it.
  void keep_own_synapses(Connection& c, bool is_probed) const {
    const OpTraits traits = traits_of(c.lowered.op);
    Sparse own = *traits.listed_synapses;
    const std::size_t layer = own.transposed ? c.pre : c.post;
    if (tiles_of(layer).cut.none()) return;
    own.wiring = std::make_shared<const Wiring>(own.wiring->into(
        whole_.layers[layer].shape.batched(1), Dims::of(0, corner_of(coords_.cells(tiles_of(layer).partition)), 0),
        own_.layers[layer].shape.batched(1)));
    if (is_probed || traits.is_unreliable || (c.lowered.weights && c.lowered.weights->adapts))
      own.stretches = std::make_shared<const std::vector<Stretch>>(own.wiring->stretches());
    c.lowered.op = traits.on_synapses(own);
    if (!c.lowered.weights) return;
    const WeightShape shape = WeightShape::flat(own.count(), "synapses");
    const auto whole = std::make_shared<const Weights>(*c.lowered.weights);
    const auto open = [shape, whole, wiring = own.wiring] {
      const std::vector<float> all = whole->drawn ? std::vector<float>() : whole->load();
      std::vector<float> kept(shape.rows());
      wiring->for_each_in_parallel([&](const ListedSynapse& s) {
        kept[s.place] = whole->drawn ? static_cast<float>((*whole->drawn)(s.number)) : all[s.number];
      });
      return Weights::of(shape, std::move(kept)).open();
    };
    c.lowered.weights = Weights{.shape = shape, .open = open, .adapts = whole->adapts, .whole = whole};
    if (own.stretches) keep_own_learning(c, own);
  }

  void keep_own_learning(Connection& c, const Sparse& own) const {
    c.tiles.slice.cut = tiles_of(c.post).cut;
    c.tiles.stored = {c.tiles.stored.whole, Box::all_of({own.count()}), coords_.is_owner(c.tiles.slice.cut),
                      own.stretches};
    const auto move = [&own](AnyOp& op) {
      if (const auto on_synapses = traits_of(op).on_synapses) op = on_synapses(own);
    };
    std::ranges::for_each(c.normalisers, move);
    if (!c.learning) return;
    for (auto* works : {&c.learning->before_delivery, &c.learning->watch})
      std::ranges::for_each(*works, move, &Learning::Work::op);
    if (c.learning->at_once) move(c.learning->at_once->op);
    slice_learning(c);
  }

  static void slice_learning(Connection& c) {
    for (std::size_t i = 0; c.learning && i < c.learning->arrays.size(); ++i) {
      if (std::optional<Weights>& start = c.learning->arrays[i].start)
        start = start->sliced(c.lowered.weights->shape, c.tiles.stored);
    }
  }

  // Narrows the spatial axes that start at `first`.
  void narrow(Box& box, std::size_t first, std::size_t layer, const Partition& partition) const {
    const Cells cells = coords_.cells(partition);
    // A line's cells stand in the place of its features.
    const int lines = is_line(own_.layers[layer]) ? 1 : 0;
    first -= lines;
    for (int axis = own_.layers[layer].shape.first_axis() - lines; axis < spatial_axes; ++axis, ++first) {
      box.origin[first] = cells[axis].begin;
      box.extent[first] = cells[axis].size();
    }
  }

  void slice_weights(Connection& c) const {
    const WeightShape all = c.lowered.weights->shape;
    WeightSlice& slice = c.tiles.slice;
    Shard& stored = c.tiles.stored = Shard::all_of(all.fine, coords_.is_owner(slice.cut));
    if (slice.cut.none()) return;
    Shape pre = own_.layers[c.pre].shape;
    const Shape& post = own_.layers[c.post].shape;
    pre.space = space_of(coords_.cells(c.tiles.reads));
    const bool dense = Pairing::of(c.lowered.op).flattens;
    narrow(stored.box, 1, c.post, c.tiles.writes);
    if (dense) narrow(stored.box, 2 + post.rank, c.pre, c.tiles.reads);
    c.lowered.weights = c.lowered.weights->sliced(dense ? WeightShape::dense(as_declared(pre), as_declared(post))
                                                        : WeightShape::local(pre, post, *all.window, all.groups),
                                                  stored);
    slice_learning(c);

    const bool by_columns = c.tiles.partial.any();
    const LayerTiles& cut = tiles_of(by_columns ? c.pre : c.post);
    const Index outer = by_columns ? all.rows() : 1;
    const Index inner = by_columns ? pre.features : post.features * all.row_length();
    slice.whole = all.layout;
    slice.axes = Dims::of(outer, cut.whole, inner);
    slice.corner = Dims::of(0, corner_of(coords_.cells(cut.partition)), 0);
    slice.extent = Dims::of(outer, space_of(coords_.cells(cut.partition)), inner);
  }

  void slice_bias(Connection& c) const {
    const Layer& post = own_.layers[c.post];
    const SplitAxes cut = c.lowered.bias->shape.out_cells > 1 || is_line(post) ? post.tiles.cut : SplitAxes{};
    Shard& shard = c.tiles.bias = Shard::all_of(c.lowered.bias->shape.fine, coords_.is_owner(cut));
    if (cut.none()) return;
    narrow(shard.box, 1, c.post, tiles_of(c.post).partition);
    WeightShape own = WeightShape::dense({}, as_declared(post.shape)).bias();
    own.layout = Layout::nhwc(post.shape.batched(1));
    c.lowered.bias = c.lowered.bias->sliced(own, shard);
  }

  const Model& whole_;
  Model& own_;
  const RankCoords& coords_;
  std::set<std::size_t> untiled_;  // the owners of the connections that every rank computes whole
  std::set<std::size_t> probed_;
};

}  // namespace

void tile_connections(const Model& whole, Model& own) { Tiler(whole, own).tile(); }

}  // namespace gsyn
