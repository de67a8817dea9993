#include <fmt/core.h>

#include "connections/connections.hpp"
#include "connections/window_keys.hpp"
#include "ops/movement.hpp"

namespace gsyn {
namespace {

Wiring build(Params& params, const Ends& ends) {
  if (ends.pre.shape != ends.post.shape) {
    params.fail("post", fmt::format("found {} to {}, expected the same shape", name_and_shape(ends.pre),
                                    name_and_shape(ends.post)));
  }
  return {.op = Copy{}, .scale = params.single("scale"), .adjoint = Adjoint{Copy{}}};
}

}  // namespace

void add_identity_connection(Registry& registry) {
  registry.connections.add({"identity",
                            "G += scale · A, between layers of the same shape.",
                            {Key::number("scale", "The weight of each connection.").fallback("1")},
                            build});
}

}  // namespace gsyn
