#include "ops/kernel_table.hpp"

#include "ops/linear.hpp"

namespace gsyn {

void KernelTable::add_gathers(const std::string& route, const AnyPlanner& planner) {
  for (const AnyOp& op : {AnyOp(Conv{}), AnyOp(ConvTranspose{}), AnyOp(Dense{}), AnyOp(DenseTranspose{})})
    routes_[op.type()].push_back({route, planner, true});
}

const std::vector<KernelTable::Route>& KernelTable::routes(const AnyOp& op) const {
  static const std::vector<Route> none;
  const auto found = routes_.find(op.type());
  return found == routes_.end() ? none : found->second;
}

std::optional<Kernel> KernelTable::plan(const AnyOp& op, const Signature& signature, std::string_view route) const {
  for (const Route& candidate : routes(op)) {
    if (candidate.name == route) return candidate.plan(op, signature);
  }
  return std::nullopt;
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
