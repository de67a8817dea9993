// Pooling on the `cudnn` and `cudnn_nchw` routes.

#include "cudakernels/cudnn_tensors.hpp"
#include "cudakernels/kernels.hpp"
#include "ops/pool.hpp"

namespace gsyn::cuda {
namespace {

using PoolDescriptor = Owned<cudnnPoolingDescriptor_t, cudnnDestroyPoolingDescriptor>;
using Order = Staging::Order;

struct Descriptors {
  TensorDescriptor in;
  TensorDescriptor out;
  PoolDescriptor pool;
};

PoolDescriptor describe_pool(const CudnnWindow& window, Pool::Mode mode) {
  cudnnPoolingMode_t cudnn_mode = CUDNN_POOLING_MAX;
  if (mode == Pool::Mode::average) cudnn_mode = CUDNN_POOLING_AVERAGE_COUNT_EXCLUDE_PADDING;
  if (mode == Pool::Mode::sum) cudnn_mode = CUDNN_POOLING_AVERAGE_COUNT_INCLUDE_PADDING;
  auto pool = create<PoolDescriptor>([](auto* made) { GSYN_CHECK(cudnnCreatePoolingDescriptor(made)); });
  GSYN_CHECK(cudnnSetPoolingNdDescriptor(
      pool.get(), cudnn_mode, CUDNN_NOT_PROPAGATE_NAN, window.axes(), window.per_axis(&WindowAxis::kernel).data(),
      window.per_axis(&WindowAxis::padding).data(), window.per_axis(&WindowAxis::stride).data()));
  return pool;
}

Kernel plan_slice(Libraries& libraries, Order order, const Pool& op, const Signature& signature) {
  const Layout& in = signature.inputs[0];
  const Layout& out = signature.outputs[0];
  // cuDNN has no sum, so that is an average over whole windows, scaled back.
  const bool sums = op.mode == Pool::Mode::sum;
  const float scale = sums ? static_cast<float>(op.window.taps()) : 1.0F;
  const CudnnWindow window(op.window, in, out.extent, sums);

  Kernel kernel;
  const auto stage = [&](const Layout& operand, const Framing& framing) {
    return order == Order::nhwc && operand.stride.f == 1 && framing.space == framing.covered
               ? Staging(operand, framing)
               : Staging(operand, framing, order, kernel, libraries.mover());
  };
  const Staging source = stage(in, window.framing());
  const Staging target = stage(out, Framing::whole(out));
  const auto d = std::make_shared<const Descriptors>(Descriptors{window.describe(source.layout(), order),
                                                                 window.describe(target.layout(), order),
                                                                 describe_pool(window, op.mode)});
  kernel.launch = [=, handle = libraries.cudnn(), blend = signature.blend](const Binding& io) {
    const float* activity = source.read(io.input(0), io);
    target.write(io.output(0), blend, io, [&](float* result, Blend own) {
      own.alpha *= scale;
      GSYN_CHECK(cudnnPoolingForward(handle, d->pool.get(), &own.alpha, d->in.get(), activity, &own.beta, d->out.get(),
                                     result));
    });
  };
  return kernel;
}

}  // namespace

void add_cudnn_pool_kernels(KernelTable& table, Libraries& libraries) {
  for (const CudnnRoute& route : cudnn_routes) {
    table.add<Pool>(route.name, [&libraries, order = route.order](const Pool& op, const Signature& signature) {
      return within_cudnn_limit(signature, op.window, signature.inputs[0], signature.outputs[0],
                                [&](const Signature& slice) { return plan_slice(libraries, order, op, slice); });
    });
  }
}

}  // namespace gsyn::cuda
