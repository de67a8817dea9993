#include "connections/connections.hpp"
#include "connections/shape_rules.hpp"
#include "ops/movement.hpp"

namespace gsyn {
namespace {

Wiring build_identity(Params& params, const Ends& ends) {
  if (ends.pre.shape != ends.post.shape) refuse_shapes(params, ends, "the same shape");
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
