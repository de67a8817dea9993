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
  registry.connections.add({"identity",
                            "G += scale · A, between layers of the same shape.",
                            {Key::number("scale", "The weight of each connection.").fallback("1")},
                            build_identity});
}

}  // namespace gsyn
