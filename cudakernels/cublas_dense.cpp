// The `cublas` route.

#include "compute/ops/linear.hpp"
#include "cudakernels/kernels.hpp"
#include "cudakernels/libraries.hpp"

namespace gsyn::cuda {
namespace {

// With a workspace of its own, cuBLAS adds no allocations to a recorded graph.
constexpr Index workspace_bytes = Index{32} << 20;

template <class Op>
void add_product(KernelTable& table, Libraries& libraries, cublasOperation_t on_weights) {
  const auto plan_flat = [&libraries, on_weights](const Signature& flat) {
    const cublasMath_t math = flat.precision == Precision::float32 ? CUBLAS_DEFAULT_MATH : CUBLAS_TF32_TENSOR_OP_MATH;
    // cuBLAS is column-major, so it sees every matrix transposed.
    Kernel kernel{[handle = libraries.cublas(), on_weights, math,
                   blend = BlendIn<float>(flat.blend)](const Binding& io) {
      const View<const float> in = io.input(0);
      const View<const float> weights = io.input(1);
      const View<float> out = io.output(0);
      GSYN_CHECK(cublas_library().cublasSetMathMode(handle, math));
      GSYN_CHECK(cublas_library().cublasSetWorkspace(handle, io.scratch, workspace_bytes));
      GSYN_CHECK(cublas_library().cublasSgemm_64(handle, on_weights, CUBLAS_OP_N, out.extent().f, out.extent().n,
                                                 in.extent().f, &blend.alpha, weights.data(), weights.extent().f,
                                                 in.data(), in.extent().f, &blend.beta, out.data(), out.extent().f));
    }};
    kernel.reserve_scratch(workspace_bytes);
    return kernel;
  };
  table.add<Op>("cublas", [&libraries, plan_flat](const Op& /*op*/, const Signature& signature) {
    return with_flat_operands(signature, libraries.mover(), plan_flat);
  });
}

}  // namespace

void add_cublas_kernels(KernelTable& table, Libraries& libraries) {
  add_product<Dense>(table, libraries, CUBLAS_OP_T);
  add_product<DenseTranspose>(table, libraries, CUBLAS_OP_N);
}

}  // namespace gsyn::cuda
