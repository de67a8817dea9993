#pragma once

#include <optional>
#include <string>

#include "compute/ops/backend.hpp"
#include "compute/ops/fused_update.hpp"
#include "model/model.hpp"
#include "runtime/engine/options.hpp"
#include "runtime/ranks/group.hpp"

namespace gsyn {

/// Chooses routes on one device, and tells the planner what they can do.
class Router {
 public:
  /// Throws InputError where the device lacks the named route.
  Router(const Backend& backend, const PlanOptions& options, Group& ranks);

  const PlanOptions& options() const { return options_; }
  /// Tiles differ, and all ranks must still take their steps alike. So whatever the planner decides from a tile's
  /// geometry goes through this, and on every rank.
  bool everywhere(bool holds) const { return ranks_.all(holds); }

  /// The route that `auto` prefers.
  Routed best(const AnyOp& op, const Signature& signature) const;
  /// Throws InputError where the connection's own route cannot be met.
  Routed deliver(const Connection& connection, const AnyOp& op, const Signature& signature) const;

  /// Whether the connection would run in gsyn's own kernels, which can read bits and be part of a FusedUpdate. `op` is
  /// its own op, or a FusedUpdate that contains it.
  bool takes_packed(const Connection& connection, const AnyOp& op, const Signature& signature) const;
  /// Whether the device can run a FusedUpdate that has no delivery.
  bool advances(const FusedUpdate& op, const Signature& signature) const;
  /// The route by which the device would run the op, if any.
  std::optional<std::string> route_of(const AnyOp& op, const Signature& signature) const;
  /// Whether the connection may become part of an op that takes this route.
  bool may_absorb(const Connection& connection, const std::string& route) const;
  const std::string& own_route() const { return backend_.kernels().own_route(); }

 private:
  /// The named route, if the connection's op has it.
  std::optional<std::string> named_route(const Connection& connection) const;
  std::optional<Routed> try_route(const AnyOp& op, const Signature& signature, const std::string& route) const;
  std::optional<std::string> absence(const std::string& route) const;

  const Backend& backend_;
  PlanOptions options_;
  Group& ranks_;
};

}  // namespace gsyn
