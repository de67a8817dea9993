#pragma once

#include <optional>
#include <string>

#include "compute/ops/kernel_table.hpp"
#include "compute/ops/window.hpp"

namespace gsyn {

/// An op that brings its own kernels, as a plugin's types do. Its operands are those of the op whose place it takes.
struct PluginOp {
  static constexpr std::string_view name = "plugin";

  /// Where it is to run.
  struct Target {
    const KernelTable& kernels;
    Device device;
    void* stream;
  };

  std::string type;
  bool runs_on_gpu = false;
  std::function<Kernel(const Target&, const Signature&)> plan;
  /// For a delivery, over its input with the reach. With one, it can be cut into tiles.
  std::optional<Window> window{};

  void describe(OpTraits& traits) const;
  std::string lacks_gpu_kernels() const;
};

/// Its route has the op's name.
void add_plugin_kernels(KernelTable& table, Device device, void* stream);

}  // namespace gsyn
