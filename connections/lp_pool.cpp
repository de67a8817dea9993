#include <fmt/core.h>

#include "compute/ops/feature_windows.hpp"
#include "compute/ops/movement.hpp"
#include "connections/connections.hpp"
#include "connections/shape_rules.hpp"

namespace gsyn {
namespace {

Lowered build_lp_pool(Params& params, const BuildContext& context) {
  const LpPool pool{params.number("power"), params.integer("width"), params.integer("stride")};
  const Index features = context.pre.shape.features;
  if (pool.power < 1) params.fail("power", fmt::format("found {}, expected 1 or more", pool.power));
  if (pool.width > features)
    params.fail("width", fmt::format("found {}, expected at most the {} pre features", pool.width, features));
  require_feature_windows(
      params, context, pool.window().outputs_within(features),
      fmt::format(", which has a feature for each window of width {} and stride {}", pool.width, pool.stride));
  return {.op = pool, .adjoint = Adjoint{.op = LpPoolBackward{pool}, .trace = Trace{Copy{}, true}}};
}

}  // namespace

void add_lp_pool_connection(Registry& registry) {
  registry.connections.add(
      {"lp_pool",
       "Lp pooling across features: (Σ abs(A)^power)^(1 / power). The post layer has (features − width) / stride + 1 "
       "features, rounded down.",
       {Key::number("power", "The exponent in (Σ abs(A)^power)^(1 / power), which must be 1 or more.").fallback("2"),
        Key::integer("width", "The number of neighbouring pre features that are pooled into one post feature.", 1,
                     most_windowed_features)
            .fallback("2"),
        Key::integer("stride",
                     "The number of pre features by which the window moves from one post feature to the next.", 1,
                     most_windowed_features)
            .fallback("1")},
       build_lp_pool});
}

}  // namespace gsyn
