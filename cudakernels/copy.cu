// Copies and fills of any type, and the ops that are no more than that.

#include "compute/ops/bias.hpp"
#include "compute/ops/movement.hpp"
#include "cudakernels/kernels.hpp"
#include "cudakernels/launch.cuh"

namespace gsyn::cuda {
namespace {

template <class T, int Width>
struct CopyBody {
  View<const T> in;
  View<T> out;
  BlendIn<Wide<T>> blend;

  __device__ void operator()(const Dims& at) const {
    LanesOf<T, Width>::load(&at_own_step(in)[at]).blend_into(&at_own_step(out)[at], blend);
  }
};

template <class T, int Width>
struct FillBody {
  View<T> out;
  float value;
  BlendIn<Wide<T>> blend;

  __device__ void operator()(const Dims& at) const {
    LanesOf<T, Width>::all(value).blend_into(&at_own_step(out)[at], blend);
  }
};

void copy_steps(cudaStream_t stream, const View<const void>& in, const View<void>& out, Blend blend, Index steps) {
  if (steps == 1 && blend == Blend::overwrite() && try_permute(stream, in, out)) return;
  with_element(out.layout.type, [&]<class T>(T) {
    for_each_lanes<CopyBody, T>(stream, {out.layout, steps}, have_vectors(widest<T>, in.layout, out.layout), in.as<T>(),
                                out.as<T>(), blend);
  });
}

void fill_steps(cudaStream_t stream, const View<void>& out, float value, Blend blend, Index steps) {
  with_element(out.layout.type, [&]<class T>(T) {
    for_each_lanes<FillBody, T>(stream, {out.layout, steps}, have_vectors(widest<T>, out.layout), out.as<T>(), value,
                                blend);
  });
}

}  // namespace

void copy(cudaStream_t stream, const View<const void>& in, const View<void>& out, Blend blend) {
  copy_steps(stream, in, out, blend, 1);
}

void fill(cudaStream_t stream, const View<void>& out, float value, Blend blend) {
  fill_steps(stream, out, value, blend, 1);
}

void add_copy_kernels(KernelTable& table, cudaStream_t stream) {
  const auto copy_operand = [stream](const auto& /*op*/, const Binding& io, Blend blend) {
    copy_steps(stream, io.inputs[0], io.outputs[0], blend, io.steps);
  };
  table.add_blocked<Copy>(native_route, copy_operand);
  table.add_blocked<ChangeLayout>(native_route, copy_operand);
  table.add_direct<AddBias>(native_route, [stream](const AddBias&, const Binding& io, Blend blend) {
    copy(stream, io.inputs[0].with(io.inputs[0].layout.broadcast(io.outputs[0].extent())), io.outputs[0], blend);
  });
  table.add<Fill>(native_route, [stream](const Fill& op, const Signature& signature) {
    return Kernel{.launch = [stream, op, blend = signature.blend](
                                const Binding& io) { fill_steps(stream, io.outputs[0], op.value, blend, io.steps); },
                  .takes_blocks = signature.outputs[0].frame != 0};
  });
}

}  // namespace gsyn::cuda
