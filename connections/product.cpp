#include "compute/ops/product.hpp"

#include <fmt/core.h>

#include "connections/connections.hpp"
#include "connections/shape_rules.hpp"
#include "core/text.hpp"

namespace gsyn {
namespace {

HeadMatrices read_matrices(const Params& params, const std::string& side, const Shape& shape) {
  const Range features = read_features(params, side + "_features", shape);
  const Index heads = params.integer("heads");
  if (features.size() % heads != 0)
    params.fail("heads",
                fmt::format("found {}, expected a divisor of the {} features of {}", heads, features.size(), side));
  if (shape.cells() > std::numeric_limits<int>::max() / 2) params.fail(side, "expected fewer than 2^30 cells");
  return {features.begin, features.size() / heads,
          params.text("transpose") == side || params.text("transpose") == "both"};
}

Lowered build_product(Params& params, const BuildContext& context) {
  const std::size_t by = params.lookup("by", "layer", context.model.layer_names);
  const Shape& pre = context.pre.shape;
  const Shape& other = context.model.layers[by].shape;
  Product op{params.integer("heads"), read_matrices(params, "pre", pre), read_matrices(params, "by", other)};
  const Index rows = op.first.turned().columns(pre.batched(1));
  const Index terms = op.first.columns(pre.batched(1));
  const Index other_rows = op.second.turned().columns(other.batched(1));
  op.result.width = op.second.columns(other.batched(1));
  if (terms != other_rows) {
    params.fail(
        "by", fmt::format("a head of {} is {} × {}, and one of {} is {} × {}; expected another layer or transpose",
                          quote(context.pre.name), rows, terms, quote(params.text("by")), other_rows, op.result.width));
  }
  if (context.post.shape.cells() != rows || context.post.shape.features != op.heads * op.result.width) {
    refuse_shapes(params, context,
                  fmt::format("a post layer with {} cells of {} features", rows, op.heads * op.result.width));
  }
  return {.op = op, .second = SecondPre{by}};
}

}  // namespace

void add_product_connection(Registry& registry) {
  registry.connections.add(
      {"product",
       "The matrix product of two layers' activities in the same step, as in attention. Each layer is read as a matrix "
       "with a row for each cell and a column for each feature.",
       {Key::text("by", "The layer that is the second factor of the product. The `pre` layer is the first factor.",
                  "a layer's name"),
        Key::integer("heads",
                     "The number of attention heads. The features of `pre`, `by` and `post` are split into this many "
                     "equal groups, and each group is a separate product.",
                     1)
            .fallback("1"),
        Key::choice("transpose",
                    "The factors to transpose, so that they have a row for each feature and a column for each cell.",
                    {"none", "pre", "by", "both"})
            .fallback("none"),
        features_key("pre_features",
                     "The range of the `pre` layer's features that form the first factor, without the stop."),
        features_key("by_features",
                     "The range of the `by` layer's features that form the second factor, without the stop.")},
       build_product});
}

}  // namespace gsyn
