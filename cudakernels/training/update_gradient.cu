// UpdateGradient: its two steps are compiled for the layer's shape.

#include "cudakernels/jit/headers.hpp"
#include "cudakernels/jit/jit_kernel.hpp"
#include "cudakernels/kernels.hpp"
#include "cudakernels/launch.cuh"
#include "cudakernels/training/gradient_form.hpp"
#include "cudakernels/training/gradient_operands.hpp"
#include "cudakernels/training/loop_gradient.cuh"
#include "cudakernels/training/pack_parts.cuh"

namespace gsyn::cuda {
namespace {

constexpr int usual_threads = Sharing::usual_threads;
constexpr int most_thin_features = 256;
constexpr int most_thin_windows = 4;
constexpr int most_thin_states = 2;

// A thread block adds up one weight's sums, in a fixed order.
__global__ void __launch_bounds__(block_threads) add_thin_sums(const float* partial, Index count, int features,
                                                               int fan_in, float gain, float* weights, float* bias) {
  __shared__ double of_warps[block_threads / warp_size];
  const int feature = static_cast<int>(blockIdx.x) / (fan_in + 1);
  const int k = static_cast<int>(blockIdx.x) % (fan_in + 1);
  await_earlier_kernels();
  double sum = 0;
  for (Index i = threadIdx.x; i < count; i += block_threads)
    sum += partial[(i * features + feature) * (fan_in + 1) + k];
  for (int distance = warp_size / 2; distance > 0; distance /= 2) sum += __shfl_down_sync(whole_warp, sum, distance);
  if (lane_index() == 0) of_warps[threadIdx.x / warp_size] = sum;
  __syncthreads();
  if (threadIdx.x > 0) return;
  for (int warp = 1; warp < block_threads / warp_size; ++warp) sum += of_warps[warp];
  if (k < fan_in && weights != nullptr) weights[feature * fan_in + k] += static_cast<float>(gain * sum);
  if (k == fan_in && bias != nullptr) bias[feature] += static_cast<float>(sum);
}

ThinOperands thin_operands(const UpdateGradient& op, const ImplicitGemm& gemm, bool is_packed, const Binding& io) {
  const View<const void>& source = io.inputs[UpdateGradient::source];
  const Index word = is_packed ? Segment::longest : 1;
  ThinOperands made{source.as<std::uint32_t>().buffer + source.layout.offset / word,
                    static_cast<int>(source.layout.offset % word + gemm.origin),
                    source.layout.frame,
                    gemm.row_stride,
                    {},
                    io.input(UpdateGradient::weights).data(),
                    Frames<const float>::of(io.input(UpdateGradient::bias)).first,
                    io.scratch_at(0),
                    op.gain};
  for (Index k = 0; k < gemm.depth(); ++k) {
    const Dims tap = unravel(k, gemm.taps);
    made.offsets[k] =
        static_cast<int>(tap.z * gemm.tap_stride.z + tap.y * gemm.tap_stride.y + tap.x * gemm.tap_stride.x + tap.f);
  }
  return made;
}

// As a GradientLaunch has them.
std::vector<std::byte> launch_bytes(const UpdateGradient& op, const Sharing& plan, const Binding& io) {
  const GradientOperands head{op.forward.sites, io.clock, io.input(UpdateGradient::gradient),
                              io.input<std::uint8_t>(UpdateGradient::pooled_bits),
                              plan.product ? thin_operands(op, *plan.product, plan.reads_bits, io) : ThinOperands{}};
  std::vector<const float*> arrays;
  for (std::size_t i = UpdateGradient::first_channel; i < io.inputs.size(); ++i)
    arrays.push_back(Frames<const float>::of(io.input(i)).first);
  for (std::size_t j = 0; j < op.backward.general->state_count(); ++j)
    arrays.push_back(Frames<float>::of(io.output(j)).first);
  std::vector<float> numbers;
  for (const Coefficient& each : op.forward.coefficients) numbers.push_back(each.value);
  numbers.insert(numbers.end(), op.starts.begin(), op.starts.end());
  numbers.resize(numbers.size() + 2);
  std::vector<std::byte> all;
  const auto add = [&all](const auto* first, std::size_t count) {
    std::copy_n(reinterpret_cast<const std::byte*>(first), count * sizeof(*first), std::back_inserter(all));
  };
  add(&head, 1);
  add(arrays.data(), arrays.size());
  add(numbers.data(), numbers.size());
  return all;
}

std::optional<Sharing> lay_out(const Card& card, const UpdateGradient& op, const Signature& signature) {
  const Dims& extent = op.extent;
  const Index windows =
      extent.n * ceil_div(extent.z, op.pool[0]) * ceil_div(extent.y, op.pool[1]) * ceil_div(extent.x, op.pool[2]);
  Sharing plan{.blocks = ceil_div(windows * extent.f, usual_threads)};
  if (!op.delivery) return plan;
  plan.product = ImplicitGemm::of(*op.delivery, signature.inputs[UpdateGradient::source], Layout::nhwc(extent));
  const std::optional<ImplicitGemm>& gemm = plan.product;
  const Layout& source = signature.inputs[UpdateGradient::source];
  plan.reads_bits = signature.storage == Storage::bits;
  const Layout& bias = signature.inputs[UpdateGradient::bias];
  if (!gemm || gemm->kind != ImplicitGemm::Kind::forward || gemm->padded || gemm->rows != extent ||
      gemm->depth() > ThinOperands::most_inputs || extent.f > most_thin_features || extent.f % 16 != 0 ||
      source.span() + UpdateGradient::longest_block * source.frame >= Index{1} << 31 ||
      signature.storage == Storage::counts || (bias.present() && bias.extent.count() != extent.f) ||
      std::ranges::count(op.forward.special->live_states(), true) > most_thin_states)
    return std::nullopt;
  const Index together = std::clamp<Index>(usual_threads / extent.f, 1, most_thin_windows);
  plan.block_units = static_cast<int>(together * extent.f);
  plan.threads = static_cast<int>(round_up(plan.block_units, warp_size));
  const bool is_light = gemm->depth() < 24 && op.backward.special->cost() < 64;
  plan.resident_blocks = std::max((is_light ? 384 : 256) / plan.threads, 1);
  plan.blocks = std::min<Index>(ceil_div(windows, together), Index{plan.resident_blocks} * card.multiprocessors);
  return plan;
}

Kernel::Launch build(const Card& card, const UpdateGradient& op, const Signature& signature, const Sharing& plan,
                     const Binding& first) {
  JitKernel kernel(
      card,
      {gradient_headers(), form_of(op, signature, plan, first), "gsyn::cuda::update_gradient_kernel<gsyn::cuda::Form>"},
      0, true);
  return [=](const Binding& io) mutable {
    kernel({grid_blocks(plan.blocks), static_cast<unsigned>(plan.threads)}, {launch_bytes(op, plan, io).data()});
    if (!plan.product) return;
    const auto features = static_cast<int>(op.extent.f);
    const auto fan_in = static_cast<int>(plan.product->depth());
    const std::size_t first_gradient = op.backward.general->state_count();
    launch(card.stream, {static_cast<unsigned>(features * (fan_in + 1))}, add_thin_sums, io.scratch_at(0),
           plan.blocks * plan.block_units / features, features, fan_in, op.gain,
           Frames<float>::of(io.output(first_gradient)).first, Frames<float>::of(io.output(first_gradient + 1)).first);
  };
}

Kernel::Launch build_loop(const Card& card, const UpdateGradient& op, const Signature& signature,
                          const adjoint::Shape& shape, Index kept_offset, Index sent_offset, const Binding& first) {
  const Index row_tiles = ceil_div(op.extent.n, adjoint::small_side);
  const Index column_tiles = ceil_div(op.extent.per_sample(), adjoint::small_side);
  const Index rounds = ceil_div(row_tiles, std::max<Index>(card.multiprocessors / column_tiles, 1));
  const Grid grid{dim3(grid_blocks(column_tiles), grid_blocks(ceil_div(row_tiles, rounds))), adjoint::small_threads,
                  static_cast<std::size_t>(small_tile_bytes(shape))};
  JitKernel kernel(card,
                   {gradient_headers(), form_of(op, signature, {}, first),
                    "gsyn::cuda::adjoint::loop_gradient_kernel<gsyn::cuda::Form, " + std::to_string(shape.parts) + ">"},
                   static_cast<int>(grid.shared_bytes));
  // Planning needs no device, so the first launch finds out whether the grid can be resident.
  return [=, is_resident = std::optional<bool>()](const Binding& io) mutable {
    if (!is_resident) is_resident = kernel.can_be_resident(grid);
    fill(card.stream, View<float>{io.scratch_at(0), Layout::flat(row_tiles)}, 0, Blend::overwrite());
    const std::vector<std::byte> bytes = launch_bytes(op, {}, io);
    const auto steps = static_cast<int>(signature.steps);
    for (int end = steps; end > 0; end -= *is_resident ? steps : 1) {
      const adjoint::LoopOperands loop{shape,
                                       io.packed,
                                       op.gain,
                                       static_cast<int>(op.lag),
                                       *is_resident ? 0 : end - 1,
                                       end,
                                       reinterpret_cast<unsigned*>(io.scratch),
                                       io.scratch_at(kept_offset),
                                       reinterpret_cast<adjoint::SentTile*>(io.scratch + sent_offset)};
      *is_resident ? kernel.launch_resident(grid, {bytes.data(), &loop}) : kernel(grid, {bytes.data(), &loop});
    }
  };
}

std::optional<Kernel> plan_loop(const Card& card, const UpdateGradient& op, const Signature& signature) {
  // With more, the products have enough rows for the large tiles.
  constexpr Index most_neurons = Index{1} << 20;
  const Layout layer = Layout::nhwc(op.extent);
  const std::optional<ImplicitGemm> gemm = ImplicitGemm::of(op.delivery.value(), layer, layer);
  const Index neurons = op.extent.per_sample();
  if (!gemm || !gemm->flattens_output || neurons % vector_width != 0 || op.extent.count() > most_neurons ||
      op.pool_cells() > 1)
    return std::nullopt;
  const adjoint::Shape shape{static_cast<int>(neurons), static_cast<int>(ceil_div(neurons, adjoint::stage_terms)), 1,
                             signature.precision == Precision::float32 ? 2 : 1,
                             static_cast<int>(ceil_div(neurons, adjoint::panel_columns))};
  if (small_tile_bytes(shape) > card.shared_bytes) return std::nullopt;
  Kernel kernel{.launch = {}, .packed_bytes = shape.bytes(), .takes_blocks = true};
  kernel.pack = [=](const Binding& io) {
    pack_parts(card.stream, *gemm, shape, io.input(UpdateGradient::weights).data(), io.packed);
  };
  const Index row_tiles = ceil_div(op.extent.n, adjoint::small_side);
  kernel.reserve_scratch(float_bytes(row_tiles));
  const auto frames = static_cast<Index>(op.backward.general->state_count() + signature.steps * op.state_count());
  const Index kept = kernel.reserve_scratch(float_bytes(frames * op.frame()));
  const Index sent =
      kernel.reserve_scratch(signature.steps * row_tiles * shape.stages * Index{sizeof(adjoint::SentTile)});
  launch_when_built(kernel, std::bind_front(build_loop, card, op, signature, shape, kept, sent));
  return kernel;
}

}  // namespace

void add_update_gradient_kernels(KernelTable& table, const Card& card) {
  const auto planner = [card](const UpdateGradient& op, const Signature& signature) -> std::optional<Kernel> {
    if (op.lag > 0) return plan_loop(card, op, signature);
    const std::optional<Sharing> plan = lay_out(card, op, signature);
    if (!plan) return std::nullopt;
    Kernel kernel{.launch = {}, .takes_blocks = true};
    if (plan->product)
      kernel.reserve_scratch(float_bytes(plan->blocks * plan->block_units * (plan->product->depth() + 1)));
    launch_when_built(kernel, std::bind_front(build, card, op, signature, *plan));
    return kernel;
  };
  table.add<UpdateGradient>(native_route, planner, true);
}

}  // namespace gsyn::cuda
