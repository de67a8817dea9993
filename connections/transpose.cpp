#include <fmt/core.h>

#include "connections/connections.hpp"
#include "connections/shape_rules.hpp"
#include "core/text.hpp"
#include "ops/pool.hpp"

namespace gsyn {
namespace {

Wiring build_transpose(Params& params, const Ends& ends) {
  const Connection& original = ends.model.connections[ends.original];
  const std::optional<Adjoint>& adjoint = original.wiring.adjoint;
  if (!adjoint) {
    const char* advice = original.wiring.op.is<Pool>() ? " at this size" : "";
    if (original.wiring.adjoint_of) advice = "; to run a connection forwards again, use a clone";
    params.fail("of", fmt::format("{} is of type {}, which cannot be transposed{}", quote(params.text("of")),
                                  original.type, advice));
  }
  require_shape_of_original(params, ends, "pre", "post");
  require_shape_of_original(params, ends, "post", "pre");
  return {.op = adjoint->op,
          .scale = original.wiring.scale,
          .memory = adjoint->memory,
          .weights_of = ends.model.owner_of(ends.original),
          .adjoint_of = ends.original};
}

}  // namespace

void add_transpose_connection(Registry& registry) {
  registry.connections.add(
      {"transpose",
       "The adjoint of another connection, on its live weights and without its bias, delays or release. It folds a "
       "mirror or wrap "
       "halo back onto the cells that it came from. Max pooling is unpooled to the winners of its latest delivery, and "
       "lrn, lp_pool and batch_norm take their backward pass at its input.",
       {Key::text("of", "The connection to run backwards.", "a connection's name")},
       build_transpose,
       true});
}

}  // namespace gsyn
