#include "compiler/graph/exchange.hpp"

namespace gsyn {
namespace {

// Calls visit(cell of a box, the cell of a tile that it is or repeats), both counted from their own corners.
using PairVisitor = std::function<void(const Dims&, const Dims&)>;

// Matches the cells of one rank's box with those of another's tile. Ranks that differ along other axes than `across`
// have nothing to do with each other.
struct CellMatcher {
  const LayerTiles& tiles;
  const Partition& partition;
  const Border& border;
  SplitAxes across;

  void for_each_pair(const RankCoords& boxed, const RankCoords& tiled, const PairVisitor& visit) const {
    std::array<std::vector<std::pair<Index, Index>>, spatial_axes> pairs;
    for (int axis = 0; axis < spatial_axes; ++axis) {
      if (!across[1 + axis] && boxed.at[1 + axis] != tiled.at[1 + axis]) return;
      const Range box = boxed.cells(partition)[axis];
      const Range tile = tiled.cells(tiles.partition)[axis];
      for (Index cell = box.begin; cell < box.end; ++cell) {
        const Index source = border.source(cell, tiles.whole[axis]);
        if (source >= tile.begin && source < tile.end) pairs[axis].emplace_back(cell - box.begin, source - tile.begin);
      }
    }
    for (const auto& z : pairs[0]) {
      for (const auto& y : pairs[1]) {
        for (const auto& x : pairs[2]) visit({0, z.first, y.first, x.first, 0}, {0, z.second, y.second, x.second, 0});
      }
    }
  }
};

// Lays out a wire. `send(peer)` and `receive(peer, first entry)` return how many entries they listed.
Exchange plan_messages(const RankCoords& coords, const std::function<Index(const RankCoords&)>& send,
                       const std::function<Index(const RankCoords&, Index)>& receive) {
  std::vector<RankCoords> peers;
  peers.reserve(coords.split.tiles());
  for (Index tile = 0; tile < coords.split.tiles(); ++tile)
    peers.push_back(RankCoords::of(coords.split, coords.at[0] * coords.split.tiles() + tile));
  Exchange exchange;
  for (const RankCoords& peer : peers) {
    const Index count = peer.at == coords.at ? 0 : send(peer);
    if (count > 0) exchange.sends.push_back({peer.rank(), {exchange.sent.end, exchange.sent.end + count}});
    exchange.sent.end += count;
  }
  exchange.received.begin = exchange.received.end = exchange.sent.end + send(coords);
  for (const RankCoords& peer : peers) {
    const bool is_self = peer.at == coords.at;
    const Index count = receive(peer, is_self ? exchange.sent.end : exchange.received.end);
    if (is_self || count == 0) continue;
    exchange.receives.push_back({peer.rank(), {exchange.received.end, exchange.received.end + count}});
    exchange.received.end += count;
  }
  return exchange;
}

bool has_peers(const Exchange& exchange) { return !exchange.sends.empty() || !exchange.receives.empty(); }

}  // namespace

CellRouting route_halo(const RankCoords& coords, const LayerTiles& tiles, const Partition& partition,
                       const Border& border, const Halo& halo) {
  const Layout store = DataStore(Dims::of(1, space_of(coords.cells(tiles.partition)), 1), halo).interior();
  const CellMatcher matcher{tiles, partition, border, tiles.cut};
  const Layout box = halo_between(coords.cells(tiles.partition), coords.cells(partition)).add_to(store);
  const auto for_each_halo_cell = [&](const RankCoords& boxed, const RankCoords& tiled, const PairVisitor& visit) {
    Index count = 0;
    matcher.for_each_pair(boxed, tiled, [&](const Dims& in_box, const Dims& in_tile) {
      if (boxed.at == tiled.at && box.at(in_box) == store.at(in_tile)) return;
      visit(in_box, in_tile);
      ++count;
    });
    return count;
  };
  CellRouting routing;
  const auto send = [&](const RankCoords& peer) {
    return for_each_halo_cell(peer, coords, [&](const Dims& /*in_box*/, const Dims& in_tile) {
      routing.packed.push_back(store.at(in_tile) - store.offset);
    });
  };
  const auto receive = [&](const RankCoords& peer, Index entry) {
    return for_each_halo_cell(coords, peer, [&](const Dims& in_box, const Dims& /*in_tile*/) {
      routing.unpacked.resize(std::max(std::ssize(routing.unpacked), entry + 1));
      routing.unpacked[entry++] = box.at(in_box) - store.offset;
    });
  };
  routing.exchange = plan_messages(coords, send, receive);
  routing.unpacked.resize(routing.exchange.received.end);
  routing.unpacked.erase(routing.unpacked.begin(), routing.unpacked.begin() + routing.exchange.sent.end);
  return routing;
}

CellRouting route_partial_sums(const RankCoords& coords, const LayerTiles& tiles, const Partition& partition,
                               const Border& border, SplitAxes partial, const Dims& results) {
  const Layout partial_sums = Layout::nhwc(Dims::of(1, results.space(), 1));
  const CellMatcher matcher{tiles, partition, border, partial};
  const Layout cells = Layout::nhwc(Dims::of(1, space_of(coords.cells(tiles.partition)), 1));
  std::vector<std::vector<Index>> terms(cells.extent.count());
  CellRouting routing;
  const auto send = [&](const RankCoords& peer) {
    const Index before = std::ssize(routing.packed);
    matcher.for_each_pair(coords, peer, [&](const Dims& in_box, const Dims& /*in_tile*/) {
      routing.packed.push_back(partial_sums.at(in_box));
    });
    return std::ssize(routing.packed) - before;
  };
  const auto receive = [&](const RankCoords& peer, Index first) {
    Index entry = first;
    matcher.for_each_pair(peer, coords, [&](const Dims& /*in_box*/, const Dims& in_tile) {
      terms[cells.at(in_tile)].push_back(entry++);
    });
    return entry - first;
  };
  routing.exchange = plan_messages(coords, send, receive);
  routing.unpacked = {std::ssize(terms) + 1};
  for (const std::vector<Index>& list : terms) routing.unpacked.push_back(routing.unpacked.back() + std::ssize(list));
  for (const std::vector<Index>& list : terms)
    routing.unpacked.insert(routing.unpacked.end(), list.begin(), list.end());
  return routing;
}

Task message(AnyOp op, const Operand& buffer) {
  Task task{std::move(op), {}, {buffer}};
  task.is_message = true;
  return task;
}

Tasks sum_over_ranks(const Operand& array, SplitAxes axes) {
  if (axes.none()) return {};
  return {message(SumOverRanks{axes, array.layout.bytes()}, array)};
}

WireBuffers add_wire(Buffers& buffers, CellRouting routing, const Wire& wire, const Dims& extent, const Part& owner) {
  Exchange& exchange = routing.exchange;
  exchange.entry_bytes = extent.n * wire.cell_bytes(extent.f);
  const Operand buffer{buffers.add(exchange.received.end * exchange.entry_bytes, &owner), {}};
  return {wire, std::make_shared<const Exchange>(std::move(exchange)), buffer,
          buffers.add_table(std::move(routing.packed), owner), buffers.add_table(std::move(routing.unpacked), owner)};
}

Tasks sending(const WireBuffers& wire, const Operand& values, const Operand& packed) {
  Tasks tasks;
  if (const Range entries{0, wire.exchange->received.begin}; entries.size() > 0)
    tasks.push_back({PackCells{wire.wire, entries}, {values, packed, wire.packed}, {wire.buffer}});
  if (has_peers(*wire.exchange)) tasks.push_back(message(StartExchange{wire.exchange}, wire.buffer));
  return tasks;
}

Tasks awaiting(const WireBuffers& wire) {
  if (!has_peers(*wire.exchange)) return {};
  return {message(FinishExchange{wire.exchange}, wire.buffer)};
}

}  // namespace gsyn
