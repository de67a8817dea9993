// Pooling and its transpose on the `cudnn` and `cudnn_nchw` routes.

#include "compute/ops/pool.hpp"
#include "cudakernels/cudnn_tensors.hpp"
#include "cudakernels/kernels.hpp"

namespace gsyn::cuda {
namespace {

using PoolDescriptor = CudnnOwned<cudnnPoolingDescriptor_t, &Cudnn::cudnnDestroyPoolingDescriptor>;
using Order = Staging::Order;

struct Descriptors {
  TensorDescriptor wide;
  TensorDescriptor narrow;
  PoolDescriptor pool;
};

PoolDescriptor describe_pool(const CudnnWindow& window, const Pool& op, bool whole_windows) {
  cudnnPoolingMode_t cudnn_mode = CUDNN_POOLING_MAX;
  if (op.mode == Pool::Mode::average) cudnn_mode = CUDNN_POOLING_AVERAGE_COUNT_EXCLUDE_PADDING;
  if (whole_windows) cudnn_mode = CUDNN_POOLING_AVERAGE_COUNT_INCLUDE_PADDING;
  auto pool =
      create<PoolDescriptor>([](auto* made) { GSYN_CHECK(cudnn_library().cudnnCreatePoolingDescriptor(made)); });
  GSYN_CHECK(cudnn_library().cudnnSetPoolingNdDescriptor(
      pool.get(), cudnn_mode, op.propagates_nan ? CUDNN_PROPAGATE_NAN : CUDNN_NOT_PROPAGATE_NAN, window.axes(),
      window.per_axis(&WindowAxis::kernel).data(), window.per_axis(&WindowAxis::padding).data(),
      window.per_axis(&WindowAxis::stride).data()));
  return pool;
}

Kernel plan_slice(Libraries& libraries, Order order, const Pool& op, bool transposed, const Signature& signature) {
  const Layout& wide = (transposed ? signature.outputs : signature.inputs)[0];
  const Layout& narrow = (transposed ? signature.inputs : signature.outputs)[0];
  const std::optional<double> factor = op.whole_window_factor(wide.extent, narrow.extent);
  const CudnnWindow window(op.window, wide, narrow.extent, factor.has_value());

  Kernel kernel;
  const auto stage = [&](const Layout& operand, const Framing& framing) {
    const bool in_place =
        !transposed && order == Order::nhwc && operand.stride.f == 1 && framing.space == framing.covered;
    return in_place ? Staging(operand, framing) : Staging::packed(operand, framing, order, kernel, libraries.mover());
  };
  const Staging wide_side = stage(wide, window.framing());
  const Staging narrow_side = stage(narrow, Framing::whole(narrow));
  const auto d = std::make_shared<const Descriptors>(Descriptors{window.describe(wide_side.layout(), order),
                                                                 window.describe(narrow_side.layout(), order),
                                                                 describe_pool(window, op, factor.has_value())});
  kernel.launch = [=, handle = libraries.cudnn()](const Binding& io) {
    const void* in = (transposed ? narrow_side : wide_side).read(io.inputs[0], io);
    (transposed ? wide_side : narrow_side).write(io.outputs[0], signature.blend, io, [&](void* out, Blend blend) {
      const Factors factors({blend.alpha * factor.value_or(1), blend.beta}, signature.type());
      // An average's backward pass reads neither the forward input nor its result.
      GSYN_CHECK(transposed ? cudnn_library().cudnnPoolingBackward(
                                  handle, d->pool.get(), factors.alpha(), d->narrow.get(), in, d->narrow.get(), in,
                                  d->wide.get(), out, factors.beta(), d->wide.get(), out)
                            : cudnn_library().cudnnPoolingForward(handle, d->pool.get(), factors.alpha(), d->wide.get(),
                                                                  in, factors.beta(), d->narrow.get(), out));
    });
  };
  return kernel;
}

// cuDNN gives no winners and promises no rule for ties, so all that depends on them stays with gsyn's own kernels.
std::optional<Kernel> plan(Libraries& libraries, Order order, const Pool& op, bool transposed,
                           const Signature& signature) {
  const Layout& wide = (transposed ? signature.outputs : signature.inputs)[0];
  const Layout& narrow = (transposed ? signature.inputs : signature.outputs)[0];
  if (!op.suits_libraries(signature, wide.extent, narrow.extent) || (transposed && op.mode == Pool::Mode::max))
    return std::nullopt;
  return within_cudnn_limit(signature, op.window, wide, narrow, [&](const Signature& slice) {
    return plan_slice(libraries, order, op, transposed, slice);
  });
}

}  // namespace

void add_cudnn_pool_kernels(KernelTable& table, Libraries& libraries) {
  for (const CudnnRoute& route : cudnn_routes) {
    table.add<Pool>(route.name, [&libraries, order = route.order](const Pool& op, const Signature& signature) {
      return plan(libraries, order, op, false, signature);
    });
    table.add<PoolTranspose>(route.name,
                             [&libraries, order = route.order](const PoolTranspose& op, const Signature& signature) {
                               return plan(libraries, order, op.forward, true, signature);
                             });
  }
}

}  // namespace gsyn::cuda
