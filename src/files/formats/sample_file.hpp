#pragma once

#include <optional>

#include "files/formats/npy_reader.hpp"
#include "files/formats/pvp_reader.hpp"

namespace gsyn {

/// A .npy array or, by its name, the activity in a .pvp file, which is an array [frames, ny, nx, nf]. A copy may read
/// on another thread.
class SampleFile {
 public:
  /// Each value is multiplied by `scale` before it is rounded to float32.
  explicit SampleFile(const std::filesystem::path& path, double scale = 1);

  const std::vector<Index>& shape() const { return shape_; }
  bool is_boolean() const { return npy_ && npy_->is_boolean(); }
  /// As for an NpyReader.
  bool ignore_order() { return npy_ && npy_->ignore_order(); }
  /// Reads start and end at multiples of this: a .pvp file gives only whole frames.
  Index granule() const { return npy_ ? 1 : pvp_->header().frame_values(); }
  /// Reads `count` values from the one at `first` in C order on.
  void read_values(Index first, Index count, float* out);
  /// The same as 1 for `height` and 0 for 0. Returns false if there is any other value.
  bool read_flags(Index first, Index count, float height, std::uint8_t* out);
  /// Whether a finite value that was read has been too large for float32.
  bool overflowed() const { return npy_ ? npy_->overflowed() : overflowed_; }

 private:
  std::optional<NpyReader> npy_;
  std::optional<PvpReader> pvp_;
  std::vector<Index> shape_;
  std::vector<float> values_;
  double scale_ = 1;
  bool overflowed_ = false;
};

}  // namespace gsyn
