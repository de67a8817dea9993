#pragma once

#include <memory>
#include <optional>

#include "ops/backend.hpp"

namespace gsyn {

/// A backend on the current CUDA device. Throws DeviceUnavailable where there is no usable GPU.
/// It queues its kernels on `stream`, a cudaStream_t, or on one of its own.
std::unique_ptr<Backend> make_cuda_backend(std::optional<void*> stream = std::nullopt);

bool built_with_cuda();

}  // namespace gsyn
