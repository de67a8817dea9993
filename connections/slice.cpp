#include <fmt/core.h>

#include "compute/ops/copy_features.hpp"
#include "connections/connections.hpp"
#include "connections/shape_rules.hpp"

namespace gsyn {
namespace {

Lowered build_slice(Params& params, const BuildContext& context) {
  const Shape& pre = context.pre.shape;
  const Shape& post = context.post.shape;
  if (pre.rank != post.rank || pre.space != post.space) refuse_shapes(params, context, "the same cells");
  const Range from = read_features(params, "pre_features", pre);
  const Range to = read_features(params, "post_features", post);
  if (from.size() != to.size()) {
    params.fail(params.has("post_features") ? "post_features" : "pre_features",
                fmt::format("found {} features of pre and {} of post, expected as many", from.size(), to.size()));
  }
  return {.op = CopyFeatures{from.begin, to.begin, to.size()},
          .adjoint = Adjoint{CopyFeatures{to.begin, from.begin, to.size()}}};
}

}  // namespace

void add_slice_connection(Registry& registry) {
  registry.connections.add(
      {"slice",
       "Copies a range of the pre layer's features to a range of the post layer's features. Several slices into one "
       "layer concatenate their pre layers.",
       {features_key("pre_features", "The range of the pre layer's features to copy, without the stop."),
        features_key("post_features",
                     "The range of the post layer's features that receives the copy, without the stop. The range must "
                     "be as long as `pre_features`.")},
       build_slice});
}

}  // namespace gsyn
