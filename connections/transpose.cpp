#include <fmt/core.h>

#include "connections/connections.hpp"
#include "connections/shape_rules.hpp"
#include "connections/window_keys.hpp"
#include "core/text.hpp"
#include "ops/patches.hpp"
#include "ops/pool.hpp"

namespace gsyn {
namespace {

// It is then a connection like any other, which borrows weights.
Wiring with_own_edges(const Params& params, const Ends& ends, const Connection& owner, const AnyOp& op) {
  if (op.is<Patches>() && op.as<Patches>().mode == Patches::Mode::weighted) {
    Patches backward = op.as<Patches>();
    backward.backward = true;
    return {backward, backward.geometry.shared ? backward.geometry.transposed().margin() : Halo{}};
  }
  if (!op.is<Conv>() && !op.is<ConvTranspose>())
    params.fail("edges", "own is for the transpose of a conv, a conv_transpose or a patch with weights");
  const WeightShape& shape = owner.wiring.weights->shape;
  const Conv conv{*shape.window, shape.groups};
  return op.is<Conv>() ? wire_transposed(conv, params, ends) : wire_over_halo<Conv, ConvTranspose>(conv, ends);
}

Wiring build_transpose(Params& params, const Ends& ends) {
  const Connection& original = ends.model.connections[ends.original];
  const std::optional<Adjoint>& adjoint = original.wiring.adjoint;
  if (!adjoint || original.type == "transpose") {
    const char* advice = original.wiring.op.is<Pool>() ? " at this size" : "";
    if (original.type == "transpose") advice = "; to run a connection forwards again, use a clone";
    params.fail("of", fmt::format("{} is of type {}, which cannot be transposed{}", quote(params.text("of")),
                                  original.type, advice));
  }
  require_shape_of_original(params, ends, "pre", "post");
  require_shape_of_original(params, ends, "post", "pre");
  const std::string edges = params.has("edges") ? params.text("edges") : "fold";
  if (edges == "own") {
    const std::size_t owner = ends.model.owner_of(ends.original);
    Wiring wiring = with_own_edges(params, ends, ends.model.connections[owner], original.wiring.op);
    wiring.weights_of = owner;
    return wiring;
  }
  return {.op = adjoint->op,
          .scale = original.wiring.scale,
          .memory = adjoint->memory,
          .weights_of = ends.model.owner_of(ends.original),
          .adjoint_of = ends.original,
          .folds_halo = edges == "fold"};
}

}  // namespace

void add_transpose_connection(Registry& registry) {
  registry.connections.add(
      {"transpose",
       "The adjoint of another connection, on its live weights and without its bias, delays or release. It folds a "
       "mirror or wrap "
       "halo back onto the cells that it came from. Max pooling is unpooled to the winners of its latest delivery, and "
       "lrn, lp_pool and batch_norm take their backward pass at its input.",
       {Key::text("of", "The connection to run backwards.", "a connection's name"),
        Key::choice("edges",
                    "drop leaves out what lands on the halo. own does so too, and lets the border of its own pre layer "
                    "add, as in a conv, unless it is a patch that is not shared.",
                    {"fold", "drop", "own"})
            .optional("fold")},
       build_transpose,
       true});
}

}  // namespace gsyn
