// The portable ops on the GPU. A team is a warp.

#include "compute/ops/portable.hpp"
#include "cudakernels/kernels.hpp"
#include "cudakernels/launch.cuh"
#include "cudakernels/warp_sum.cuh"

namespace gsyn::cuda {
namespace {

struct Warp {
  static constexpr Index size = warp_size;
  Index member;

  __device__ static double sum(double own) { return warp_sum(own); }
  __device__ static double max(double own) {
    for (int distance = warp_size / 2; distance > 0; distance /= 2)
      own = fmax(own, __shfl_xor_sync(whole_warp, own, distance));
    return own;
  }
};

template <class Body>
struct WarpBody {
  Body body;

  __device__ void operator()(const Dims& at) const { body(at.x, Warp{at.f}); }
};

struct Warps {
  cudaStream_t stream;

  template <class Body>
  void each(const Dims& extent, const Body& body) const {
    for_each(stream, extent, body);
  }

  template <class Body>
  void teams(Index count, Index /*cost*/, const Body& body) const {
    for_each(stream, Dims{1, 1, 1, count, warp_size}, WarpBody<Body>{body});
  }
};

}  // namespace

void add_portable_kernels(KernelTable& table, cudaStream_t stream) {
  add_portable_ops(table, native_route, Warps{stream});
}

}  // namespace gsyn::cuda
