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
       {Key::integer("size",
                     "The number of neighbouring features in Σ A². A window of even size has one more feature after "
                     "the neuron's own than before.",
                     1, most_windowed_features)
            .fallback("5"),
        Key::number("alpha", "The factor on the window's mean square in the divisor (k + alpha / size · Σ A²)^beta.")
            .non_negative()
            .fallback("0.0001"),
        Key::number("beta", "The exponent of the divisor (k + alpha / size · Σ A²)^beta.")
            .non_negative()
            .fallback("0.75"),
        Key::number("k", "The constant in the divisor (k + alpha / size · Σ A²)^beta.").positive().fallback("1")},
       build_lrn});
}

}  // namespace gsyn
