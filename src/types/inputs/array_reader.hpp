#pragma once

#include <deque>

#include "files/formats/sample_file.hpp"
#include "types/inputs/source_keys.hpp"

namespace gsyn {

/// Streams the samples of an array to an input layer.
class ArrayReader {
 public:
  ArrayReader(const std::filesystem::path& path, const Source& source, const Shape& shape, bool features_first,
              InputNorm norm, SamplePart part);

  /// Returns false where a value is too large for float32.
  bool read(Index step, float* out);

 private:
  /// What one thread reads with.
  struct Lane {
    SampleFile file;
    std::vector<float> stored{};
    std::vector<float> reordered{};
    std::exception_ptr error{};
    bool fits = true;
  };

  void decode(Lane& lane, Index first_frame, Index count, float* out, Index stride) const;
  void read_stretch(Index step, Index count, float* out);

  SampleStream stream_;
  Index frame_steps_;
  Index frames_;  // of a sample
  Shape shape_;
  bool reorders_;
  InputNorm norm_;
  SamplePart part_;
  std::deque<Lane> lanes_;
  // A frame of a batch is scattered over the file, so the next few of each sample are read at once.
  Index stretch_frames_;
  std::vector<float> stretch_;
  Range held_;  // its frames, counted through the run
};

}  // namespace gsyn
