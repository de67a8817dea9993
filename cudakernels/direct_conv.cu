// Convolution and its transpose with a thread for each output. They take any geometry, and so stand behind cuDNN.

#include "cudakernels/kernels.hpp"
#include "cudakernels/launch.cuh"
#include "ops/linear.hpp"

namespace gsyn::cuda {
namespace {

// One tap's products are summed on their own, which keeps the rounding of long sums small.
__device__ float dot(const float* a, Index a_step, const float* b, Index b_step, Index count) {
  float sum = 0;
  for (Index i = 0; i < count; ++i) sum += a[i * a_step] * b[i * b_step];
  return sum;
}

struct ConvBody {
  Conv op;
  View<const float> in;
  const float* weights;  // [tap, input of the group, output]
  View<float> out;
  Blend blend;

  __device__ void operator()(const Dims& at) const {
    const Index outputs = out.extent().f;
    const Index inputs = in.extent().f / op.groups;
    const Index first_input = at.f / (outputs / op.groups) * inputs;
    float sum = 0;
    op.window.for_each_input(at, in.extent(), [&](Index tap, Dims from) {
      from.f = first_input;
      sum += dot(&in[from], in.stride().f, weights + tap * inputs * outputs + at.f, outputs, inputs);
    });
    blend.store(out[at], sum);
  }
};

struct TransposeBody {
  Conv op;
  View<const float> in;
  View<const float> weights;
  View<float> out;
  Blend blend;

  __device__ void operator()(const Dims& at) const {
    const Index inputs = in.extent().f / op.groups;
    const Index outputs = weights.extent().f;
    const Index first_input = at.f / outputs * inputs;
    const float* column = &weights[{first_input, 0, 0, 0, at.f % outputs}];
    float sum = 0;
    op.window.for_each_output(at, in.extent(), [&](Index tap, Dims from) {
      from.f = first_input;
      sum += dot(&in[from], in.stride().f, column + tap * outputs, weights.stride().n, inputs);
    });
    blend.store(out[at], sum);
  }
};

}  // namespace

void add_direct_conv_kernels(KernelTable& table, cudaStream_t stream) {
  table.add<Conv>(native_route, [stream](const Conv& op, const Signature& signature) {
    const Kernel kernel{[stream, op, blend = signature.blend](const Binding& io) {
      for_each(stream, io.output(0).extent(), ConvBody{op, io.input(0), io.packed_weights(), io.output(0), blend});
    }};
    return with_transposed_weights(kernel, signature, mover(stream));
  });
  table.add_direct<ConvTranspose>(native_route, [stream](const ConvTranspose& op, const Binding& io, Blend blend) {
    for_each(stream, io.output(0).extent(), TransposeBody{op.forward, io.input(0), io.input(1), io.output(0), blend});
  });
}

}  // namespace gsyn::cuda
