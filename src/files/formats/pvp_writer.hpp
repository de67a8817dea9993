#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "files/formats/pvp_header.hpp"

namespace gsyn {

/// The stamp of a frame of weights, with the range of those that are live and not NaN.
PvpStamp stamp_of_weights(double time, std::span<const float> frame, std::span<const std::uint8_t> live = {});

/// Streams frames to a .pvp file. The file is whole after each flush.
class PvpWriter {
 public:
  /// Goes on with a file that has kept bytes, which must be its header and `frames_so_far` frames. The header's own
  /// count of frames is ignored.
  PvpWriter(OutputFile file, PvpHeader header, Index frames_so_far = 0);

  /// A whole frame, in the order of PvpReader::read. A sparse file leaves out the zeros.
  void append(double time, std::span<const float> frame);
  /// The next values of a layer's frames, which may end or begin anywhere. Only a sparse frame's entries are held.
  void append_activity(double time, std::span<const float> values);
  /// `live` has a flag for each value of one arbor, or is empty where all are live. The others are written as zero
  /// bytes, and do not count for the header's range.
  void append_weights(double time, std::span<const float> frame, std::span<const std::uint8_t> live);
  /// The same with a given range, which should hold the live values if they are compressed.
  void append_stamped(const PvpStamp& stamp, std::span<const float> frame, std::span<const std::uint8_t> live);
  /// Makes the header's count of frames right.
  void flush();
  void close();

  Index frames() const { return header_.frames; }
  const PvpHeader& header() const { return header_; }

 private:
  void require_whole(std::span<const float> frame) const;
  void begin_activity(double time);
  void end_activity();

  OutputFile file_;
  PvpHeader header_;
  std::string bytes_;
  Index taken_ = 0;  // of the values of the present frame of activity
  std::int32_t entries_ = 0;
};

}  // namespace gsyn
