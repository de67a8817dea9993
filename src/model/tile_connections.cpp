// A rank computes a connection's results for its own post tile, from the pre cells that those read. A matrix product
// into a layer that is not cut, and most transposes, work on the own pre tile instead, and their results add up.

#include <fmt/core.h>

#include <set>

#include "core/text.hpp"
#include "model/rank_model.hpp"
#include "ops/batch_norm.hpp"
#include "ops/feature_windows.hpp"
#include "ops/linear.hpp"
#include "ops/movement.hpp"
#include "ops/pool.hpp"
#include "ops/sparse.hpp"
#include "ops/summaries.hpp"

namespace gsyn {
namespace {

template <class... Ops>
bool is_any_of(const AnyOp& op) {
  return (op.is<Ops>() || ...);
}

bool works_cell_by_cell(const AnyOp& op) {
  if (op.is<Rescale>()) return op.as<Rescale>().per_cell;
  return is_any_of<Copy, Lrn, LrnBackward, LpPool, LpPoolBackward, BatchNorm, BatchNormBackward>(op);
}

struct Reading {
  Cover cover;
  Spatial padding{};  // on this rank
};

class Tiler {
 public:
  Tiler(const Model& whole, Model& own) : whole_(whole), own_(own), seat_(own.seat) {}

  void tile() {
    for (std::size_t i = 0; i < whole_.connections.size(); ++i) {
      if (seat_.split.tiles() == 1 || !can_tile(whole_.connections[i])) untiled_.insert(whole_.owner_of(i));
    }
    for (std::size_t i = 0; i < whole_.connections.size(); ++i) {
      if (const auto source = whole_.connections[i].copies; source && untiled_.contains(i)) untiled_.insert(*source);
    }
    for (std::size_t i = 0; i < whole_.connections.size(); ++i) {
      if (const auto source = whole_.connections[i].copies; source && untiled_.contains(*source)) untiled_.insert(i);
    }
    for (const bool adjoints : {false, true}) {
      for (std::size_t i = 0; i < whole_.connections.size(); ++i) {
        if (whole_.connections[i].wiring.adjoint_of.has_value() == adjoints) tile(i);
      }
    }
  }

 private:
  const LayerTiles& tiles_of(std::size_t layer) const { return own_.layers[layer].tiles; }
  Cover all_of(std::size_t layer, const Halo& halo = {}) const {
    return Cover::same(seat_.split, tiles_of(layer).whole, halo);
  }
  Halo spill_of(const Connection& c) const {
    return c.wiring.adjoint_of ? whole_.connections[*c.wiring.adjoint_of].wiring.adjoint->reach : Halo{};
  }

  // Gives nothing where a tile's windows all miss the pre layer.
  std::optional<Reading> reading_of(const Connection& c) const {
    const std::optional<Sliding> sliding = Sliding::of(c.wiring.op);
    if (!sliding || !spill_of(c).empty()) return std::nullopt;
    Reading reading{all_of(c.pre, c.wiring.reach), sliding->window.padding()};
    for (int axis = 0; axis < spatial_axes; ++axis) {
      for (Index i = 0; tiles_of(c.post).cut[1 + axis] && i < seat_.split.parts[1 + axis]; ++i) {
        Range& range = reading.cover.ranges[axis][i];
        const auto cut = sliding->cut(axis, tiles_of(c.post).cover.ranges[axis][i], range.size());
        if (!cut) return std::nullopt;
        range = {range.begin + cut->inputs.begin, range.begin + cut->inputs.end};
        // With the few cells that no window reaches, pooling sees the whole tile, and can be fused.
        const Index left_over = tiles_of(c.pre).cover.ranges[axis][i].end - range.end;
        if (c.wiring.op.is<Pool>() && left_over > 0 && left_over < sliding->window.axes[axis].stride)
          range.end += left_over;
        if (i == seat_.at[1 + axis]) reading.padding[axis] = cut->padding;
      }
    }
    return reading;
  }

  bool can_tile(const Connection& c) const {
    const AnyOp& op = c.wiring.op;
    if (c.wiring.adjoint_of)
      return Sliding::of(op) || works_cell_by_cell(op) ||
             is_any_of<LocalTranspose, PoolTranspose, DenseTranspose, Sparse>(op);
    return is_any_of<Dense, Sparse, Total>(op) || works_cell_by_cell(op) || reading_of(c);
  }

  void pad(Connection& c, const Spatial& padding) const {
    Wiring& wiring = c.wiring;
    wiring.op = with_padding(wiring.op, padding);
    if (wiring.adjoint && wiring.adjoint->trace)
      wiring.adjoint->trace->op = with_padding(wiring.adjoint->trace->op, padding);
    if (!c.learning) return;
    for (Learning::Work& work : c.learning->watch) work.op = with_padding(work.op, padding);
  }

  void choose_cells(std::size_t i, Connection& c) {
    const Connection& original = whole_.connections[i];
    const LayerTiles& pre = tiles_of(c.pre);
    const LayerTiles& post = tiles_of(c.post);
    ConnectionTiles& tiles = c.tiles;
    tiles.view = seat_.cells(all_of(c.pre, c.wiring.reach));
    tiles.reads = pre.cover;
    tiles.writes = post.cover;
    if (untiled_.contains(whole_.owner_of(i))) {
      tiles.reads = all_of(c.pre, c.wiring.reach);
      tiles.writes = all_of(c.post, spill_of(c));
      if (post.cut.any() && !c.wiring.weights_of && c.set == 0) {
        own_.scope.warnings.push_back(c.place.prefix(fmt::format(
            "connection {} cannot be cut into tiles, so each rank computes all of it", quote(c.declared_name()))));
      }
    } else if (const std::optional<Reading> reading = reading_of(original)) {
      tiles.reads = reading->cover;
      pad(c, reading->padding);
      (c.wiring.op.is<Local>() ? tiles.slice.cut : tiles.summed) = post.cut;
    } else if (works_cell_by_cell(c.wiring.op)) {
      tiles.summed = post.cut;
    } else if (c.wiring.adjoint_of) {
      const Connection& forward = own_.connections[*c.wiring.adjoint_of];
      tiles.writes = forward.tiles.reads;
      tiles.partial = pre.cut;
      if (const auto sliding = Sliding::of(forward.wiring.op)) pad(c, sliding->window.padding());
    } else if (c.wiring.op.is<Sparse>()) {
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
    tiles.summed |= batch_axis & seat_.split.divided();
    tiles.spills = tiles.writes != post.cover || (tiles.partial & ~post.cut).any();
    tiles.spill = halo_between(seat_.cells(post.cover), seat_.cells(tiles.writes));
    c.wiring.reach = halo_between(seat_.cells(tiles_of(c.pre).cover), seat_.cells(tiles.reads));
    c.wiring.memory = c.wiring.memory / own_.whole_batch * own_.simulation.batch;
    if (c.wiring.op.is<Sparse>() && !untiled_.contains(whole_.owner_of(i))) keep_own_synapses(c);
    if (c.wiring.weights) slice_weights(c);
    if (c.wiring.bias) slice_bias(c);
  }

  // Those into the own tile or, for a transpose, out of it.
  void keep_own_synapses(Connection& c) const {
    const Sparse all = c.wiring.op.as<Sparse>();
    const std::size_t layer = all.transposed ? c.pre : c.post;
    const Dims corner = Dims::of(0, corner_of(seat_.cells(tiles_of(layer).cover)), 0);
    const Layout tile = Layout::nhwc(own_.layers[layer].shape.batched(1));
    std::vector<SynapseList::Entry> entries;
    std::vector<std::size_t> places;
    for (std::size_t place = 0; place < all.list->entries.size(); ++place) {
      SynapseList::Entry entry = all.list->entries[place];
      const Dims at = unravel(entry.post, whole_.layers[layer].shape.batched(1));
      const Dims within{0, at.z - corner.z, at.y - corner.y, at.x - corner.x, at.f};
      if (!tile.extent.holds_cell(within)) continue;
      entry.post = static_cast<std::int32_t>(tile.at(within));
      entries.push_back(entry);
      places.push_back(place);
    }
    const auto list = std::make_shared<SynapseList>(std::move(entries));
    // Every rank remembers equally many steps, as a checkpoint does.
    list->delays = all.list->delays;
    const Sparse own{list, all.transposed};
    c.wiring.op = own;
    c.wiring.memory = SparseHistory::of(own, c.wiring.reach.around(own_.extent_of(c.pre))).values();
    if (!c.wiring.weights) return;
    const WeightShape shape = WeightShape::flat(std::ssize(places), "synapses");
    c.wiring.weights =
        Weights{shape, [shape, places, weights = *c.wiring.weights] {
                  const std::vector<float> values = weights.load();
                  std::vector<float> kept(places.size());
                  std::ranges::transform(places, kept.begin(), [&](std::size_t place) { return values[place]; });
                  return Weights::of(shape, std::move(kept)).open();
                }};
  }

  // Narrows the spatial axes that start at `first`.
  void narrow(Box& box, std::size_t first, std::size_t layer, const Cover& cover) const {
    const Cells cells = seat_.cells(cover);
    for (int axis = own_.layers[layer].shape.first_axis(); axis < spatial_axes; ++axis, ++first) {
      box.origin[first] = cells[axis].begin;
      box.extent[first] = cells[axis].size();
    }
  }

  void slice_weights(Connection& c) const {
    const WeightShape all = c.wiring.weights->shape;
    WeightSlice& slice = c.tiles.slice;
    Portion& stored = c.tiles.stored = Portion::all_of(all.fine, seat_.speaks(slice.cut));
    if (slice.cut.none()) return;
    Shape pre = own_.layers[c.pre].shape;
    const Shape& post = own_.layers[c.post].shape;
    pre.space = space_of(seat_.cells(c.tiles.reads));
    const bool dense = c.wiring.op.is<Dense>();
    narrow(stored.box, 1, c.post, c.tiles.writes);
    if (dense) narrow(stored.box, 2 + post.rank, c.pre, c.tiles.reads);
    c.wiring.weights = c.wiring.weights->sliced(
        dense ? WeightShape::dense(pre, post) : WeightShape::local(pre, post, *all.window, all.groups), stored);
    for (std::size_t i = 0; c.learning && i < c.learning->arrays.size(); ++i) {
      if (std::optional<Weights>& start = c.learning->arrays[i].start)
        start = start->sliced(c.wiring.weights->shape, stored);
    }

    const bool by_columns = c.tiles.partial.any();
    const LayerTiles& cut = tiles_of(by_columns ? c.pre : c.post);
    const Index outer = by_columns ? all.rows() : 1;
    const Index inner = by_columns ? pre.features : post.features * all.row_length();
    slice.whole = all.layout;
    slice.axes = Dims::of(outer, cut.whole, inner);
    slice.corner = Dims::of(0, corner_of(seat_.cells(cut.cover)), 0);
    slice.extent = Dims::of(outer, space_of(seat_.cells(cut.cover)), inner);
  }

  void slice_bias(Connection& c) const {
    const SplitAxes cut = c.wiring.bias->shape.out_cells > 1 ? tiles_of(c.post).cut : SplitAxes{};
    Portion& portion = c.tiles.bias = Portion::all_of(c.wiring.bias->shape.fine, seat_.speaks(cut));
    if (cut.none()) return;
    narrow(portion.box, 1, c.post, tiles_of(c.post).cover);
    c.wiring.bias = c.wiring.bias->sliced(WeightShape::dense({}, own_.layers[c.post].shape).bias(), portion);
  }

  const Model& whole_;
  Model& own_;
  const Seat& seat_;
  std::set<std::size_t> untiled_;  // the owners of the connections that every rank computes whole
};

}  // namespace

void tile_connections(const Model& whole, Model& own) { Tiler(whole, own).tile(); }

}  // namespace gsyn
