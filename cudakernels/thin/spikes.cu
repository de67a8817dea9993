// A product of spikes with so few weights that tensor cores would multiply mostly zeros. A thread takes a row.

#include "compute/ops/gemm_source.hpp"
#include "cudakernels/launch.cuh"
#include "cudakernels/thin/products.hpp"

namespace gsyn::cuda {
namespace {

constexpr int most_columns = 4;
// A segment's inputs for one column.
constexpr int most_strips = 16;

struct Product {
  ImplicitGemm gemm;
  Positions rows;
  GemmInput input;
  const float* weights;
  View<float> out;
  BlendIn<float> blend;
};

__global__ void __launch_bounds__(block_threads) product_kernel(const __grid_constant__ Product product) {
  __shared__ __align__(16) float weights[most_strips][Segment::longest];
  __shared__ int offsets[most_strips];
  __shared__ std::uint32_t masks[most_strips];
  const ImplicitGemm& gemm = product.gemm;
  const auto columns = static_cast<int>(gemm.rows.f);
  const auto segments = static_cast<int>(gemm.segment_count());
  await_earlier_kernels();
  for (int strip = threadIdx.x / warp_size; strip < segments * columns; strip += block_threads / warp_size) {
    const Segment segment = gemm.segment(strip % segments);
    const Index k = gemm.segment_start(strip % segments) + lane_index();
    weights[strip][lane_index()] =
        (segment.mask >> lane_index() & 1U) != 0 ? gemm.weight(product.weights, 0, strip / segments, k) : 0;
    if (lane_index() > 0) continue;
    offsets[strip] = segment.offset;
    masks[strip] = segment.mask;
  }
  __syncthreads();
  for (Index i = Index{blockIdx.x} * block_threads + threadIdx.x; i < product.rows.count();
       i += Index{gridDim.x} * block_threads) {
    const Dims row = product.rows[i];
    const Index first = product.input.bit(own_step(), gemm.first_input(row));
    float* out = &at_own_step(product.out)[row];
    for (int column = 0, strip = 0; column < columns; ++column) {
      auto sum = Lanes<1>::all(0);
      for (; strip < (column + 1) * segments; ++strip) {
        const std::uint32_t spikes = product.input.bits_of(first + offsets[strip], {0, masks[strip]});
        float own = 0;
#pragma unroll
        for (int k = 0; k < Segment::longest; ++k) own += (spikes >> k & 1U) != 0 ? weights[strip][k] : 0;
        sum.lane[0] += own;
      }
      sum.blend_into(out + column, product.blend);
    }
  }
}

}  // namespace

std::optional<Kernel> plan_thin_spikes(const Card& card, const ImplicitGemm& gemm, const Signature& signature) {
  const std::optional<Layout> in_place = gemm.in_place(signature.outputs[0]);
  if (signature.storage != Storage::bits || gemm.padded || gemm.groups > 1 || !in_place || gemm.rows.f > most_columns ||
      gemm.rows.f * gemm.segment_count() > most_strips)
    return std::nullopt;
  Kernel kernel{.launch = {}, .takes_blocks = true};
  kernel.launch = [card, gemm, source = GemmSource(gemm, signature, kernel),
                   blend = signature.blend](const Binding& io) {
    const Positions rows(Dims::of(gemm.rows.n, gemm.rows.space(), 1));
    // Each thread block loads the weights, so a few take all rows.
    const Index blocks = std::min(ceil_div(rows.count(), block_threads), ceil_div(card.multiprocessors * 8, io.steps));
    launch(card.stream, {dim3(grid_blocks(blocks), static_cast<unsigned>(io.steps))}, product_kernel,
           Product{gemm, rows, source.input(io), io.input(1).data(),
                   io.output(0).with(gemm.in_place(io.outputs[0].layout).value()), blend});
  };
  return kernel;
}

}  // namespace gsyn::cuda
