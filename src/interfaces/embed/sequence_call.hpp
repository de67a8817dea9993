#pragma once

#include "gsyn/simulation.hpp"
#include "model/model.hpp"

namespace gsyn::embed {

/// What a model takes and gives where a call does not say.
struct SequenceDefaults {
  std::vector<std::string> outputs;
  bool features_first = false;
};

/// The arguments of a call on sequences, checked against the model.
struct SequenceCall {
  struct Input {
    std::size_t layer = 0;
    Index sample_frames = 1;  ///< after which its samples restart the layers
    bool of_spikes = false;

    bool operator==(const Input&) const = default;
  };
  struct Output {
    std::size_t layer = 0;
    std::optional<std::size_t> state;  ///< or else its activity

    bool operator==(const Output&) const = default;
  };
  /// All that its plan depends on.
  struct Form {
    std::vector<Input> inputs;
    std::vector<Output> outputs;
    bool features_first = false;
    bool reset = true;

    bool operator==(const Form&) const = default;
  };

  /// Throws InputError.
  SequenceCall(const Model& model, const std::vector<Sequences>& given, const SequenceOptions& options,
               const SequenceDefaults& defaults, Index steps_done);

  Form form;
  std::vector<Sequences> values;  ///< of each input
  Index steps = 0;                ///< of each sample
  Index samples = 0;
  bool batch_first = false;
};

inline Extents frame_shape(const Shape& shape, bool features_first) {
  return features_first ? shape.features_first() : shape.extents();
}

/// The steps for which an input layer shows each frame.
inline Index frame_steps_of(const gsyn::Layer& input) { return input.dynamics.source->frame_steps; }

}  // namespace gsyn::embed
