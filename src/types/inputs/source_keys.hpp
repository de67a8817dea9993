#pragma once

// What the input layers share.

#include <span>

#include "model/registry.hpp"

namespace gsyn {

Keys source_keys();

/// A source of `stored` samples with `frames` each, which still lacks its reader.
Source read_source(Params& params, Index stored, Index frames, const Model& model);
Dynamics showing(Source source);

/// Nothing unless the value is positive, finite and has float32's full precision.
std::optional<float> as_spike_height(float value);

/// Gives a reader's errors the place of the key `source`.
class SourceErrors {
 public:
  explicit SourceErrors(const Params& params)
      : location_(params.location("source")), subject_(params.subject() + ": source") {}

  /// `open` returns a FrameReader.
  template <class Open>
  auto around(const Open& open) const {
    return [*this, read = with_location(location_, subject_, open)](auto frames) {
      with_location(location_, subject_, [&] { read(frames); });
    };
  }

 private:
  SourceLocation location_;
  std::string subject_;
};

/// What `normalise` and `scale` do to each frame.
struct InputNorm {
  enum class Kind { none, mean, standard, range };

  Kind kind;
  double scale;

  explicit InputNorm(const Params& params);
  /// What a 1 among zeros becomes, if that is a spike.
  std::optional<float> spike_height() const {
    return kind == Kind::none ? as_spike_height(static_cast<float>(scale)) : std::nullopt;
  }
  /// Returns false where a value becomes too large for float32.
  bool apply(std::span<float> frame) const;
};

}  // namespace gsyn
