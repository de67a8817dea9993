#pragma once

// What ranks send each other within a step.

#include <memory>

#include "compute/ops/cell_transfer.hpp"
#include "runtime/engine/plan.hpp"

namespace gsyn {

/// The entries of a wire that go to other ranks, and those that come from them.
struct Exchange {
  struct Message {
    Index peer = 0;
    Range entries;
  };

  std::vector<Message> sends;
  std::vector<Message> receives;
  /// A wire has the entries to send, then those that the rank packs for itself, and then those that it receives.
  Range sent;
  Range received;
  Index entry_bytes = 0;  ///< for one step
};

// The host does these three ops. The output of each is its buffer.

struct StartExchange {
  static constexpr std::string_view name = "send_mail";

  std::shared_ptr<const Exchange> exchange;
};

struct FinishExchange {
  static constexpr std::string_view name = "await_mail";

  std::shared_ptr<const Exchange> exchange;
};

/// Adds up a packed buffer over the ranks that differ only along `axes`.
struct SumOverRanks {
  static constexpr std::string_view name = "sum_over_ranks";

  SplitAxes axes;
  Index bytes = 0;  ///< for one step
  bool of_doubles = false;
};

inline bool needs_host(const AnyOp& op) {
  return op.is<StartExchange>() || op.is<FinishExchange>() || op.is<SumOverRanks>();
}

/// The cells that one rank packs, and what it does with the entries that it then has.
struct CellRouting {
  Exchange exchange;
  std::vector<Index> packed;    ///< the table of a PackCells
  std::vector<Index> unpacked;  ///< that of an UnpackCells or a SumCells
};

/// Fills the cells of `cover` that lie around each rank's tile of a store. `store` is the layout of the tile.
CellRouting route_halo(const RankCoords& coords, const LayerTiles& tiles, const Partition& partition,
                       const Border& border, const Layout& store);

/// Adds the results that each rank has for its cells of `cover` to the tiles that hold those cells. `spill` is the
/// layout of the rank's results. Every holder of a cell adds in the same order.
CellRouting route_partial_sums(const RankCoords& coords, const LayerTiles& tiles, const Partition& partition,
                               const Border& border, SplitAxes partial, const Layout& partial_sums);

/// What a rank sends in an average step.
struct Traffic {
  double bytes = 0;
  double exchanges = 0;  ///< the times that it waits for others

  static Traffic of(const Plan& plan);
};

}  // namespace gsyn
