#pragma once

#include <memory>

#include "ops/backend.hpp"

namespace gsyn {

/// A backend on the current CUDA device. Throws DeviceUnavailable where there is no usable GPU.
std::unique_ptr<Backend> make_cuda_backend();

bool built_with_cuda();

}  // namespace gsyn
