#pragma once

#include <memory>

#include "ops/context.hpp"

namespace gsyn {

/// A context on the current CUDA device. Throws DeviceUnavailable where there is no usable GPU.
std::unique_ptr<Context> make_cuda_context();

bool built_with_cuda();

}  // namespace gsyn
