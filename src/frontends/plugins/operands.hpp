#pragma once

// From the engine's views to a plugin's.

#include <span>

#include "compute/ops/plugin_op.hpp"
#include "gsyn/plugin_kernels.hpp"

namespace gsyn {

inline plugin::Position position_of(const Dims& dims) { return {dims.n, dims.z, dims.y, dims.x, dims.f}; }

template <class Float>
plugin::Array<Float> array_of(const View<Float>& view) {
  return {view.data(), position_of(view.extent()), position_of(view.stride())};
}

/// Fills `arrays` with the views from `first` on.
template <class Float, class Void>
void take_arrays(const std::vector<View<Void>>& views, std::size_t first, plugin::Array<Float>* arrays) {
  for (const View<Void>& view : std::span(views).subspan(first)) *arrays++ = array_of(view.template as<float>());
}

/// The clock may lie on the device, so it is not read.
inline const Index* step_of(const Binding& io) {
  static_assert(offsetof(Clock, step) == 0);
  return reinterpret_cast<const Index*>(io.clock);
}

template <class Operands>
std::function<void(const Operands&)> launcher_of(const plugin::Kernel<Operands>& kernel,
                                                 const PluginOp::Target& target) {
  if (target.device == Device::cpu) return kernel.cpu;
  return [cuda = kernel.cuda, stream = target.stream](const Operands& operands) { cuda(operands, stream); };
}

}  // namespace gsyn
