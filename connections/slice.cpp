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
  registry.connections.add({"slice",
                            "Passes a range of each cell's features on to a range of the post layer's. Several of "
                            "them concatenate layers.",
                            {features_key("pre_features", "Those that are read."),
                             features_key("post_features", "Those that receive them.")},
                            build_slice});
}

}  // namespace gsyn
