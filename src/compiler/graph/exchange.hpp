#pragma once

// What ranks send each other within a step.

#include <memory>

#include "compiler/graph/nodes.hpp"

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

// The host does these four ops. The output of each is its buffer.

struct StartExchange {
  static constexpr std::string_view name = "start_exchange";

  std::shared_ptr<const Exchange> exchange;
};

struct FinishExchange {
  static constexpr std::string_view name = "finish_exchange";

  std::shared_ptr<const Exchange> exchange;
};

/// Adds up a packed buffer over the ranks that differ only along `axes`.
struct SumOverRanks {
  static constexpr std::string_view name = "sum_over_ranks";

  SplitAxes axes;
  Index bytes = 0;  ///< for one step
  bool of_doubles = false;
};

/// Gives each rank's wire the flags that some members of a circuit have on the other tiles. They travel as a list.
struct GatherSpikes {
  static constexpr std::string_view name = "gather_spikes";

  std::shared_ptr<const Circuit> circuit;
  Range members;
};

/// The task of one of those.
Task message(AnyOp op, const Operand& buffer);
/// Adds up a packed array of floats over ranks. It gives no task where there is only one.
Tasks sum_over_ranks(const Operand& array, SplitAxes axes);

/// The cells that one rank packs, and what it does with the entries that it then has.
struct CellRouting {
  Exchange exchange;
  std::vector<Index> packed;    ///< the table of a PackCells
  std::vector<Index> unpacked;  ///< that of an UnpackCells or a SumCells
};

/// Fills the cells of `partition` that lie around each rank's tile of a store with this halo.
CellRouting route_halo(const RankCoords& coords, const LayerTiles& tiles, const Partition& partition,
                       const Border& border, const Halo& halo);

/// Adds the results that each rank has for its cells of `partition` to the tiles that hold those cells. `results` is
/// the extent of this rank's. Every holder of a cell adds in the same order.
CellRouting route_partial_sums(const RankCoords& coords, const LayerTiles& tiles, const Partition& partition,
                               const Border& border, SplitAxes partial, const Dims& results);

/// With room for one step of cells that have the batch and the features of `extent`.
WireBuffers add_wire(Buffers& buffers, CellRouting routing, const Wire& wire, const Dims& extent, const Part& owner);
/// They pack the cells of a store, of which either form may be absent, and send them off.
Tasks sending(const WireBuffers& wire, const Operand& values, const Operand& packed);
Tasks awaiting(const WireBuffers& wire);

}  // namespace gsyn
