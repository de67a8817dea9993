#include "compute/ops/kernel_table.hpp"

#include "compute/ops/linear.hpp"

namespace gsyn {

std::optional<Kernel> KernelTable::Route::plan(const AnyOp& op, const Signature& signature) const {
  if (is_packed(signature.storage) && !takes_packed) return std::nullopt;
  std::optional<Kernel> kernel = planner(op, signature);
  return kernel && kernel->fits(signature) ? kernel : std::nullopt;
}

void KernelTable::add_gemms(const std::string& route, const Mover& mover, const AnyPlanner& planner) {
  const auto checked = [planner, mover](const AnyOp& op, const Signature& signature) -> std::optional<Kernel> {
    if (signature.type() != ElementType::float32) return std::nullopt;
    return with_nhwc_weights(signature, mover, std::bind_front(planner, op));
  };
  for (const AnyOp& op : {AnyOp(Conv{}), AnyOp(ConvTranspose{}), AnyOp(Dense{}), AnyOp(DenseTranspose{})})
    routes_[op.type()].push_back({route, checked, true});
}

const std::vector<KernelTable::Route>& KernelTable::routes(const AnyOp& op) const {
  static const std::vector<Route> none;
  const auto found = routes_.find(op.type());
  return found == routes_.end() ? none : found->second;
}

std::optional<Kernel> KernelTable::plan(const AnyOp& op, const Signature& signature, std::string_view route) const {
  for (const Route& candidate : routes(op)) {
    if (candidate.name != route) continue;
    if (std::optional<Kernel> kernel = candidate.plan(op, signature)) return kernel;
  }
  return std::nullopt;
}

Routed KernelTable::best(const AnyOp& op, const Signature& signature) const {
  std::optional<Routed> best;
  for (const Route& route : routes(op)) {
    if (std::optional<Kernel> kernel = route.plan(op, signature)) best = {std::move(*kernel), route.name};
    if (best && !best->kernel.last_resort) break;
  }
  if (!best) throw std::logic_error("no kernel takes this " + std::string(op.name()));
  return std::move(*best);
}

bool KernelTable::has_route(std::string_view route) const {
  for (const auto& [type, candidates] : routes_) {
    for (const Route& candidate : candidates) {
      if (candidate.name == route) return true;
    }
  }
  return false;
}

}  // namespace gsyn
