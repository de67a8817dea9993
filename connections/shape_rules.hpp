#pragma once

// What connections ask of the shapes of their layers.

#include "model/registry.hpp"

namespace gsyn {

/// Fails with "found 'a' [28, 28, 1] to 'b' [10], expected ...".
[[noreturn]] void refuse_shapes(const Params& params, const BuildContext& context, const std::string& expected,
                                std::string_view key = "post");

/// At least one spatial axis, and the same ones on both sides.
void require_same_axes(const Params& params, const BuildContext& context, const std::string& advice);

/// For a type that borrows: the layer at `key` must have the shape of the original's layer at `original_key`.
void require_shape_of_original(const Params& params, const BuildContext& context, std::string_view key,
                               std::string_view original_key);

/// The same cells on both sides, and this many post features.
void require_feature_windows(const Params& params, const BuildContext& context, Index post_features,
                             const std::string& reason);

/// A key for a range of a layer's features, and its value.
Key features_key(std::string name, std::string doc);
Range read_features(const Params& params, const std::string& key, const Shape& shape);

}  // namespace gsyn
