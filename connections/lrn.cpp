#include "compute/ops/feature_windows.hpp"
#include "compute/ops/movement.hpp"
#include "connections/connections.hpp"
#include "connections/shape_rules.hpp"

namespace gsyn {
namespace {

Lowered build_lrn(Params& params, const BuildContext& context) {
  require_feature_windows(params, context, context.pre.shape.features, "");
  const Lrn lrn{params.integer("size"), params.number("alpha"), params.number("beta"), params.number("k")};
  return {.op = lrn, .adjoint = Adjoint{.op = LrnBackward{lrn}, .trace = Trace{Copy{}, true}}};
}

}  // namespace

void add_lrn_connection(Registry& registry) {
  registry.connections.add(
      {"lrn",
       "Local response normalisation across features: A · (k + alpha / size · Σ A²)^−beta.",
       {Key::integer("size", "Features in the window. An even window has the extra one above.", 1,
                     most_windowed_features)
            .fallback("5"),
        Key::number("alpha", "The weight of the window's mean square.").non_negative().fallback("0.0001"),
        Key::number("beta", "The exponent.").non_negative().fallback("0.75"),
        Key::number("k", "What is added to the weighted mean square.").positive().fallback("1")},
       build_lrn});
}

}  // namespace gsyn
