// The portable ops on the GPU. A team is a warp.

#include "compute/ops/portable.hpp"
#include "cudakernels/kernels.hpp"
#include "cudakernels/launch.cuh"

namespace gsyn::cuda {
namespace {

// Below this, a thread for each weight does as well as a tiled product.
constexpr Index fewest_product_terms = 64;

struct Warp {
  static constexpr Index size = warp_size;
  Index member;

  __device__ static double sum(double own) {
    for (int distance = warp_size / 2; distance > 0; distance /= 2) own += __shfl_xor_sync(whole_warp, own, distance);
    return own;
  }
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

// With weights that many synapses share, it is the gradient of a convolution's weights.
std::optional<Kernel> plan_as_gradient(const KernelTable& table, const Correlate& op, const Signature& signature) {
  const Pairing pairing = op.pairing;
  const Layout wide = pairing.side(signature.inputs[pairing.pre_is_wide ? 0 : 1]);
  const Layout narrow = pairing.side(signature.inputs[pairing.pre_is_wide ? 1 : 0]);
  if (op.per_element || pairing.local || narrow.extent.n * narrow.extent.cells() < fewest_product_terms)
    return std::nullopt;
  Kernel kernel =
      table.best(ConvWeightGradient{pairing.conv}, {{wide, narrow}, signature.outputs, signature.blend}).kernel;
  kernel.launch = [pairing, launch = kernel.launch](Binding io) {
    io.inputs = {pairing.wide(io), pairing.narrow(io)};
    launch(io);
  };
  return kernel;
}

}  // namespace

void add_portable_kernels(KernelTable& table, cudaStream_t stream) {
  table.add<Correlate>(native_route, std::bind_front(plan_as_gradient, std::cref(table)));
  add_portable_ops(table, native_route, Warps{stream});
}

}  // namespace gsyn::cuda
