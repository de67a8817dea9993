// FusedUpdate: the neurons follow a delivery in the tile kernel, or have a kernel of their own.

#include "compute/ops/fused_update.hpp"
#include "cudakernels/jit/headers.hpp"
#include "cudakernels/jit/jit_kernel.hpp"
#include "cudakernels/kernels.hpp"
#include "cudakernels/neurons/block_update.cuh"
#include "cudakernels/neurons/neuron_form.hpp"
#include "cudakernels/tiles/delivery_plan.cuh"

namespace gsyn::cuda {
namespace {

static_assert(FusedUpdate::longest_block <= warp_size);

constexpr Index blocks_per_multiprocessor = 16;
constexpr Index largest_extent = Index{1} << 30;

// A lane has 16 neurons in each strip, so each state takes 16 registers, and each operation is there 16 times.
constexpr int most_states_after_delivery = 7;
constexpr int most_states = 12;
constexpr int most_states_in_two_strips = 3;
constexpr int most_cost_after_delivery = 400;
constexpr int most_cost = 640;
constexpr int most_held_floats = 4;

int live_states(const Update& op) { return static_cast<int>(std::ranges::count(op.special->live_states(), true)); }

double used_share(Index rows, Index columns) {
  return static_cast<double>(rows * columns) /
         static_cast<double>(round_up(rows, warp_rows) * round_up(columns, strip_columns));
}

// A warp takes 16 rows, so a layer with few lines has them cut into rows of whole bytes.
FusedOperands operands_of(const FusedUpdate& op, const Binding& io) {
  FusedOperands operands = fused_operands(op, io);
  const Dims& extent = operands.dense.extent;
  const Index lines = extent.count() / extent.f;
  const auto is_by_line = [](const Coefficient& each) { return each.scope == Coefficient::Scope::line; };
  if (!op.goes_by_lines(io.outputs[FusedUpdate::bits].layout) || lines >= warp_rows ||
      extent.count() > largest_extent || std::ranges::any_of(op.update.as<Update>().coefficients, is_by_line))
    return operands;
  Index best = extent.f;
  for (Index columns = 8; columns <= 8 * strip_columns; columns += 8) {
    if (extent.f % columns == 0 &&
        used_share(extent.count() / columns, columns) > used_share(extent.count() / best, best))
      best = columns;
  }
  for (Layout* layout : {&operands.own.layout, &operands.own.bit_layout, &operands.channels, &operands.dense}) {
    layout->extent.x = layout->extent.f / best;
    layout->extent.f = layout->stride.x = best;
  }
  return operands;
}

/// The epilogue of one kernel.
class Epilogue {
 public:
  /// `columns` are those of one group.
  Epilogue(const FusedUpdate& op, const Binding& io, Index columns, const std::optional<Phases>& phases = {})
      : op_(op), first_(operands_of(op, io)), form_(form_of(op, io)), phases_(phases) {
    const auto has_vectors = [](const Outlet& outlet) {
      return outlet.values == nullptr || outlet.layout.has_feature_vectors(vector_width);
    };
    wide_ = columns % vector_width == 0;
    wide_outlets_ = wide_ && has_vectors(first_.own) && has_vectors(first_.pooled) && has_vectors(first_.relay);
    holds_arrays_ = form_.state_count() + form_.array_count(Coefficient::Scope::neuron) <= most_held_floats;
  }

  bool has_states() const { return form_.state_count() > 0; }
  /// The floats that a lane keeps for each neuron.
  int held_floats() const {
    return form_.state_count() + (holds_arrays_ ? form_.array_count(Coefficient::Scope::neuron) : 0);
  }
  bool writes_only_bits() const {
    return !form_.has_traces() && first_.own.values == nullptr && first_.pooled.values == nullptr &&
           first_.relay.values == nullptr;
  }

  std::string source(int warpgroups, const ProductShape& shape = {}) const {
    const int summed = op_.delivery ? form_.channel_of(op_.channel) : ((form_.stored_channels() & 1U) != 0 ? 0 : -1);
    return form_.source({{"summed_channel", summed},
                         {"addend_channel", op_.addend ? form_.channel_of(op_.addend->channel) : -1},
                         {"adds_counts", op_.addend && op_.addend->storage == Storage::counts},
                         {"pool_cells", static_cast<int>(op_.pool_cells())},
                         {"pools_channel", op_.channel_pooling.has_value()},
                         {"takes_max", op_.channel_pooling && op_.channel_pooling->takes_max},
                         {"relay_values", first_.relay.values != nullptr},
                         {"warpgroups", warpgroups},
                         {"has_values", first_.own.values != nullptr},
                         {"has_bits", first_.own.bits != nullptr},
                         {"pooled_values", first_.pooled.values != nullptr},
                         {"pooled_bits", first_.pooled.bits != nullptr},
                         {"wide", wide_},
                         {"wide_outlets", wide_outlets_},
                         {"is_held", first_.own.values != nullptr && first_.own.layout.frame == 0},
                         {"whole_fours", wide_ && form_.keeps_fours()},
                         {"holds_arrays", holds_arrays_},
                         {"segments", shape.segments},
                         {"resident", shape.resident},
                         {"eights", shape.eights},
                         {"width", shape.width},
                         {"aligned", shape.aligned},
                         {"has_phases", phases_.has_value()}});
  }

  RowOrder order() const { return {first_.channels.extent, op_.pool, 1}; }

  std::vector<std::byte> bytes(const Binding& io) const {
    const FusedOperands operands = operands_of(op_, io);
    return form_.bytes(
        EpilogueOperands{operands, order(), phases_.value_or(Phases{}), static_cast<int>(io.steps),
                         op_.addend ? op_.addend->gain : 0, op_.channel_pooling ? op_.channel_pooling->gain : 0,
                         static_cast<unsigned>(operands.own.bit_layout.frame / 8),
                         static_cast<unsigned>(operands.pooled.bit_layout.frame / 8)},
        io, op_.starts);
  }

 private:
  static NeuronForm form_of(const FusedUpdate& op, const Binding& io) {
    const auto& update = op.update.as<Update>();
    std::vector<std::size_t> otherwise;
    if (op.delivery) otherwise.push_back(op.channel);
    if (op.addend) otherwise.push_back(op.addend->channel);
    return {update,
            io,
            {FusedUpdate::first_channel, FusedUpdate::first_channel + update.general->channel_count,
             FusedUpdate::first_state, true},
            otherwise};
  }

  FusedUpdate op_;
  FusedOperands first_;
  NeuronForm form_;
  std::optional<Phases> phases_;
  bool wide_;
  bool wide_outlets_;
  bool holds_arrays_;
};

// Where a block holds whole samples, a pass may take any number of them. Short passes share the work out more evenly,
// and long ones start less often.
Index pass_steps(const FusedUpdate& op, const Tiling& tiling, const RowOrder& order, const Binding& io) {
  if (op.sample_steps == 0 || (io.restarts & 1U) == 0 || io.steps % op.sample_steps != 0) return io.steps;
  const auto cost = [&](Index steps) {
    // In the time that a segment takes.
    constexpr Index start = 8;
    constexpr Index neurons = 4;
    const Index passes = ceil_div(ceil_div(order.count(), warpgroup_rows) * (io.steps / steps), tiling.row_shares);
    return (passes + most_warpgroups / 2) * (start + steps * (neurons + tiling.segments));
  };
  Index best = op.sample_steps;
  for (Index steps = best; steps <= io.steps; steps += op.sample_steps) {
    if (io.steps % steps == 0 && cost(steps) < cost(best)) best = steps;
  }
  return best;
}

// Fewer warpgroups have more registers each: 128 for four, 168 for three and 255 for two.
int warpgroups_for(const Epilogue& epilogue, const Tiling& tiling, int cost) {
  const int floats = epilogue.held_floats() * tiling.strips;
  if (epilogue.writes_only_bits() && (!tiling.real || tiling.eights() == 1) && tiling.strips == 1 && floats <= 1 &&
      cost <= 100)
    return most_warpgroups;
  return floats <= 4 && cost <= 160 ? 3 : 2;
}

Kernel::Launch build_fused(const Card& card, const FusedUpdate& op, const Tiling& tiling, const DeliveryPlan& plan,
                           const Binding& first) {
  const Epilogue epilogue(op, first, tiling.gemm.cell_columns(), tiling.gemm.phases_of_cells());
  const int warpgroups = warpgroups_for(epilogue, tiling, op.update.as<Update>().special->cost());
  const std::string entry = "gsyn::cuda::tile_kernel<gsyn::cuda::Form(" +
                            std::to_string(static_cast<int>(form_of(tiling))) + "), " + std::to_string(tiling.strips) +
                            ", gsyn::cuda::NeuronEpilogue<gsyn::cuda::Neuron>>";
  const ProductShape shape = plan.shape(first);
  JitKernel kernel(card, {tile_headers(), epilogue.source(warpgroups, shape), entry}, weight_bytes(card), true);
  return [=](const Binding& io) mutable {
    const Delivery delivery = plan.start(io, op.gain);
    if (shape.aligned && !plan.shape(io).aligned) throw std::logic_error("the input of a fused update has moved");
    const RowOrder order(tiling.gemm.rows, op.pool, 1);
    const Index steps = pass_steps(op, tiling, order, io);
    const Passes passes(order, steps, io.steps / steps);
    const float* bias = Frames<const float>::of(io.input(FusedUpdate::bias)).first;
    kernel(tile_grid(tiling, card, warpgroups), {&delivery, &order, &passes, &bias, epilogue.bytes(io).data()});
  };
}

std::optional<Kernel> plan_fused(const Card& card, Method method, const FusedUpdate& op, Signature signature) {
  const auto& update = op.update.as<Update>();
  const std::optional<ImplicitGemm> gemm = op.gemm(signature, true);
  if (!gemm || live_states(update) > most_states_after_delivery || update.special->cost() > most_cost_after_delivery)
    return std::nullopt;
  // A lower precision doubles a lane's columns, which must stay in one cell, and for which several states leave no
  // registers.
  const bool splits_lanes = gemm->phases_of_cells() && gemm->cell_columns() % (2 * strip_columns) != 0;
  if (splits_lanes || live_states(update) > most_states_in_two_strips) signature.precision = Precision::float32;
  const Index rows = RowOrder::count(gemm->rows, op.pool);
  const Index samples =
      op.sample_steps > 0 && signature.steps % op.sample_steps == 0 ? signature.steps / op.sample_steps : 1;
  const std::optional<Tiling> tiling = Tiling::of(*gemm, signature, method, card, rows, true, false, samples);
  if (!tiling || (tiling->slices > 1 && !tiling->few_rows)) return std::nullopt;
  Kernel kernel;
  const DeliveryPlan delivery(*tiling, signature, card.stream, kernel);
  // A few warpgroups would do all the work here, where a delivery of its own has steps and slices to share out.
  // Streamed weights must also serve several warpgroups at once.
  const Index passes = samples * ceil_div(rows, warpgroup_rows) * tiling->tiles();
  const Index fewest = tiling->streams() ? (most_warpgroups - 1) * card.multiprocessors
                                         : (signature.steps > 1 ? card.multiprocessors : 0);
  kernel.last_resort |= tiling->few_rows || passes < fewest;
  launch_when_built(kernel, std::bind_front(build_fused, card, op, *tiling, delivery));
  return kernel;
}

Kernel::Launch build_undelivered(const Card& card, const FusedUpdate& op, const Binding& first) {
  const equations::Step& step = *op.update.as<Update>().special;
  const Index columns = operands_of(op, first).dense.extent.f;
  const Epilogue epilogue(op, first, columns);
  const bool draws = step.draws();
  const int resident_blocks =
      std::clamp(5 - epilogue.held_floats() - (draws || step.cost() > 24 ? 1 : 0), 2, draws ? 3 : 5);
  const auto channels = std::span(first.inputs).subspan(FusedUpdate::first_channel, step.channel_count);
  const auto summed =
      std::ranges::find_if(channels, [](const View<const void>& view) { return view.buffer != nullptr; });
  const bool is_constant = summed == channels.end() || summed->layout.frame == 0;
  JitKernel kernel(card, {block_headers(), epilogue.source(resident_blocks),
                          "gsyn::cuda::block_update_kernel<gsyn::cuda::Neuron, " + std::to_string(is_constant) + ">"});
  const Index strips = ceil_div(columns, strip_columns);
  const Index jobs = ceil_div(epilogue.order().count(), warp_rows) * strips;
  const Index most_blocks = card.multiprocessors * blocks_per_multiprocessor;
  const Index blocks = std::min(ceil_div(jobs, block_update_threads / warp_size), most_blocks);
  return [=](const Binding& io) mutable {
    // Without a state the steps are independent, so they can fill the card where the neurons do not.
    const Index step_shares = epilogue.has_states() ? 1 : std::min(most_blocks / blocks, io.steps);
    kernel({dim3(grid_blocks(blocks), static_cast<unsigned>(step_shares)), block_update_threads},
           {epilogue.bytes(io).data(), &strips, &jobs});
  };
}

std::optional<Kernel> plan_undelivered(const Card& card, const FusedUpdate& op, const Signature& signature) {
  const auto& update = op.update.as<Update>();
  const Layout& layer = signature.outputs[FusedUpdate::activity];
  const Layout bits = signature.has_output(FusedUpdate::bits) ? signature.outputs[FusedUpdate::bits] : Layout{};
  const Dims extent = (op.goes_by_lines(bits) ? as_lines(layer) : layer).extent;
  if (std::max(RowOrder::count(extent, op.pool), extent.f) > largest_extent || live_states(update) > most_states ||
      update.special->cost() > most_cost)
    return std::nullopt;
  Kernel kernel{.launch = {}, .takes_blocks = true};
  launch_when_built(kernel, std::bind_front(build_undelivered, card, op));
  return kernel;
}

}  // namespace

void add_fused_update_kernels(KernelTable& table, const Card& card, const GemmRoute& route) {
  const auto planner = [card, method = route.method](const FusedUpdate& op,
                                                     const Signature& signature) -> std::optional<Kernel> {
    if (!op.update.is<Update>()) return std::nullopt;
    if (op.delivery) return plan_fused(card, method, op, signature);
    return method == Method::dense ? plan_undelivered(card, op, signature) : std::nullopt;
  };
  table.add<FusedUpdate>(route.name, planner, true);
}

}  // namespace gsyn::cuda
