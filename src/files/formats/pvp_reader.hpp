#pragma once

#include <vector>

#include "files/formats/pvp_header.hpp"

namespace gsyn {

/// Reads the frames of a .pvp file of any kind, in any order. Whatever is wrong with it is an InputError that names it.
class PvpReader {
 public:
  /// Refuses a file that is cut off, or whose header does not fit its size. A sparse file's size does not bound its
  /// extents, so compare those with what is wanted before allocating a frame.
  explicit PvpReader(const std::filesystem::path& path);

  const PvpHeader& header() const { return header_; }
  /// Writes header().frame_values() values, and returns the frame's time. Activity is [ny][nx][nf], and weights are
  /// [arbor][patch][patch_y][patch_x][patch_f].
  double read(Index frame, float* out);
  /// A frame's time and, for weights, the range that its header states.
  PvpStamp stamp(Index frame) const;

 private:
  void count_dense_frames(Index file_bytes) const;
  void find_sparse_frames(Index file_bytes);
  void count_weight_frames(Index file_bytes);
  template <class Visit>
  void for_each_entry(Index frame, const Visit& visit);
  void read_patches(Index frame, const PvpStamp& range, float* out);
  Index frame_offset(Index frame) const;

  InputFile file_;
  PvpHeader header_;
  std::vector<Index> sparse_offsets_;  // of each frame, and of the end
  std::vector<std::byte> raw_;
};

}  // namespace gsyn
