#include "runtime/engine/router.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "compute/ops/movement.hpp"
#include "compute/ops/routes.hpp"
#include "core/text.hpp"

namespace gsyn {

Router::Router(const Backend& backend, const PlanOptions& options, Group& ranks)
    : backend_(backend), options_(options), ranks_(ranks) {
  if (const auto reason = absence(options.route); reason && options.route != automatic_route) {
    throw InputError(fmt::format("--route {}: nothing can take it: {}", options.route, *reason));
  }
}

Routed Router::best(const AnyOp& op, const Signature& signature) const {
  return backend_.kernels().best(op, signature);
}

Routed Router::deliver(const Connection& connection, const AnyOp& op, const Signature& signature) const {
  const bool has_own = connection.route != automatic_route;
  if (auto routed = try_route(op, signature, has_own ? connection.route : options_.route)) return std::move(*routed);
  if (!has_own) return best(op, signature);
  std::vector<std::string> possible;
  for (const std::string& other : route_choices()) {
    if (other == automatic_route || try_route(op, signature, other)) possible.push_back(other);
  }
  const std::string reason =
      absence(connection.route).value_or(fmt::format("{} cannot compute this {}", connection.route, connection.type));
  throw InputError(connection.route_location, fmt::format("connection {}: route: {}; expected {}",
                                                          quote(connection.name), reason, format_choices(possible)));
}

bool Router::takes_packed(const Connection& connection, const AnyOp& op, const Signature& signature) const {
  const std::optional<std::string> named = named_route(connection);
  const std::vector<KernelTable::Route>& routes = backend_.kernels().routes(connection.lowered.op);
  if (std::ranges::none_of(routes, &KernelTable::Route::takes_packed)) return false;
  for (const KernelTable::Route& route : routes) {
    if (named && route.name != *named) continue;
    if (!route.takes_packed) {
      Signature plain = signature;
      plain.storage = Storage::real;
      if (route.plan(connection.lowered.op, plain)) return false;
      continue;
    }
    const std::optional<Routed> routed = try_route(op, signature, route.name);
    return routed && (named || !routed->kernel.last_resort);
  }
  return false;
}

bool Router::advances(const FusedUpdate& op, const Signature& signature) const {
  return try_route(op, signature, own_route()).has_value();
}

std::optional<std::string> Router::route_of(const AnyOp& op, const Signature& signature) const {
  for (const KernelTable::Route& route : backend_.kernels().routes(op)) {
    if (route.plan(op, signature)) return route.name;
  }
  return std::nullopt;
}

bool Router::may_absorb(const Connection& connection, const std::string& route) const {
  return named_route(connection).value_or(route) == route;
}

std::optional<std::string> Router::named_route(const Connection& connection) const {
  if (connection.route != automatic_route) return connection.route;
  const bool has_it = std::ranges::any_of(backend_.kernels().routes(connection.lowered.op),
                                          [this](const auto& route) { return route.name == options_.route; });
  return has_it ? std::optional(options_.route) : std::nullopt;
}

std::optional<Routed> Router::try_route(const AnyOp& op, const Signature& signature, const std::string& route) const {
  std::optional<Kernel> kernel = backend_.kernels().plan(op, signature, route);
  return kernel ? std::optional(Routed{std::move(*kernel), route}) : std::nullopt;
}

// Why the whole device lacks the route, or nothing if it has it.
std::optional<std::string> Router::absence(const std::string& route) const {
  if (backend_.kernels().has_route(route)) return std::nullopt;
  const std::optional<Device> home = device_of(route);
  if (home == backend_.device() || !home) return fmt::format("this gsyn was built without {}", route);
  return fmt::format("{} runs on {}, and the device is {}", route, device_name(*home), device_name(backend_.device()));
}

}  // namespace gsyn
