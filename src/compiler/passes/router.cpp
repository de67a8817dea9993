#include "compiler/passes/router.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "compute/ops/routes.hpp"
#include "core/text.hpp"

namespace gsyn {

Router::Router(const KernelTable& kernels, Device device, const PlanOptions& options)
    : kernels_(kernels), device_(device), options_(options) {
  if (const auto reason = absence(options.route); reason && options.route != automatic_route) {
    throw InputError(fmt::format("--route {}: nothing can take it: {}", options.route, *reason));
  }
}

Routed Router::best(const AnyOp& op, const Signature& signature) const { return kernels_.best(op, signature); }

Routed Router::prefer(const Connection& connection, const AnyOp& op, const Signature& signature) const {
  std::optional<Routed> routed =
      try_route(op, signature, connection.route != automatic_route ? connection.route : options_.route);
  return routed ? std::move(*routed) : best(op, signature);
}

Routed Router::deliver(const Connection& connection, const AnyOp& op, const Signature& signature) const {
  if (connection.route == automatic_route) return prefer(connection, op, signature);
  if (auto routed = try_route(op, signature, connection.route)) return std::move(*routed);
  std::vector<std::string> possible;
  for (const std::string& other : route_choices()) {
    if (other == automatic_route || try_route(op, signature, other)) possible.push_back(other);
  }
  const std::string reason =
      absence(connection.route).value_or(fmt::format("{} cannot compute this {}", connection.route, connection.type));
  throw InputError(connection.route_location, fmt::format("connection {}: route: {}; expected {}",
                                                          quote(connection.name), reason, format_choices(possible)));
}

bool Router::has_packed_route(const AnyOp& op) const {
  return std::ranges::any_of(kernels_.routes(op), &KernelTable::Route::takes_packed);
}

std::optional<std::string> Router::packed_route(const Deliver& deliver, const Signature& signature,
                                                const Signature& as_floats) const {
  const std::optional<std::string> named = named_route(deliver);
  const AnyOp& op = deliver.task.op;
  bool prefers_floats = false;
  for (const KernelTable::Route& route : kernels_.routes(op)) {
    if (named && route.name != *named) continue;
    if (!route.takes_packed) {
      prefers_floats = prefers_floats || route.plan(op, as_floats);
      continue;
    }
    const std::optional<Kernel> kernel = route.plan(op, signature);
    if (!kernel) return std::nullopt;
    // A better kernel for floats gains less than unpacking costs.
    const bool suits =
        prefers_floats ? is_packed(signature.storage) && !kernel->last_resort : named || !kernel->last_resort;
    return suits ? std::optional(route.name) : std::nullopt;
  }
  return std::nullopt;
}

std::optional<std::string> Router::route_of(const AnyOp& op, const Signature& signature) const {
  for (const KernelTable::Route& route : kernels_.routes(op)) {
    if (route.plan(op, signature)) return route.name;
  }
  return std::nullopt;
}

bool Router::may_replace(std::span<const Deliver* const> delivers, const AnyOp& op, const Signature& signature) const {
  if (!route_of(op, signature)) return false;
  const Routed routed = best(op, signature);
  return !routed.kernel.last_resort &&
         std::ranges::all_of(delivers, [&](const Deliver* deliver) { return may_absorb(*deliver, routed.route); });
}

std::optional<std::string> Router::named_route(const Deliver& deliver) const {
  if (deliver.route != automatic_route) return deliver.route;
  const bool has_it = std::ranges::any_of(kernels_.routes(deliver.task.op),
                                          [this](const auto& route) { return route.name == options_.route; });
  return has_it ? std::optional(options_.route) : std::nullopt;
}

std::optional<Routed> Router::try_route(const AnyOp& op, const Signature& signature, const std::string& route) const {
  std::optional<Kernel> kernel = kernels_.plan(op, signature, route);
  return kernel ? std::optional(Routed{std::move(*kernel), route}) : std::nullopt;
}

// Why the whole device lacks the route, or nothing if it has it.
std::optional<std::string> Router::absence(const std::string& route) const {
  if (kernels_.has_route(route)) return std::nullopt;
  const std::optional<Device> home = device_of(route);
  if (home == device_ || !home) return fmt::format("this gsyn was built without {}", route);
  return fmt::format("{} runs on {}, and the device is {}", route, device_name(*home), device_name(device_));
}

}  // namespace gsyn
