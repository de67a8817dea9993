#pragma once

#include <array>
#include <optional>
#include <string_view>

#include "compute/ops/backend.hpp"

namespace gsyn {

/// What users are told of a built-in route. Whether this build has it is up to the device's KernelTable.
struct RouteInfo {
  std::string_view name;
  std::optional<Device> device;  ///< empty for a route that both have
  std::string_view doc;
};

inline constexpr std::string_view automatic_route = "auto";
inline constexpr const char* events_route = "events";

inline constexpr std::array known_routes{
    RouteInfo{"cudnn_nchw", Device::cuda, "cuDNN on copies that are cropped and permuted to NCHW and back"},
    RouteInfo{"cudnn", Device::cuda, "cuDNN on NHWC, in place where it accepts the view"},
    RouteInfo{"cublas", Device::cuda, "cuBLAS, for dense connections"},
    RouteInfo{"native", Device::cuda, "gsyn's own GPU kernels, on the tensor cores where there are weights"},
    RouteInfo{"events", std::nullopt, "work for the active neurons alone"},
    RouteInfo{"onednn", Device::cpu, "oneDNN with OpenMP"},
    RouteInfo{"reference", Device::cpu, "plain loops that sum in double; the oracle for the other routes"},
};

inline std::optional<Device> device_of(std::string_view route) {
  for (const RouteInfo& known : known_routes) {
    if (known.name == route) return known.device;
  }
  return std::nullopt;
}

/// "auto" and every known route.
inline std::vector<std::string> route_choices() {
  std::vector<std::string> names{std::string(automatic_route)};
  for (const RouteInfo& route : known_routes) names.emplace_back(route.name);
  return names;
}

}  // namespace gsyn
