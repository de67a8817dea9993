#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "compute/ops/staging.hpp"

namespace gsyn {

struct Routed {
  Kernel kernel;
  std::string route;
};

/// The routes that one device has for each op.
class KernelTable {
 public:
  /// Gives nothing where the route cannot take this geometry, which is an ordinary result.
  using AnyPlanner = std::function<std::optional<Kernel>(const AnyOp&, const Signature&)>;

  struct Route {
    std::string name;
    AnyPlanner planner;
    bool takes_packed =
        false;  ///< only such a route heeds a signature's storage, so no other may be given packed activity

    /// Also gives nothing where the kernel would pass the workspace limit.
    std::optional<Kernel> plan(const AnyOp& op, const Signature& signature) const;
  };

  /// `planner` takes (const Op&, const Signature&). An op's routes are added in the order that `auto` prefers.
  /// A name may come again, for a more general kernel that stands behind the first.
  template <class Op, class Plan>
  void add(std::string route, Plan planner, bool takes_packed = false) {
    const auto erased = [planner = std::move(planner)](const AnyOp& op,
                                                       const Signature& signature) -> std::optional<Kernel> {
      return planner(op.as<Op>(), signature);
    };
    routes_[typeid(Op)].push_back({std::move(route), erased, takes_packed});
  }

  /// For a kernel with nothing to plan. `launch` takes (const Op&, const Binding&, Blend).
  template <class Op, class Launch>
  void add_direct(std::string route, Launch launch, bool takes_blocks = false) {
    add<Op>(std::move(route), [launch, takes_blocks](const Op& op, const Signature& signature) {
      return Kernel{.launch = [launch, op, blend = signature.blend](const Binding& io) { launch(op, io, blend); },
                    .takes_blocks = takes_blocks};
    });
  }

  /// Like add_direct, for a kernel that takes whole blocks.
  template <class Op, class Launch>
  void add_blocked(std::string route, Launch launch) {
    add_direct<Op>(std::move(route), launch, true);
  }

  /// For a route that takes convolutions, matrix products and their transposes as an ImplicitGemm, in float32.
  void add_gemms(const std::string& route, const Mover& mover, const AnyPlanner& planner);

  const std::vector<Route>& routes(const AnyOp& op) const;
  std::optional<Kernel> plan(const AnyOp& op, const Signature& signature, std::string_view route) const;
  /// The route that `auto` prefers.
  Routed best(const AnyOp& op, const Signature& signature) const;
  bool has_route(std::string_view route) const;
  /// The route of the device's own general kernels.
  const std::string& own_route() const { return routes(Tick{}).front().name; }

 private:
  std::map<std::type_index, std::vector<Route>> routes_;
};

}  // namespace gsyn
