// Linked in place of the rest of this folder where CUDA or cuDNN is not installed.

#include "cudakernels/cuda_backend.hpp"
#include "gsyn/libraries.hpp"

namespace gsyn {

std::unique_ptr<Backend> make_cuda_backend(std::optional<void*> /*stream*/) {
  throw DeviceUnavailable("this gsyn was built without CUDA");
}

std::unique_ptr<Backend> make_cuda_backend_for_model() { return make_cuda_backend(); }

void set_python_path(std::vector<std::string> /*folders*/) {}  // NOLINT(performance-unnecessary-value-param)

void take_card(Index /*turn*/) {}

bool built_with_cuda() { return false; }

}  // namespace gsyn
