#pragma once

#include "results/report/run.hpp"
#include "results/report/tiles.hpp"

namespace gsyn::report {

/// The array of a layer that a probe wrote, in any of its forms, as [frames, batch, neurons]. Where the probe follows
/// samples, the batch is 1 and the samples lie end to end.
struct Recording {
  /// Throws InputError unless the file's shape fits the probe's keys.
  Recording(const Run& run, const RunProbe& probe, const std::string& file);

  const RunLayer& layer;
  Region region;
  Values values;
  bool features_first = false;
  bool by_sample = false;
  Index frames = 0;
  Index batch = 1;
  Index sample_frames = 1;  ///< of a sequence
  bool is_padded = false;   ///< with NaN, for the frames of a sequence that the run may not have reached
  Timeline timeline;

  Index start(Index frame, Index element = 0) const { return (frame * batch + element) * region.neurons; }
  /// Where a neuron lies behind that start. Neurons are numbered with the features running fastest.
  Index offset(Index neuron) const;
  /// Where the region is large enough to make a picture. The planes of a volume lie below each other.
  std::optional<ImageLayout> image_layout() const;
  /// The starts of a few images from the end, and words that say which.
  std::pair<std::vector<Index>, std::string> last_images(Index most) const;
};

}  // namespace gsyn::report
