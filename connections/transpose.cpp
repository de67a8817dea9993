#include <fmt/core.h>

#include "compute/ops/traits.hpp"
#include "connections/connections.hpp"
#include "connections/shape_rules.hpp"
#include "connections/window_keys.hpp"
#include "core/text.hpp"

namespace gsyn {
namespace {

// It is then a connection like any other, which borrows weights.
Lowered with_own_edges(const Params& params, const BuildContext& context, const Connection& owner, const AnyOp& op) {
  const OpTraits traits = traits_of(op);
  if (traits.own_transpose) return {traits.own_transpose->first, traits.own_transpose->second};
  if (!traits.convolution)
    params.fail("edges", "own is for the transpose of a conv, a conv_transpose or a patch with weights");
  const WeightShape& shape = owner.lowered.weights->shape;
  const Conv conv{*shape.window, shape.groups};
  return traits.transposed ? lower_over_halo<Conv, ConvTranspose>(conv, context)
                           : lower_transposed(conv, params, context);
}

Lowered build_transpose(Params& params, const BuildContext& context) {
  const Connection& original = context.model.connections[context.original];
  const std::optional<Adjoint>& adjoint = original.lowered.adjoint;
  if (!adjoint || original.type == "transpose") {
    const char* advice = traits_of(original.lowered.op).pooling ? " at this size" : "";
    if (original.type == "transpose") advice = "; to run a connection forwards again, use a clone";
    params.fail("of", fmt::format("{} is of type {}, which cannot be transposed{}", quote(params.text("of")),
                                  original.type, advice));
  }
  require_shape_of_original(params, context, "pre", "post");
  require_shape_of_original(params, context, "post", "pre");
  const std::string edges = params.has("edges") ? params.text("edges") : "fold";
  if (edges == "own") {
    const std::size_t owner = context.model.owner_of(context.original);
    Lowered lowered = with_own_edges(params, context, context.model.connections[owner], original.lowered.op);
    lowered.weights_of = owner;
    return lowered;
  }
  return {.op = adjoint->op,
          .scale = original.lowered.scale,
          .weights_of = context.model.owner_of(context.original),
          .adjoint_of = context.original,
          .folds_halo = edges == "fold"};
}

}  // namespace

void add_transpose_connection(Registry& registry) {
  registry.connections.add(
      {"transpose",
       "Runs another connection backwards, with the same weights. A transpose shares the weights while they learn, but "
       "not the `bias`, `delay` or `release`. Values that land on a `mirror` or `wrap` border are added to the cells "
       "that the border copies. The transpose of max pooling sends each value to the position of the latest maximum. "
       "The transpose of `lrn`, `lp_pool` or `batch_norm` is the backward pass at that connection's latest input.",
       {Key::text("of", "The connection to run backwards.", "a connection's name"),
        Key::choice(
            "edges",
            "What happens to values that land beyond the post layer's edge. `fold` adds them to the cells that a "
            "`mirror` or `wrap` border copies, and `drop` discards them. `own` discards them, and also delivers the "
            "`border` of the transpose's own pre layer, except for a `patch` with `shared: false`.",
            {"fold", "drop", "own"})
            .optional("fold")},
       build_transpose,
       true});
}

}  // namespace gsyn
