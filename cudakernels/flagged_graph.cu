// A conditional node lets the device skip work without a word to the host.

#include "cudakernels/kernels.hpp"
#include "cudakernels/launch.cuh"

namespace gsyn::cuda {

#if CUDART_VERSION >= 13000

namespace {

__global__ void take_flag(cudaGraphConditionalHandle handle, int* flag) {
  cudaGraphSetConditional(handle, *flag != 0 ? 1 : 0);
  *flag = 0;
}

}  // namespace

cudaGraph_t add_flagged_body(cudaGraph_t graph, int* flag) {
  cudaGraphNodeParams choice{};
  choice.type = cudaGraphNodeTypeConditional;
  choice.conditional.type = cudaGraphCondTypeIf;
  choice.conditional.size = 1;
  GSYN_CHECK(cudaGraphConditionalHandleCreate(&choice.conditional.handle, graph));
  std::array<void*, 2> arguments{&choice.conditional.handle, static_cast<void*>(&flag)};
  const cudaKernelNodeParams reading{reinterpret_cast<void*>(take_flag), 1, 1, 0, arguments.data(), nullptr};
  cudaGraphNode_t reader = nullptr;
  GSYN_CHECK(cudaGraphAddKernelNode(&reader, graph, nullptr, 0, &reading));
  cudaGraphNode_t node = nullptr;
  GSYN_CHECK(cudaGraphAddNode(&node, graph, &reader, nullptr, 1, &choice));
  return choice.conditional.phGraph_out[0];
}

#else

cudaGraph_t add_flagged_body(cudaGraph_t graph, int* /*flag*/) { return graph; }

#endif

}  // namespace gsyn::cuda
