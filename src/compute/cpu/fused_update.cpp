// FusedUpdate on the CPU: a few neurons at a time go through the whole block while their state is in the nearest cache.

#include "compute/ops/fused_update.hpp"

#include <cstring>

#include "compute/cpu/event_delivery.hpp"
#include "compute/cpu/kernels.hpp"
#include "compute/cpu/neurons/neuron_code.hpp"
#include "compute/cpu/parallel.hpp"
#include "compute/cpu/vectors.hpp"

namespace gsyn::cpu {
namespace {

constexpr Index most_shares = 1024;

constexpr Index most_rows = EventSums::rows_at_once;
static_assert(most_rows >= FusedUpdate::largest_pool);

/// A delivery's result, one tile at a time.
struct Drive {
  /// Takes cells with their group in `f`, some steps and the first column. It writes `widest_tile` floats for each cell
  /// of one step after another.
  using Sum = std::function<void(std::span<const Dims>, Range, Index, float*)>;

  Index groups = 1;
  Index tile_columns = widest_tile;
  Index cost = 1;
  bool has_weights = false;
  Sum sum{};  ///< empty without a delivery
  const float* bias = nullptr;
};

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
    const Dims& extent = operands_.dense.extent;
    const Index columns = extent.f / drive_.groups;
    const Index group_tiles = ceil_div(columns, drive_.tile_columns);
    const Dims windows{extent.n, ceil_div(extent.z, op_.pool[0]), ceil_div(extent.y, op_.pool[1]),
                       ceil_div(extent.x, op_.pool[2]), 1};
    const Index tiles = drive_.groups * group_tiles;
    // Neighbouring cells share their inputs, and so a few steps of them are better than many steps of one.
    const Index rows = std::min<Index>(steps_, 4) * op_.pool_cells();
    const Index together = drive_.has_weights ? rows_together(tiles * windows.count(), rows) : 1;
    const Index batches = ceil_div(windows.count(), together);
    const Index patches = tiles * batches;
    const Index per_share = ceil_div(patches, most_shares);
    const Index cost =
        per_share * together * steps_ * op_.pool_cells() * (drive_.tile_columns * code_.weight() + drive_.cost);
    parallel_for(ceil_div(patches, per_share), cost, [&, lanes = vector_lanes()](Index share) {
      Counts counts;
      Patch patch;
      Neurons neurons(code_, io_, FusedUpdate::first_channel + channels_.size(),
                      io_.outputs[FusedUpdate::activity].extent());
      with_vectors(lanes, [&](auto /*lanes*/) {
        for (Index i = share * per_share; i < std::min(patches, (share + 1) * per_share); ++i) {
          // A tile's weights stay in the cache if its windows follow each other. Otherwise memory's order is best.
          const Index number = drive_.has_weights ? i / batches : i % tiles;
          const Index first = (drive_.has_weights ? i % batches : i / tiles) * together;
          Tile tile{number / group_tiles, number % group_tiles * drive_.tile_columns};
          tile.feature = tile.group * columns + tile.column;
          tile.count = static_cast<int>(std::min(drive_.tile_columns, columns - tile.column));
          patch.cell_count = patch.window_count = 0;
          for (Index w = first; w < std::min(first + together, windows.count()); ++w)
            add_window(tile, unravel(w, windows), patch);
          update_block(neurons, tile, patch, counts);
        }
      });
      std::atomic_ref(operands_.own.monitor->active) += counts.own;
      if (counts.pooled > 0) std::atomic_ref(operands_.pooled.monitor->active) += counts.pooled;
    });
  }

 private:
  struct Counts {
    std::uint64_t own = 0;
    std::uint64_t pooled = 0;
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

  /// The cells of some pooling windows.
  struct Patch {
    struct Window {
      Dims at;
      std::size_t end = 0;  ///< of its cells
      bool pools = false;
    };

    std::array<Window, most_rows> windows;
    std::array<Dims, most_rows> rows;
    std::array<Cell, most_rows> cells;
    std::size_t window_count = 0;
    std::size_t cell_count = 0;
  };

  void add_window(const Tile& tile, Dims window, Patch& patch) const {
    const Dims& extent = operands_.dense.extent;
    window.f = tile.feature;
    for (Index z = window.z * op_.pool[0]; z < std::min(extent.z, (window.z + 1) * op_.pool[0]); ++z) {
      for (Index y = window.y * op_.pool[1]; y < std::min(extent.y, (window.y + 1) * op_.pool[1]); ++y) {
        for (Index x = window.x * op_.pool[2]; x < std::min(extent.x, (window.x + 1) * op_.pool[2]); ++x) {
          const Dims at{window.n, z, y, x, tile.feature};
          patch.rows[patch.cell_count] = {at.n, z, y, x, tile.group};
          patch.cells[patch.cell_count++] = {at.n, operands_.dense.at(at), operands_.own.layout.at(at),
                                             operands_.own.bit_layout.at(at), operands_.added.layout.at(at)};
        }
      }
    }
    const Dims& pooled = operands_.pooled.layout.extent;
    patch.windows[patch.window_count++] = {
        window, patch.cell_count,
        op_.pool_cells() > 1 && window.z < pooled.z && window.y < pooled.y && window.x < pooled.x};
  }

  void update_block(Neurons& neurons, const Tile& tile, const Patch& patch, Counts& counts) const {
    alignas(Layout::alignment) std::array<float, most_rows * widest_tile> sums;
    const Index steps_at_once = drive_.sum ? most_rows / static_cast<Index>(patch.cell_count) : steps_;
    for (Index first = 0; first < steps_; first += steps_at_once) {
      const Range steps{first, std::min(first + steps_at_once, steps_)};
      float* delivered = drive_.sum ? sums.data() : nullptr;
      if (drive_.sum) drive_.sum(std::span(patch.rows).first(patch.cell_count), steps, tile.column, delivered);
      for (Index step = steps.begin; step < steps.end; ++step) {
        std::size_t cell = 0;
        for (const auto& window : std::span(patch.windows).first(patch.window_count)) {
          const bool live = window.at.n < operands_.clock[step].live_batch;
          std::uint64_t any = 0;
          for (; cell < window.end; ++cell) {
            const std::uint64_t active = update(neurons, tile, patch.cells[cell], step, delivered);
            if (delivered != nullptr) delivered += widest_tile;
            counts.own += live ? std::popcount(active) : 0;
            any |= active;
          }
          if (!window.pools) continue;
          counts.pooled += live ? std::popcount(any) : 0;
          publish_pooled(window.at, tile.count, step, any);
        }
      }
    }
  }

  // Returns a bit for each active neuron.
  std::uint64_t update(Neurons& neurons, const Tile& tile, const Cell& cell, Index step, float* delivered) const {
    const int count = tile.count;
    const std::span channels = neurons.channels();
    const std::span states = neurons.states();
    for (std::size_t c = 0; c != channels.size(); ++c)
      channels[c] = channels_[c].first == nullptr ? nullptr : channels_[c].at(step, cell.dense);
    for (std::size_t s = 0; s != states.size(); ++s) {
      states[s] = states_[s].values + cell.dense;
      if ((operands_.restarts >> step & 1U) != 0) std::fill_n(states[s], count, states_[s].start);
    }
    if (delivered != nullptr) {
      for (int i = 0; op_.gain != 1 && i < count; ++i) delivered[i] *= op_.gain;
      for (const float* more : {drive_.bias == nullptr ? nullptr : drive_.bias + tile.feature, channels[op_.channel]}) {
        if (more == nullptr) continue;
        for (int i = 0; i < count; ++i) delivered[i] += more[i];
      }
      channels[op_.channel] = delivered;
    }
    std::array<float, widest_tile> with_addend;
    if (op_.addend) {
      const PackedReader reader{operands_.added.buffer, op_.addend->storage};
      const float*& channel = channels[op_.addend->channel];
      const Index first = cell.added + step * operands_.added.layout.frame;
      for (int eight = 0; eight < count; eight += 8) {
        const std::uint32_t counts = reader.counts(first + eight);
        for (int i = 0; i < 8; ++i)
          with_addend[eight + i] = op_.addend->gain * static_cast<float>(static_cast<int>(counts >> 4 * i & 15U));
      }
      for (int i = 0; channel != nullptr && i < count; ++i) with_addend[i] += channel[i];
      channel = with_addend.data();
    }

    const Clock& clock = operands_.clock[step];
    const Outlet& own = operands_.own;
    const Index stored = cell.stored + step * own.layout.frame;
    std::array<float, widest_tile> unkept;
    float* activity = own.values != nullptr ? own.values + stored : unkept.data();
    neurons.update(clock, cell.element, cell.dense - cell.element * operands_.dense.stride.n, count, activity,
                   *own.monitor);
    for (std::size_t s = 0; s != states.size(); ++s) {
      if (states_[s].trace.first != nullptr) std::copy_n(states[s], count, states_[s].trace.at(step, cell.dense));
    }
    std::uint64_t active = nonzero_bits(activity, std::min(count, 32));
    if (count > 32) active |= std::uint64_t{nonzero_bits(activity + 32, count - 32)} << 32U;
    if (own.bits != nullptr) write_bits(own, cell.bit + step * own.bit_layout.frame, active, count);
    return active;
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

using Launch = std::function<void(const NeuronCode&, const Binding&)>;

Launch with_delivery(const FusedUpdate& op, const std::shared_ptr<const EventDelivery>& delivery,
                     const Layout& dense_result) {
  return [=](const NeuronCode& code, const Binding& io) {
    const EventSums& sums = delivery->sums();
    const Index columns = sums.gemm().rows.f;
    Drive drive{.groups = sums.gemm().groups,
                .tile_columns = sums.tile_columns(),
                .bias = Frames<const float>::of(io.input(FusedUpdate::bias)).first};
    if (const std::optional<EventSums::Pass> pass = delivery->start(io)) {
      drive.has_weights = true;
      drive.cost = sums.gemm().depth();
      drive.sum = [&](std::span<const Dims> cells, Range steps, Index column, float* out) {
        std::array<EventSums::Row, most_rows> rows;
        std::size_t count = 0;
        for (Index step = steps.begin; step < steps.end; ++step) {
          for (const Dims& cell : cells) rows[count++] = sums.row_at(*pass, step, cell);
        }
        sums.sum(*pass, std::span(rows).first(count), cells[0].f, column, out);
      };
      return BlockUpdater(code, op, io, drive).run();
    }
    const View<float> result{io.scratch_at(0), dense_result};
    drive.sum = [&](std::span<const Dims> cells, Range /*step*/, Index column, float* out) {
      for (Dims at : cells) {
        at.f = at.f * columns + column;
        std::copy_n(&result[at], std::min(drive.tile_columns, columns - column), out);
        out += widest_tile;
      }
    };
    for (Index step = 0; step < io.steps; ++step) {
      delivery->deliver_densely(io, step, result);
      BlockUpdater(code, op, io.at_step(step), drive).run();
    }
  };
}

std::optional<Kernel> plan(const KernelTable& table, Method method, const FusedUpdate& op, const Signature& signature) {
  if (!op.update.is<Update>() || op.delivery.has_value() == (method == Method::dense)) return std::nullopt;
  Kernel kernel{.launch = {}, .takes_blocks = !op.delivery};
  if (!op.delivery) {
    NeuronCode::attach(kernel, op.update.as<Update>(),
                       [op](const NeuronCode& code, const Binding& io) { BlockUpdater(code, op, io, {}).run(); });
    return kernel;
  }
  const std::optional<ImplicitGemm> gemm = op.gemm(signature);
  if (!gemm) return std::nullopt;
  Layout result = Layout::nhwc(signature.outputs[FusedUpdate::activity].extent);
  Signature plain = signature;
  plain.inputs.resize(2);
  plain.outputs = {result};
  const auto delivery = EventDelivery::plan(table, method, *op.delivery, *gemm, plain, kernel);
  if (!delivery) return std::nullopt;
  if (method == Method::adaptive)
    result.offset = kernel.reserve_scratch(float_bytes(result.extent.count())) / float_bytes(1);
  NeuronCode::attach(kernel, op.update.as<Update>(), with_delivery(op, delivery, result));
  return kernel;
}

}  // namespace

void add_fused_update_kernels(KernelTable& table, const GemmRoute& route) {
  table.add<FusedUpdate>(route.name, std::bind_front(plan, std::cref(table), route.method), true);
}

}  // namespace gsyn::cpu
