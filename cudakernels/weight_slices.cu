#include "cudakernels/launch.cuh"
#include "cudakernels/weight_slices.hpp"

namespace gsyn::cuda {
namespace {

constexpr int most_threads = 512;
constexpr Index thread_slices = 8;

// A row of threads has neighbouring weights, and the rows share out the slices.
template <class T>
__global__ void __launch_bounds__(most_threads)
    add_up_kernel(const float* slices, Index count, const __grid_constant__ Positions weights, View<T> out,
                  Blend blend) {
  __shared__ double shared[most_threads];
  const Index i = Index{blockIdx.x} * blockDim.x + threadIdx.x;
  const Dims at = weights[min(i, weights.count() - 1)];
  await_earlier_kernels();
  double total = 0;
#pragma unroll thread_slices
  for (Index slice = i < weights.count() ? threadIdx.y : count; slice < count; slice += blockDim.y)
    total += slices[slice * weights.count() + i];
  shared[threadIdx.y * blockDim.x + threadIdx.x] = total;
  __syncthreads();
  if (threadIdx.y > 0 || i >= weights.count()) return;
#pragma unroll 8
  for (unsigned row = 1; row < blockDim.y; ++row) total += shared[row * blockDim.x + threadIdx.x];
  blend.store(out[{at.f, at.n, at.z, at.y, at.x}], total);
}

}  // namespace

void WeightSlices::add_up(cudaStream_t stream, const Binding& io) const {
  const Dims& e = io.outputs[0].extent();
  const Positions weights({e.z, e.y, e.x, e.f, e.n});
  const auto rows = std::bit_ceil(static_cast<unsigned>(std::min<Index>(ceil_div(slices_, thread_slices), 64)));
  const dim3 threads(most_threads / rows, rows);
  with_floating(io.outputs[0].layout.type, [&]<class T>(T) {
    launch(stream, {grid_blocks(ceil_div(weights.count(), threads.x)), threads}, add_up_kernel<T>, in(io), slices_,
           weights, io.output<T>(0), blend_);
  });
}

}  // namespace gsyn::cuda
