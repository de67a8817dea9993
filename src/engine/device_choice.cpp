#include "engine/device_choice.hpp"

#include <fmt/core.h>

#include "cpu/cpu_backend.hpp"
#include "cudakernels/cuda_backend.hpp"
#include "ops/routes.hpp"
#include "ranks/world.hpp"

namespace gsyn {
namespace {

std::optional<std::string> named_cpu_route(const std::string& route, const Model& model) {
  if (device_of(route) == Device::cpu) return route;
  for (const Connection& connection : model.connections) {
    if (device_of(connection.route) == Device::cpu) return connection.route;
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
  if (const auto cpu_route = named_cpu_route(route, model); !wanted && cpu_route) {
    return {make_cpu_backend(), fmt::format("the route {} runs there", *cpu_route)};
  }
  try {
    if (ranks.node_size() > 1) take_card(ranks.node_rank());
    return {make_cuda_backend(), ""};
  } catch (const DeviceUnavailable& error) {
    if (wanted) throw InputError(fmt::format("--device cuda: there is no usable GPU: {}", error.what()));
    return {make_cpu_backend(), error.what()};
  }
}

std::string build_features() {
  return fmt::format("{} CUDA, {} oneDNN, {} MPI", built_with_cuda() ? "with" : "without",
                     built_with_onednn() ? "with" : "without", built_with_mpi() ? "with" : "without");
}

}  // namespace gsyn
