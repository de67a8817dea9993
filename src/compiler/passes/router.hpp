#pragma once

#include <optional>
#include <string>

#include "compiler/graph/nodes.hpp"
#include "compiler/passes/options.hpp"
#include "compute/ops/kernel_table.hpp"

namespace gsyn {

/// Chooses routes on one device.
class Router {
 public:
  /// Throws InputError where the device lacks the named route.
  Router(const KernelTable& kernels, Device device, const PlanOptions& options);

  const PlanOptions& options() const { return options_; }
  Device device() const { return device_; }
  const std::string& own_route() const { return kernels_.own_route(); }

  /// The route that `auto` prefers.
  Routed best(const AnyOp& op, const Signature& signature) const;
  /// Throws InputError where the connection's own route cannot be met.
  Routed deliver(const Connection& connection, const AnyOp& op, const Signature& signature) const;
  /// The same, with the best route where that one cannot.
  Routed prefer(const Connection& connection, const AnyOp& op, const Signature& signature) const;
  std::optional<Routed> try_route(const AnyOp& op, const Signature& signature, const std::string& route) const;
  /// The first route that takes the op, if any.
  std::optional<std::string> route_of(const AnyOp& op, const Signature& signature) const;

  bool has_packed_route(const AnyOp& op) const;
  /// The route that the delivery would take, if that is one of those that read packed activity. The others are asked
  /// about `as_floats`.
  std::optional<std::string> packed_route(const Deliver& deliver, const Signature& signature,
                                          const Signature& as_floats) const;
  /// The route that the user has named for it, if its op has that.
  std::optional<std::string> named_route(const Deliver& deliver) const;
  /// Whether the delivery may become part of an op that takes this route.
  bool may_absorb(const Deliver& deliver, const std::string& route) const {
    return named_route(deliver).value_or(route) == route;
  }
  /// Whether an op that does these deliveries' work has a kernel that gains, on a route that they all allow.
  bool may_replace(std::span<const Deliver* const> delivers, const AnyOp& op, const Signature& signature) const;

 private:
  std::optional<std::string> absence(const std::string& route) const;

  const KernelTable& kernels_;
  Device device_;
  PlanOptions options_;
};

}  // namespace gsyn
