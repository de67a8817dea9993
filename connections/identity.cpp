#include "compute/ops/movement.hpp"
#include "connections/connections.hpp"
#include "connections/shape_rules.hpp"

namespace gsyn {
namespace {

Lowered build_identity(Params& params, const BuildContext& context) {
  if (context.pre.shape != context.post.shape) refuse_shapes(params, context, "the same shape");
  return {.op = Copy{}, .scale = params.single("scale"), .adjoint = Adjoint{Copy{}}};
}

}  // namespace

void add_identity_connection(Registry& registry) {
  registry.connections.add(
      {"identity",
       "Connects two layers of the same shape one to one, and delivers scale · A.",
       {Key::number("scale", "The weight from each pre neuron to the post neuron at the same position.").fallback("1")},
       build_identity});
}

}  // namespace gsyn
