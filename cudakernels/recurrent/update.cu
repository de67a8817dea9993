// RecurrentUpdate: one resident kernel for a block, or the same kernel once for each lag.

#include "compute/ops/linear.hpp"
#include "compute/ops/recurrent_update.hpp"
#include "cudakernels/jit/headers.hpp"
#include "cudakernels/jit/jit_kernel.hpp"
#include "cudakernels/kernels.hpp"
#include "cudakernels/neurons/neuron_form.hpp"
#include "cudakernels/recurrent/neurons.cuh"

namespace gsyn::cuda {
namespace recurrent {
namespace {

static_assert(FusedUpdate::longest_block <= warp_size);

// A neuron's place in the batch has 32 bits.
constexpr Index most_neurons = Index{1} << 30;

Workload workload_of(const Update& update, const Dims& layer, Precision precision) {
  const equations::Step& step = *update.special;
  const std::vector<bool> read = step.reads(equations::Op::coefficient, update.coefficients.size());
  // A channel takes registers for two steps.
  auto floats = std::ranges::count(step.live_states(), true) +
                2 * std::ranges::count(step.reads(equations::Op::channel, step.channel_count), true);
  for (std::size_t k = 0; k < read.size(); ++k)
    floats += read[k] && update.coefficients[k].scope != Coefficient::Scope::layer;
  return {layer.per_sample(), layer.n, precision == Precision::float16 ? 1 : 2, static_cast<int>(floats), step.cost()};
}

Mailbox mailbox_of(const Placement& placement, Index lag, std::byte* memory) {
  return {reinterpret_cast<std::uint32_t*>(memory), placement.groups, placement.tiling.chunks() * chunk_tiles,
          placement.tiling.rows(), static_cast<int>(lag)};
}

class BlockLaunch {
 public:
  BlockLaunch(const Card& card, const RecurrentUpdate& op, const Placement& placement, Storage storage,
              const Binding& first)
      : stream_(card.stream),
        op_(op),
        placement_(placement),
        storage_(storage),
        form_(op.fused.update.as<Update>(), first, places_of(op.fused), {op.fused.channel}),
        grid_{dim3(placement.columns, placement.shares), static_cast<unsigned>(placement.tiling.threads()),
              static_cast<std::size_t>(placement.tiling.shared_bytes())},
        kernel_(card,
                {recurrent_headers(), form_.source({{"summed_channel", form_.channel_of(op.fused.channel)}}),
                 entry_of(placement.tiling)},
                placement.tiling.shared_bytes()) {}

  void operator()(const Binding& io) {
    if (!is_resident_) is_resident_ = kernel_.can_be_resident(grid_);
    Operands operands = operands_of(io);
    open_mailbox(stream_, operands.mailbox, io.inputs[FusedUpdate::source], storage_, io.steps);
    const Index steps = *is_resident_ ? io.steps : op_.lag;
    for (Index step = 0; step < io.steps; step += steps) {
      operands.first_step = static_cast<int>(step);
      operands.end_step = static_cast<int>(std::min(step + steps, io.steps));
      const std::vector<std::byte> bytes = form_.bytes(operands, io, op_.fused.starts);
      *is_resident_ ? kernel_.launch_resident(grid_, {bytes.data()}) : kernel_(grid_, {bytes.data()});
    }
    store_spikes(stream_, operands.mailbox, io.output(FusedUpdate::activity),
                 io.output<std::uint8_t>(FusedUpdate::bits), io.steps);
  }

 private:
  static NeuronPlaces places_of(const FusedUpdate& op) {
    return {FusedUpdate::first_channel, FusedUpdate::first_channel + op.update.as<Update>().general->channel_count,
            FusedUpdate::first_state, true};
  }

  static std::string entry_of(const Tiling& tiling) {
    std::string entry = "gsyn::cuda::recurrent::recurrent_kernel<gsyn::cuda::Neuron";
    for (const int member : {tiling.parts, tiling.tiles, tiling.row_tiles, tiling.teams, tiling.warps, tiling.turns})
      entry += ", " + std::to_string(member);
    return entry + (tiling.holds_weights ? ", true>" : ", false>");
  }

  Operands operands_of(const Binding& io) const {
    const Dims& layer = io.outputs[FusedUpdate::activity].extent();
    Operands operands{.mailbox = mailbox_of(placement_, op_.lag, io.scratch),
                      .weights = Weights::in(io.packed, placement_),
                      .bias = Frames<const float>::of(io.input(FusedUpdate::bias)).first,
                      .clock = io.clock,
                      .monitor = io.output<Monitor>(FusedUpdate::monitor).data(),
                      .tally = io.tally,
                      .restarts = io.restarts,
                      .gain = op_.fused.gain,
                      .batch = static_cast<int>(layer.n),
                      .neurons = static_cast<int>(layer.per_sample()),
                      .line = static_cast<int>(layer.x * layer.f)};
    std::copy(op_.restart_periods.begin(), op_.restart_periods.end(), operands.restart_periods);
    return operands;
  }

  cudaStream_t stream_;
  RecurrentUpdate op_;
  Placement placement_;
  Storage storage_;
  NeuronForm form_;
  Grid grid_;
  JitKernel kernel_;
  std::optional<bool> is_resident_;  // known from the first launch on, since planning needs no device
};

Kernel kernel_for(const Card& card, const RecurrentUpdate& op, const Signature& signature, const ImplicitGemm& gemm,
                  const Placement& placement) {
  Kernel kernel{.launch = {}, .packed_bytes = Weights::bytes(placement), .takes_blocks = true};
  kernel.reserve_scratch((signature.steps + op.lag) * mailbox_of(placement, op.lag, nullptr).slot_words() *
                         Index{sizeof(std::uint32_t)});
  kernel.pack = [stream = card.stream, placement, gemm](const Binding& io) {
    pack(stream, placement, gemm, io.input(FusedUpdate::weights).data(), Weights::in(io.packed, placement));
  };
  launch_when_built(kernel, [card, op, placement, storage = signature.storage](const Binding& first) {
    return BlockLaunch(card, op, placement, storage, first);
  });
  return kernel;
}

std::optional<Kernel> plan(const Card& card, const RecurrentUpdate& op, const Signature& signature) {
  const Dims& layer = signature.outputs[FusedUpdate::activity].extent;
  const AnyOp& delivery = op.fused.delivery.value();
  if (!op.fused.update.is<Update>() || !(delivery.is<Dense>() || delivery.is<DenseTranspose>()) ||
      op.restart_periods.size() > most_restart_periods || layer.count() > most_neurons)
    return std::nullopt;
  const std::optional<ImplicitGemm> gemm = ImplicitGemm::of(delivery, Layout::nhwc(layer), Layout::nhwc(layer));
  const std::optional<Placement> placement =
      Placement::of(workload_of(op.fused.update.as<Update>(), layer, signature.precision), card);
  if (!gemm || !placement) return std::nullopt;
  return kernel_for(card, op, signature, *gemm, *placement);
}

}  // namespace
}  // namespace recurrent

void add_recurrent_kernels(KernelTable& table, const Card& card) {
  table.add<RecurrentUpdate>(native_route, std::bind_front(recurrent::plan, card), true);
}

}  // namespace gsyn::cuda
