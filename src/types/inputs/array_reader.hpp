#pragma once

#include "files/formats/sample_file.hpp"
#include "types/inputs/source_keys.hpp"

namespace gsyn {

/// How an input layer sees an array.
struct ArraySource {
  std::filesystem::path path;
  SampleStream stream;
  Index frame_steps;
  Shape shape;
  bool features_first;
  InputNorm norm;

  Index sample_frames() const { return stream.schedule.hold / frame_steps; }
  /// Where nothing else is done, the values are scaled before they are rounded.
  SampleFile open() const { return SampleFile(path, norm.kind == InputNorm::Kind::none ? norm.scale : 1); }
};

/// Both read on all threads, straight into the frames.
SampleReader array_value_reader(const ArraySource& array, const SamplePart& part);
SpikeReader array_spike_reader(const ArraySource& array, const SamplePart& part, float height);

}  // namespace gsyn
