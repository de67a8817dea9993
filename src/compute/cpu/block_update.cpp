#include "compute/cpu/block_update.hpp"

#include <cstring>

#include "compute/cpu/event_delivery.hpp"
#include "compute/cpu/parallel.hpp"
#include "compute/cpu/vectors.hpp"

namespace gsyn::cpu {
namespace {

constexpr Index most_shares = 1024;

constexpr Index most_rows = EventSums::rows_at_once;
static_assert(most_rows >= FusedUpdate::largest_pool);

/// Some neighbouring features.
struct Tile {
  Index group = 0;
  Index column = 0;  ///< the first, within the group
  Index feature = 0;
  int count = 0;
};

void write_bits(const Outlet& outlet, Index at, std::uint64_t bits, int count) {
  static_assert(std::endian::native == std::endian::little);
  if (count == widest_tile) {
    std::memcpy(outlet.bits + at / 8, &bits, widest_tile / 8);
  } else {
    for (int i = 0; i < ceil_div(count, 8); ++i) outlet.bits[at / 8 + i] = static_cast<std::uint8_t>(bits >> (8 * i));
  }
}

// std::max gives a reference, which keeps a loop from becoming vectors.
float larger(float kept, float other) { return other > kept ? other : kept; }

class BlockUpdater {
 public:
  BlockUpdater(const NeuronCode& code, const FusedUpdate& op, const Binding& io, const Drive& drive)
      : code_(code), op_(op), io_(io), operands_(fused_operands(op, io)), drive_(drive), steps_(io.steps) {
    const equations::Step& step = *code.op().general;
    for (std::size_t c = 0; c < step.channel_count; ++c)
      channels_.push_back(Frames<const float>::of(io.input(FusedUpdate::first_channel + c)));
    for (std::size_t s = 0; s < step.state_count(); ++s) {
      states_.push_back({io.output(FusedUpdate::first_state + s).data(), s < op.starts.size() ? op.starts[s] : 0,
                         Frames<float>::of(io.output(FusedUpdate::first_state + step.state_count() + s))});
    }
  }

  void run() const {
    const Dims& extent = operands_.channels.extent;
    const Index columns = extent.f / drive_.groups;
    const Index group_tiles = ceil_div(columns, drive_.tile_columns);
    const Dims windows{extent.n, ceil_div(extent.z, op_.pool[0]), ceil_div(extent.y, op_.pool[1]),
                       ceil_div(extent.x, op_.pool[2]), 1};
    const Index tiles = drive_.groups * group_tiles;
    // Neighbouring cells share their inputs, and so a few steps of them are better than many steps of one.
    const Index rows = std::min<Index>(steps_, 4) * op_.pool_cells();
    const Index together = drive_.has_weights ? rows_together(tiles * windows.count(), rows)
                                              : windows_in_a_run(std::min(columns, drive_.tile_columns));
    const Index batches = ceil_div(windows.count(), together);
    const Index patches = tiles * batches;
    const Index per_share = ceil_div(patches, most_shares);
    const Index cost =
        per_share * together * steps_ * op_.pool_cells() * (drive_.tile_columns * code_.weight() + drive_.cost);
    parallel_for(ceil_div(patches, per_share), cost, [&, lanes = vector_lanes()](Index share) {
      Counts counts;
      Patch patch;
      thread_local std::vector<Packed> packed;
      packed.resize(std::max(packed.size(), channels_.size() + states_.size()));
      patch.packed = packed.data();
      Neurons neurons(code_, io_, FusedUpdate::first_channel + channels_.size(),
                      io_.outputs[op_.channel_pooling ? FusedUpdate::pooled_activity : FusedUpdate::activity].extent());
      with_vectors(lanes, [&](auto /*lanes*/) {
        for (Index i = share * per_share; i < std::min(patches, (share + 1) * per_share); ++i) {
          // A tile's weights stay in the cache if its windows follow each other. Otherwise memory's order is best.
          const Index number = drive_.has_weights ? i / batches : i % tiles;
          const Index first = (drive_.has_weights ? i % batches : i / tiles) * together;
          Tile tile{number / group_tiles, number % group_tiles * drive_.tile_columns};
          tile.feature = tile.group * columns + tile.column;
          tile.count = static_cast<int>(std::min(drive_.tile_columns, columns - tile.column));
          patch.row_count = patch.cell_count = patch.window_count = 0;
          for (Index w = first; w < std::min(first + together, windows.count()); ++w)
            add_window(tile, unravel(w, windows), patch);
          update_patch(neurons, tile, patch, counts);
        }
      });
      std::atomic_ref(operands_.own.monitor->active) += counts.own;
      if (counts.pooled > 0) std::atomic_ref(operands_.pooled.monitor->active) += counts.pooled;
      if (counts.relay > 0) std::atomic_ref(operands_.relay.monitor->active) += counts.relay;
    });
  }

 private:
  struct Counts {
    std::uint64_t own = 0;
    std::uint64_t pooled = 0;
    std::uint64_t relay = 0;
  };

  struct State {
    float* values;
    float start;
    Frames<float> trace;
  };

  /// The places of a tile's first neuron in the operands.
  struct Cell {
    Index element = 0;
    Index dense = 0;
    Index stored = 0;
    Index bit = 0;
    Index added = 0;
  };

  /// One operand of a patch's cells, without gaps.
  struct alignas(Layout::alignment) Packed {
    std::array<float, most_rows * widest_tile> values;
  };

  /// The cells of some pooling windows.
  struct Patch {
    struct Window {
      Dims at;
      std::size_t end = 0;  ///< of its cells
      std::size_t rows_end = 0;
      bool pools = false;
    };

    std::array<Window, most_rows> windows;
    std::array<Dims, most_rows> rows;   ///< of the channels
    std::array<Cell, most_rows> cells;  ///< of the neurons: one for each row or, after channel pooling, each window
    std::size_t window_count = 0;
    std::size_t row_count = 0;
    std::size_t cell_count = 0;
    Packed* packed = nullptr;  ///< each channel, and then each state
  };

  /// Some cells of a patch, which one call updates. Unless `IsPacked` it is one, whose operands stay where they are.
  template <class Count, bool IsPacked>
  struct CellRun {
    static constexpr bool is_packed = IsPacked;

    std::span<const Cell, IsPacked ? std::dynamic_extent : 1> cells;
    Count count;  ///< of each
    int at;       ///< its place in the packed operands
  };

  // A call costs as much as dozens of simple neurons. Packing cells for one pays where they are small or have many
  // steps.
  Index cells_in_a_run(Index count) const {
    return (steps_ > 1 || count <= 16) && !code_.draws() ? Run::longest / count : 1;
  }
  Index windows_in_a_run(Index count) const {
    return std::max<Index>(std::min(cells_in_a_run(count), most_rows) / op_.pool_cells(), 1);
  }

  void add_window(const Tile& tile, Dims window, Patch& patch) const {
    const Dims& extent = operands_.channels.extent;
    const auto add_cell = [&](const Dims& at) {
      patch.cells[patch.cell_count++] = {at.n, operands_.dense.at(at), operands_.own.layout.at(at),
                                         operands_.own.bit_layout.at(at), operands_.added.layout.at(at)};
    };
    window.f = tile.feature;
    for (Index z = window.z * op_.pool[0]; z < std::min(extent.z, (window.z + 1) * op_.pool[0]); ++z) {
      for (Index y = window.y * op_.pool[1]; y < std::min(extent.y, (window.y + 1) * op_.pool[1]); ++y) {
        for (Index x = window.x * op_.pool[2]; x < std::min(extent.x, (window.x + 1) * op_.pool[2]); ++x) {
          patch.rows[patch.row_count++] = {window.n, z, y, x, tile.group};
          if (!op_.channel_pooling) add_cell({window.n, z, y, x, tile.feature});
        }
      }
    }
    if (op_.channel_pooling && operands_.dense.extent.holds_cell(window)) add_cell(window);
    patch.windows[patch.window_count++] = {
        window, patch.cell_count, patch.row_count,
        op_.pool_cells() > 1 && !op_.channel_pooling && operands_.pooled.layout.extent.holds_cell(window)};
  }

  // A tile's usual widths are constants, which takes the loops out of the work on each cell.
  void update_patch(Neurons& neurons, const Tile& tile, const Patch& patch, Counts& counts) const {
    const std::size_t together = std::min<std::size_t>(cells_in_a_run(tile.count), patch.cell_count);
    const auto with_count = [&](auto count) {
      if (together > 1) return update_runs<true>(neurons, tile, count, patch, together, counts);
      update_runs<false>(neurons, tile, count, patch, 1, counts);
    };
    if (tile.count == widest_tile) return with_count(std::integral_constant<int, widest_tile>());
    if (tile.count == widest_tile / 2) return with_count(std::integral_constant<int, widest_tile / 2>());
    with_count(tile.count);
  }

  template <bool IsPacked, class Count>
  void update_runs(Neurons& neurons, const Tile& tile, Count count, const Patch& patch, std::size_t together,
                   Counts& counts) const {
    alignas(Layout::alignment) std::array<float, most_rows * widest_tile> sums;
    std::array<std::uint64_t, most_rows> active;
    const std::span cells = std::span(patch.cells).first(patch.cell_count);
    const std::span rows = std::span(patch.rows).first(patch.row_count);
    const Index steps_at_once = drive_.sum ? most_rows / std::ssize(rows) : steps_;
    const bool pools_channel = op_.channel_pooling.has_value();
    constexpr std::size_t ahead = 6;
    prefetch_states(cells, 0, ahead, count);
    for (Index first = 0; first < steps_; first += steps_at_once) {
      const Range steps{first, std::min(first + steps_at_once, steps_)};
      if (drive_.sum) drive_.sum(rows, steps, tile.column, sums.data());
      for (Index step = steps.begin; step < steps.end; ++step) {
        const float* all_delivered = drive_.sum ? &sums[(step - first) * rows.size() * widest_tile] : nullptr;
        if (pools_channel) pool_channel(patch, tile.feature, count, step, all_delivered, counts);
        for (std::size_t i = 0; i < cells.size(); i += together) {
          using Cells = decltype(CellRun<Count, IsPacked>::cells);
          const CellRun<Count, IsPacked> run{Cells(&cells[i], std::min(together, cells.size() - i)), count,
                                             static_cast<int>(i) * count};
          if (step == 0) prefetch_states(cells, i + ahead, together, count);
          const float* delivered = drive_.sum ? all_delivered + i * widest_tile : nullptr;
          const std::span channels = neurons.channels();
          for (std::size_t c = 0; c != channels.size(); ++c) {
            float* room = &patch.packed[c].values[run.at];
            channels[c] = pools_channel && c == 0
                              ? room
                              : channel(c, run, step, c == op_.channel ? delivered : nullptr, tile.feature, room);
          }
          update(neurons, run, step, patch.packed + channels.size(), &active[i]);
        }
        pool(patch, count, step, active, counts);
      }
    }
  }

  // A patch's cells lie too far apart for the processor to foresee them.
  void prefetch_states(std::span<const Cell> cells, std::size_t first, std::size_t most, int count) const {
    constexpr int line_floats = 16;
    if (first >= cells.size() || !drive_.has_weights) return;
    for (const State& state : states_) {
      for (const Cell& cell : cells.subspan(first, std::min(most, cells.size() - first))) {
        for (int i = 0; i < count; i += line_floats) __builtin_prefetch(state.values + cell.dense + i);
      }
    }
  }

  // Returns where the channel's values are, which may be `room`.
  const float* channel(std::size_t c, const auto& run, Index step, const float* delivered, Index feature,
                       float* __restrict room) const {
    const Frames<const float>& stored = channels_[c];
    const int count = run.count;
    const bool is_added = op_.addend && op_.addend->channel == c;
    if (delivered == nullptr && !is_added) {
      if (stored.first == nullptr) return nullptr;
      if (!run.is_packed) return stored.at(step, run.cells[0].dense);
      if (step > 0 && stored.frame == 0) return room;
    }
    const bool is_as_delivered = op_.gain == 1 && drive_.bias == nullptr && stored.first == nullptr && !is_added;
    if (is_as_delivered && (count == widest_tile || !run.is_packed)) return delivered;
    for (std::size_t k = 0; k < run.cells.size(); ++k) {
      float* values = room + k * count;
      const float* own = stored.first == nullptr ? nullptr : stored.at(step, run.cells[k].dense);
      if (delivered != nullptr) {
        for (int i = 0; i < count; ++i) values[i] = op_.gain * delivered[k * widest_tile + i];
        for (int i = 0; drive_.bias != nullptr && i < count; ++i) values[i] += drive_.bias[feature + i];
        for (int i = 0; own != nullptr && i < count; ++i) values[i] += own[i];
      } else {
        for (int i = 0; i < count; ++i) values[i] = own == nullptr ? 0 : own[i];
      }
      if (is_added) add_addend(run.cells[k].added + step * operands_.added.layout.frame, count, values);
    }
    return room;
  }

  // Leaves the first channel of the patch's cells among its packed operands.
  template <class Count>
  void pool_channel(const Patch& patch, Index feature, Count count, Index step, const float* delivered,
                    Counts& counts) const {
    const bool takes_max = op_.channel_pooling->takes_max;
    const Outlet& relay = operands_.relay;
    std::size_t row = 0;
    std::size_t cell = 0;
    for (const auto& window : std::span(patch.windows).first(patch.window_count)) {
      alignas(Layout::alignment) std::array<float, widest_tile> room;
      alignas(Layout::alignment) std::array<float, widest_tile> pooled;
      std::fill_n(pooled.begin(), +count, takes_max ? -INFINITY : 0.0F);
      int active = 0;
      int not_finite = 0;
      for (; row < window.rows_end; ++row) {
        const Dims at = Dims::of(window.at.n, patch.rows[row].space(), feature);
        const Cell source{.dense = operands_.channels.at(at)};
        const float* values =
            channel(0, CellRun<Count, false>{std::span<const Cell, 1>(&source, 1), count, 0}, step,
                    delivered == nullptr ? nullptr : delivered + row * widest_tile, feature, room.data());
        if (relay.values != nullptr) std::copy_n(values, +count, relay.values + relay.layout.at_step(step).at(at));
        for (int i = 0; i < count; ++i) {
          active += static_cast<int>(values[i] != 0);
          not_finite |= static_cast<int>(values[i] * 0 != 0);
        }
        if (takes_max) {
          for (int i = 0; i < count; ++i) pooled[i] = larger(pooled[i], values[i]);
        } else {
          for (int i = 0; i < count; ++i) pooled[i] += values[i];
        }
      }
      counts.relay += window.at.n < operands_.clock[step].live_batch ? active : 0;
      if (not_finite != 0) Neurons::report(Run::not_finite, operands_.clock[step].step, *relay.monitor);
      for (; cell < window.end; ++cell) {
        float* target = &patch.packed[0].values[cell * count];
        for (int i = 0; i < count; ++i) target[i] = op_.channel_pooling->gain * pooled[i];
      }
    }
  }

  void add_addend(Index first, int count, float* values) const {
    const PackedReader reader{operands_.added.buffer, op_.addend->storage};
    std::array<float, widest_tile> added;
    for (int eight = 0; eight < count; eight += 8) {
      const std::uint32_t counts = reader.counts(first + eight);
      for (int i = 0; i < 8; ++i)
        added[eight + i] = op_.addend->gain * static_cast<float>(static_cast<int>(counts >> 4 * i & 15U));
    }
    for (int i = 0; i < count; ++i) values[i] += added[i];
  }

  // Gives each cell a bit for each active neuron.
  void update(Neurons& neurons, const auto& run, Index step, Packed* packed_states, std::uint64_t* active) const {
    const int count = run.count;
    const int all = count * static_cast<int>(run.cells.size());
    const auto each_cell = [&run, count](const auto& visit) {
      for (std::size_t k = 0; k < run.cells.size(); ++k) visit(run.cells[k], static_cast<int>(k) * count);
    };
    const auto in_tile = [this](const Cell& cell) { return cell.dense - cell.element * operands_.dense.stride.n; };
    const std::span states = neurons.states();
    for (std::size_t s = 0; s != states.size(); ++s) {
      states[s] = run.is_packed ? &packed_states[s].values[run.at] : states_[s].values + run.cells[0].dense;
      if ((operands_.restarts >> step & 1U) != 0) {
        std::fill_n(states[s], all, states_[s].start);
      } else if (run.is_packed && step == 0) {
        each_cell(
            [&](const Cell& cell, int at) { std::copy_n(states_[s].values + cell.dense, count, states[s] + at); });
      }
    }
    each_cell([&](const Cell& cell, int at) { neurons.load_coefficients(cell.element, in_tile(cell), count, at); });

    const Outlet& own = operands_.own;
    const auto stored = [&](const Cell& cell) { return own.values + (cell.stored + step * own.layout.frame); };
    alignas(Layout::alignment) std::array<float, Run::longest> unkept;
    float* activity = own.values != nullptr && !run.is_packed ? stored(run.cells[0]) : unkept.data();
    neurons.update_loaded(operands_.clock[step], run.cells[0].element, in_tile(run.cells[0]), all, activity,
                          *own.monitor);

    for (std::size_t s = 0; s != states.size(); ++s) {
      const State& state = states_[s];
      if (state.trace.first != nullptr)
        each_cell(
            [&](const Cell& cell, int at) { std::copy_n(states[s] + at, count, state.trace.at(step, cell.dense)); });
      if (run.is_packed && step == steps_ - 1)
        each_cell([&](const Cell& cell, int at) { std::copy_n(states[s] + at, count, state.values + cell.dense); });
    }
    each_cell([&](const Cell& cell, int at) {
      std::uint64_t bits = nonzero_bits(activity + at, std::min(count, 32));
      if (count > 32) bits |= std::uint64_t{nonzero_bits(activity + at + 32, count - 32)} << 32U;
      if (own.bits != nullptr) write_bits(own, cell.bit + step * own.bit_layout.frame, bits, count);
      if (own.values != nullptr && run.is_packed) std::copy_n(activity + at, count, stored(cell));
      *active++ = bits;
    });
  }

  void pool(const Patch& patch, int count, Index step, std::span<const std::uint64_t> active, Counts& counts) const {
    std::size_t cell = 0;
    for (const auto& window : std::span(patch.windows).first(patch.window_count)) {
      const bool live = window.at.n < operands_.clock[step].live_batch;
      std::uint64_t any = 0;
      for (; cell < window.end; ++cell) {
        counts.own += live ? std::popcount(active[cell]) : 0;
        any |= active[cell];
      }
      if (!window.pools) continue;
      counts.pooled += live ? std::popcount(any) : 0;
      publish_pooled(window.at, count, step, any);
    }
  }

  void publish_pooled(const Dims& window, int count, Index step, std::uint64_t any) const {
    const Outlet& pooled = operands_.pooled;
    const Index at = pooled.layout.at(window) + step * pooled.layout.frame;
    if (pooled.bits != nullptr) write_bits(pooled, pooled.bit_layout.at_step(step).at(window), any, count);
    if (pooled.values == nullptr) return;
    for (int i = 0; i < count; ++i) pooled.values[at + i] = static_cast<float>(any >> i & 1U);
  }

  const NeuronCode& code_;
  const FusedUpdate& op_;
  const Binding& io_;
  FusedOperands operands_;
  std::vector<Frames<const float>> channels_;
  std::vector<State> states_;
  const Drive& drive_;
  Index steps_;
};

}  // namespace

void update_block(const NeuronCode& code, const FusedUpdate& op, const Binding& io, const Drive& drive) {
  BlockUpdater(code, op, io, drive).run();
}

}  // namespace gsyn::cpu
