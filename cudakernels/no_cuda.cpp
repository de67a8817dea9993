// Linked in place of the rest of this folder where CUDA or cuDNN is not installed.

#include "cudakernels/cuda_backend.hpp"

namespace gsyn {

std::unique_ptr<Backend> make_cuda_backend(std::optional<void*> /*stream*/) {
  throw DeviceUnavailable("this gsyn was built without CUDA");
}

void take_card(Index /*turn*/) {}

bool built_with_cuda() { return false; }

}  // namespace gsyn
