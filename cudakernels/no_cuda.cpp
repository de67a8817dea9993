// Linked in place of the rest of this folder where CUDA or cuDNN is not installed.

#include "cudakernels/cuda_context.hpp"

namespace gsyn {

std::unique_ptr<Context> make_cuda_context() { throw DeviceUnavailable("this gsyn was built without CUDA"); }

bool built_with_cuda() { return false; }

}  // namespace gsyn
