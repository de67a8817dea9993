// FusedUpdate on the CPU: a few neurons at a time go through the whole block while their state is in the nearest cache.

#include "compute/ops/fused_update.hpp"

#include <cstring>

#include "compute/cpu/event_delivery.hpp"
#include "compute/cpu/kernels.hpp"
#include "compute/cpu/update_run.hpp"
#include "compute/cpu/vectors.hpp"
#include "compute/neurons/neurons.hpp"

namespace gsyn::cpu {
namespace {

constexpr Index most_shares = 1024;

/// A delivery's result, one tile at a time.
struct Drive {
  Index groups = 1;
  Index tile_columns = widest_tile;
  Index cost = 1;
  bool has_weights = false;
  /// Takes the step, the cell with its group in `f`, the first column and where to write. Empty without a delivery.
  std::function<void(Index, const Dims&, Index, float*)> sum{};
  const float* bias = nullptr;
};

/// Some neighbouring features of the cells of one pooling window.
struct Patch {
  Dims window;  ///< its `f` is the first feature
  Index group = 0;
  Index column = 0;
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

template <class Neuron>
class BlockUpdater {
 public:
  BlockUpdater(const Neuron& neuron, const FusedUpdate& op, const Binding& io, const Drive& drive)
      : neuron_(neuron), op_(op), operands_(op, io), drive_(drive), steps_(io.steps) {}

  void run() const {
    const Dims& extent = operands_.dense.extent;
    const Index columns = extent.f / drive_.groups;
    const Index group_tiles = ceil_div(columns, drive_.tile_columns);
    const Dims windows{extent.n, ceil_div(extent.z, op_.pool[0]), ceil_div(extent.y, op_.pool[1]),
                       ceil_div(extent.x, op_.pool[2]), 1};
    const Index tiles = drive_.groups * group_tiles;
    const Index patches = tiles * windows.count();
    const Index per_share = ceil_div(patches, most_shares);
    const Index cost = per_share * steps_ * op_.pool_cells() * (drive_.tile_columns + drive_.cost);
    parallel_for(ceil_div(patches, per_share), cost, [&, lanes = vector_lanes()](Index share) {
      Counts counts;
      with_vectors(lanes, [&](auto /*lanes*/) {
        for (Index i = share * per_share; i < std::min(patches, (share + 1) * per_share); ++i) {
          // A tile's weights stay in the cache if its windows follow each other. Otherwise memory's order is best.
          const Index tile = drive_.has_weights ? i / windows.count() : i % tiles;
          const Index window = drive_.has_weights ? i % windows.count() : i / tiles;
          Patch patch{unravel(window, windows), tile / group_tiles, tile % group_tiles * drive_.tile_columns};
          patch.window.f = patch.group * columns + patch.column;
          patch.count = static_cast<int>(std::min(drive_.tile_columns, columns - patch.column));
          update_block(patch, counts);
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

  struct Cell {
    Dims at;
    Index dense = 0;
    Index stored = 0;
    Index bit = 0;
    Index added = 0;
  };

  void update_block(const Patch& patch, Counts& counts) const {
    const Dims& extent = operands_.dense.extent;
    const Dims& window = patch.window;
    std::array<Cell, FusedUpdate::largest_pool> cells;
    std::size_t count = 0;
    for (Index z = window.z * op_.pool[0]; z < std::min(extent.z, (window.z + 1) * op_.pool[0]); ++z) {
      for (Index y = window.y * op_.pool[1]; y < std::min(extent.y, (window.y + 1) * op_.pool[1]); ++y) {
        for (Index x = window.x * op_.pool[2]; x < std::min(extent.x, (window.x + 1) * op_.pool[2]); ++x) {
          const Dims at{window.n, z, y, x, window.f};
          cells[count++] = {{at.n, z, y, x, patch.group},
                            operands_.dense.at(at),
                            operands_.own.layout.at(at),
                            operands_.own.bit_layout.at(at),
                            operands_.added.layout.at(at)};
        }
      }
    }
    const Dims& pooled = operands_.pooled.layout.extent;
    const bool pools = op_.pool_cells() > 1 && window.z < pooled.z && window.y < pooled.y && window.x < pooled.x;
    for (Index step = 0; step < steps_; ++step) {
      const bool live = window.n < operands_.clock[step].live_batch;
      std::uint64_t any = 0;
      for (std::size_t i = 0; i < count; ++i) {
        const std::uint64_t active = update(patch, cells[i], step);
        counts.own += live ? std::popcount(active) : 0;
        any |= active;
      }
      if (!pools) continue;
      counts.pooled += live ? std::popcount(any) : 0;
      publish_pooled(patch, step, any);
    }
  }

  // Returns a bit for each active neuron.
  std::uint64_t update(const Patch& patch, const Cell& cell, Index step) const {
    const int count = patch.count;
    Run<Neuron> run;
    for (std::size_t c = 0; c != run.channels.size(); ++c) {
      if (operands_.channels[c].first != nullptr) run.channels[c] = operands_.channels[c].at(step, cell.dense);
    }
    for (std::size_t s = 0; s != run.states.size(); ++s) run.states[s] = operands_.states[s] + cell.dense;
    for (std::size_t s = 0; s != run.states.size() && (operands_.restarts >> step & 1U) != 0; ++s)
      std::fill_n(run.states[s], count, operands_.starts[s]);
    std::array<float, widest_tile> delivered;
    if (drive_.sum) {
      drive_.sum(step, cell.at, patch.column, delivered.data());
      for (int i = 0; op_.gain != 1 && i < count; ++i) delivered[i] *= op_.gain;
      for (const float* more :
           {drive_.bias == nullptr ? nullptr : drive_.bias + patch.window.f, run.channels[op_.channel]}) {
        if (more == nullptr) continue;
        for (int i = 0; i < count; ++i) delivered[i] += more[i];
      }
      run.channels[op_.channel] = delivered.data();
    }
    std::array<float, widest_tile> with_addend;
    if (op_.addend) {
      const PackedReader reader{operands_.added.buffer, op_.addend->storage};
      const float*& channel = run.channels[op_.addend->channel];
      const Index first = cell.added + step * operands_.added.layout.frame;
      for (int i = 0; i < count; ++i)
        with_addend[i] =
            (channel != nullptr ? channel[i] : 0) + op_.addend->gain * static_cast<float>(reader.count(first + i));
      channel = with_addend.data();
    }

    const Clock& clock = operands_.clock[step];
    const Outlet& own = operands_.own;
    const Index stored = cell.stored + step * own.layout.frame;
    std::array<float, widest_tile> unkept;
    float* activity = own.values != nullptr ? own.values + stored : unkept.data();
    const Site site{clock.sample_step, clock.sample_of(cell.at.n), cell.dense - cell.at.n * operands_.dense.stride.n};
    if (update_run([same = neuron_](int /*i*/) -> const Neuron& { return same; }, run, count, site, activity)
            .not_finite != 0)
      note_not_finite(*own.monitor, clock.step);
    for (std::size_t s = 0; s != run.states.size(); ++s) {
      if (operands_.traces[s].first != nullptr)
        std::copy_n(run.states[s], count, operands_.traces[s].at(step, cell.dense));
    }
    std::uint64_t active = nonzero_bits(activity, std::min(count, 32));
    if (count > 32) active |= std::uint64_t{nonzero_bits(activity + 32, count - 32)} << 32U;
    if (own.bits != nullptr) write_bits(own, cell.bit + step * own.bit_layout.frame, active, count);
    return active;
  }

  void publish_pooled(const Patch& patch, Index step, std::uint64_t any) const {
    const Outlet& pooled = operands_.pooled;
    const Index at = pooled.layout.at(patch.window) + step * pooled.layout.frame;
    if (pooled.bits != nullptr) write_bits(pooled, pooled.bit_layout.at_step(step).at(patch.window), any, patch.count);
    if (pooled.values == nullptr) return;
    for (int i = 0; i < patch.count; ++i) pooled.values[at + i] = static_cast<float>(any >> i & 1U);
  }

  Neuron neuron_;
  const FusedUpdate& op_;
  FusedOperands<Neuron> operands_;
  const Drive& drive_;
  Index steps_;
};

using UpdateFunction = std::function<void(const Binding&, const Drive&)>;

Kernel::Launch with_delivery(const std::shared_ptr<const EventDelivery>& delivery, const Layout& dense_result,
                             const UpdateFunction& update_block) {
  return [=](const Binding& io) {
    const EventSums& sums = delivery->sums();
    const Index columns = sums.gemm().rows.f;
    Drive drive{.groups = sums.gemm().groups,
                .tile_columns = sums.tile_columns(),
                .bias = Frames<const float>::of(io.input(FusedUpdate::bias)).first};
    if (const std::optional<EventSums::Pass> pass = delivery->start(io)) {
      drive.has_weights = true;
      drive.cost = sums.gemm().depth();
      drive.sum = std::bind_front(&EventSums::sum, &sums, *pass);
      return update_block(io, drive);
    }
    const View<float> result{io.scratch_at(0), dense_result};
    drive.sum = [&](Index /*step*/, Dims at, Index column, float* out) {
      at.f = at.f * columns + column;
      std::copy_n(&result[at], std::min(drive.tile_columns, columns - column), out);
    };
    for (Index step = 0; step < io.steps; ++step) {
      delivery->deliver_densely(io, step, result);
      update_block(io.at_step(step), drive);
    }
  };
}

std::optional<Kernel> plan_with(const KernelTable& table, Method method, const FusedUpdate& op,
                                const Signature& signature, const UpdateFunction& update_block) {
  if (op.delivery.has_value() == (method == Method::dense)) return std::nullopt;
  if (!op.delivery)
    return Kernel{.launch = [update_block](const Binding& io) { update_block(io, {}); }, .takes_blocks = true};
  const std::optional<ImplicitGemm> gemm = op.gemm(signature);
  if (!gemm) return std::nullopt;
  Layout result = Layout::nhwc(signature.outputs[FusedUpdate::activity].extent);
  Signature plain = signature;
  plain.inputs.resize(2);
  plain.outputs = {result};
  Kernel kernel;
  const auto delivery = EventDelivery::plan(table, method, *op.delivery, *gemm, plain, kernel);
  if (!delivery) return std::nullopt;
  if (method == Method::adaptive)
    result.offset = kernel.reserve_scratch(float_bytes(result.extent.count())) / float_bytes(1);
  kernel.launch = with_delivery(delivery, result, update_block);
  return kernel;
}

}  // namespace

void add_fused_update_kernels(KernelTable& table, const GemmRoute& route) {
  const auto planner = [&table, method = route.method](const FusedUpdate& op, const Signature& signature) {
    return plan_for_neuron(BlockNeurons{}, op.update, [&](const auto& neuron) {
      return plan_with(table, method, op, signature, [neuron, op](const Binding& io, const Drive& drive) {
        BlockUpdater(neuron, op, io, drive).run();
      });
    });
  };
  table.add<FusedUpdate>(route.name, planner, true);
}

}  // namespace gsyn::cpu
