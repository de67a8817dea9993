#pragma once

// What the input layers share.

#include <span>

#include "model/registry.hpp"

namespace gsyn {

Keys source_keys();

/// A source of `stored` samples with `frames` each, which still lacks its reader.
Source read_source(Params& params, Index stored, Index frames, const Model& model);
Dynamics showing(Source source);

/// What `normalise` and `scale` do to each frame.
struct InputNorm {
  enum class Kind { none, mean, standard, range };

  Kind kind;
  double scale;

  explicit InputNorm(const Params& params);
  /// Returns false where a value becomes too large for float32.
  bool apply(std::span<float> frame) const;
};

}  // namespace gsyn
