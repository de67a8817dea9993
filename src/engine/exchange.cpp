#include "engine/exchange.hpp"

namespace gsyn {
namespace {

// Calls visit(cell of a box, the cell of a tile that it is or repeats), both counted from their own corners.
using PairVisitor = std::function<void(const Dims&, const Dims&)>;

// Matches the cells of one rank's box with those of another's tile. Ranks that differ along other axes than `across`
// have nothing to do with each other.
struct CellMatcher {
  const LayerTiles& tiles;
  const Cover& cover;
  const Border& border;
  SplitAxes across;

  void for_each_pair(const Seat& boxed, const Seat& tiled, const PairVisitor& visit) const {
    std::array<std::vector<std::pair<Index, Index>>, spatial_axes> pairs;
    for (int axis = 0; axis < spatial_axes; ++axis) {
      if (!across[1 + axis] && boxed.at[1 + axis] != tiled.at[1 + axis]) return;
      const Range box = boxed.cells(cover)[axis];
      const Range tile = tiled.cells(tiles.cover)[axis];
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
Mail address_mail(const Seat& seat, const std::function<Index(const Seat&)>& send,
                  const std::function<Index(const Seat&, Index)>& receive) {
  std::vector<Seat> peers;
  peers.reserve(seat.split.tiles());
  for (Index tile = 0; tile < seat.split.tiles(); ++tile)
    peers.push_back(Seat::of(seat.split, seat.at[0] * seat.split.tiles() + tile));
  Mail mail;
  for (const Seat& peer : peers) {
    const Index count = peer.at == seat.at ? 0 : send(peer);
    if (count > 0) mail.sends.push_back({peer.rank(), {mail.sent.end, mail.sent.end + count}});
    mail.sent.end += count;
  }
  mail.received.begin = mail.received.end = mail.sent.end + send(seat);
  for (const Seat& peer : peers) {
    const bool is_self = peer.at == seat.at;
    const Index count = receive(peer, is_self ? mail.sent.end : mail.received.end);
    if (is_self || count == 0) continue;
    mail.receives.push_back({peer.rank(), {mail.received.end, mail.received.end + count}});
    mail.received.end += count;
  }
  return mail;
}

}  // namespace

CellRouting route_halo(const Seat& seat, const LayerTiles& tiles, const Cover& cover, const Border& border,
                       const Layout& store) {
  const CellMatcher matcher{tiles, cover, border, tiles.cut};
  const Layout box = halo_between(seat.cells(tiles.cover), seat.cells(cover)).add_to(store);
  const auto for_each_halo_cell = [&](const Seat& boxed, const Seat& tiled, const PairVisitor& visit) {
    Index count = 0;
    matcher.for_each_pair(boxed, tiled, [&](const Dims& in_box, const Dims& in_tile) {
      if (boxed.at == tiled.at && box.at(in_box) == store.at(in_tile)) return;
      visit(in_box, in_tile);
      ++count;
    });
    return count;
  };
  CellRouting routing;
  const auto send = [&](const Seat& peer) {
    return for_each_halo_cell(peer, seat, [&](const Dims& /*in_box*/, const Dims& in_tile) {
      routing.packed.push_back(store.at(in_tile) - store.offset);
    });
  };
  const auto receive = [&](const Seat& peer, Index entry) {
    return for_each_halo_cell(seat, peer, [&](const Dims& in_box, const Dims& /*in_tile*/) {
      routing.unpacked.resize(std::max(std::ssize(routing.unpacked), entry + 1));
      routing.unpacked[entry++] = box.at(in_box) - store.offset;
    });
  };
  routing.mail = address_mail(seat, send, receive);
  routing.unpacked.resize(routing.mail.received.end);
  routing.unpacked.erase(routing.unpacked.begin(), routing.unpacked.begin() + routing.mail.sent.end);
  return routing;
}

CellRouting route_spill(const Seat& seat, const LayerTiles& tiles, const Cover& cover, const Border& border,
                        SplitAxes partial, const Layout& spill) {
  const CellMatcher matcher{tiles, cover, border, partial};
  const Layout cells = Layout::nhwc(Dims::of(1, space_of(seat.cells(tiles.cover)), 1));
  std::vector<std::vector<Index>> terms(cells.extent.count());
  CellRouting routing;
  const auto send = [&](const Seat& peer) {
    const Index before = std::ssize(routing.packed);
    matcher.for_each_pair(
        seat, peer, [&](const Dims& in_box, const Dims& /*in_tile*/) { routing.packed.push_back(spill.at(in_box)); });
    return std::ssize(routing.packed) - before;
  };
  const auto receive = [&](const Seat& peer, Index first) {
    Index entry = first;
    matcher.for_each_pair(
        peer, seat, [&](const Dims& /*in_box*/, const Dims& in_tile) { terms[cells.at(in_tile)].push_back(entry++); });
    return entry - first;
  };
  routing.mail = address_mail(seat, send, receive);
  routing.unpacked = {std::ssize(terms) + 1};
  for (const std::vector<Index>& list : terms) routing.unpacked.push_back(routing.unpacked.back() + std::ssize(list));
  for (const std::vector<Index>& list : terms)
    routing.unpacked.insert(routing.unpacked.end(), list.begin(), list.end());
  return routing;
}

Traffic Traffic::of(const Plan& plan) {
  Traffic traffic;
  for (const Stage& stage : plan.stages) {
    for (const Task& task : std::span(plan.tasks).subspan(stage.begin, stage.end - stage.begin)) {
      const Mail* mail = task.op.is<SendMail>() ? task.op.as<SendMail>().mail.get() : nullptr;
      if (mail == nullptr && !task.op.is<SumOverRanks>()) continue;
      const auto period = static_cast<double>(task.when.period);
      traffic.bytes += static_cast<double>(mail != nullptr ? mail->sent.size() * mail->entry_bytes
                                                           : task.op.as<SumOverRanks>().bytes) /
                       period;
      traffic.exchanges += 1 / (stage.blocked && period == 1 ? static_cast<double>(plan.strategy.block_steps) : period);
    }
  }
  return traffic;
}

}  // namespace gsyn
