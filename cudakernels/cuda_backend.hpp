#pragma once

#include <memory>
#include <optional>

#include "compute/ops/backend.hpp"

namespace gsyn {

/// A backend on the current CUDA device. Throws DeviceUnavailable where there is no usable GPU.
/// It queues its kernels on `stream`, a cudaStream_t, or on one of its own.
std::unique_ptr<Backend> make_cuda_backend(std::optional<void*> stream = std::nullopt);

/// Makes a card the current one: number `turn`, counting round those that are visible. Does nothing without any.
void take_card(Index turn);

bool built_with_cuda();

}  // namespace gsyn
