#pragma once

#include <memory>
#include <optional>

#include "compute/ops/backend.hpp"

namespace gsyn {

/// A backend on the current CUDA device. Throws DeviceUnavailable where there is no usable GPU.
/// It queues its kernels on `stream`, a cudaStream_t, or on one of its own.
std::unique_ptr<Backend> make_cuda_backend(std::optional<void*> stream = std::nullopt);
/// The same, but the GPU is usable only with NVRTC, which a model's neurons need and single operations do not.
std::unique_ptr<Backend> make_cuda_backend_for_model();

/// Makes a card the current one: number `turn`, counting round those that are visible. Does nothing without any.
void take_card(Index turn);

bool built_with_cuda();

}  // namespace gsyn
