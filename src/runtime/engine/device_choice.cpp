#include "runtime/engine/device_choice.hpp"

#include <fmt/core.h>

#include "compute/cpu/cpu_backend.hpp"
#include "compute/ops/plugin_op.hpp"
#include "compute/ops/routes.hpp"
#include "cudakernels/cuda_backend.hpp"

namespace gsyn {
namespace {

std::optional<std::string> reason_for_cpu(const std::string& route, const Model& model) {
  std::vector<std::string> routes{route};
  std::vector<const AnyOp*> ops;
  ops.reserve(model.layers.size() + model.connections.size());
  for (const Layer& layer : model.layers) ops.push_back(&layer.dynamics.update);
  for (const Connection& c : model.connections) {
    routes.push_back(c.route);
    ops.push_back(&c.lowered.op);
    if (!c.learning) continue;
    for (const auto* works : {&c.learning->watch, &c.learning->update}) {
      for (const Learning::Work& work : *works) ops.push_back(&work.op);
    }
  }
  for (const std::string& named : routes) {
    if (device_of(named) == Device::cpu) return fmt::format("the route {} runs there", named);
  }
  for (const AnyOp* op : ops) {
    if (op->is<PluginOp>() && !op->as<PluginOp>().runs_on_gpu) return op->as<PluginOp>().lacks_gpu_kernels();
  }
  return std::nullopt;
}

}  // namespace

std::string ChosenDevice::text() const {
  return fmt::format("{} ({}{}{})", device_name(backend->device()), backend->description(), reason.empty() ? "" : "; ",
                     reason);
}

ChosenDevice choose_device(std::optional<Device> wanted, const std::string& route, const Model& model,
                           const Group& ranks) {
  if (wanted == Device::cpu) return {make_cpu_backend(), ""};
  if (const auto reason = reason_for_cpu(route, model); !wanted && reason) return {make_cpu_backend(), *reason};
  try {
    if (ranks.node_size() > 1) take_card(ranks.node_rank());
    return {make_cuda_backend_for_model(), ""};
  } catch (const DeviceUnavailable& error) {
    if (wanted) throw InputError(fmt::format("--device cuda: there is no usable GPU: {}", error.what()));
    return {make_cpu_backend(), error.what()};
  }
}

}  // namespace gsyn
