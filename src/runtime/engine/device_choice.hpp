#pragma once

#include <memory>
#include <optional>
#include <string>

#include "compute/ops/backend.hpp"
#include "model/model.hpp"
#include "runtime/ranks/group.hpp"

namespace gsyn {

struct ChosenDevice {
  std::unique_ptr<Backend> backend;
  std::string reason;  ///< why the CPU was taken unasked; empty otherwise

  /// "cuda (NVIDIA H100)", or "cpu (8 threads; no NVIDIA driver is installed)"
  std::string text() const;
};

/// Opens the wanted device. Without one it opens the GPU, unless there is none or the model needs the CPU. The ranks
/// of a machine take its GPUs in turn.
ChosenDevice choose_device(std::optional<Device> wanted, const std::string& route, const Model& model,
                           const Group& ranks);

}  // namespace gsyn
