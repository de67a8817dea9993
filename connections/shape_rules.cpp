#include "connections/shape_rules.hpp"

#include <fmt/core.h>

#include "compute/ops/feature_windows.hpp"
#include "core/text.hpp"

namespace gsyn {
namespace {

std::string name_and_shape(const Layer& layer) { return quote(layer.name) + " " + layer.shape.text(); }

}  // namespace

void refuse_shapes(const Params& params, const BuildContext& context, const std::string& expected,
                   std::string_view key) {
  params.fail(key, fmt::format("found {} to {}, expected {}", name_and_shape(context.pre), name_and_shape(context.post),
                               expected));
}

void require_same_axes(const Params& params, const BuildContext& context, const std::string& advice) {
  const int rank = context.pre.shape.rank;
  if (rank > 0 && rank == context.post.shape.rank) return;
  const bool may_lack_features = rank + context.post.shape.rank == 3 && rank % 3 != 0;
  refuse_shapes(params, context,
                "two layers with the same spatial axes; " +
                    (may_lack_features ? "the last number of a shape is always its features" : advice),
                rank == 0 ? "pre" : "post");
}

void require_shape_of_original(const Params& params, const BuildContext& context, std::string_view key,
                               std::string_view original_key) {
  const Connection& original = context.model.connections[context.original];
  const Layer& found = key == "pre" ? context.pre : context.post;
  const Layer& wanted = context.model.layers[original_key == "pre" ? original.pre : original.post];
  if (found.shape == wanted.shape) return;
  params.fail(key, fmt::format("found {}, expected the shape of {}, the {} layer of {}", name_and_shape(found),
                               name_and_shape(wanted), original_key, quote(params.text("of"))));
}

Key features_key(std::string name, std::string doc) {
  return Key::custom(std::move(name), std::move(doc), "[start, stop]").optional("all");
}

Range read_features(const Params& params, const std::string& key, const Shape& shape) {
  if (!params.has(key)) return {0, shape.features};
  const Value& range = params.value(key);
  if (range.items.size() != 2) params.reject(key, range);
  const Index first = params.integer_in(key, range.items[0], 0, shape.features - 1);
  return {first, params.integer_in(key, range.items[1], first + 1, shape.features)};
}

void require_feature_windows(const Params& params, const BuildContext& context, Index post_features,
                             const std::string& reason) {
  Shape wanted = context.pre.shape;
  if (wanted.features > most_windowed_features)
    refuse_shapes(params, context, fmt::format("at most {} features", most_windowed_features), "pre");
  wanted.features = post_features;
  if (context.post.shape != wanted)
    refuse_shapes(params, context, fmt::format("a post layer of {}{}", wanted.text(), reason));
}

}  // namespace gsyn
