#pragma once

#include <optional>

#include "files/formats/npy_reader.hpp"
#include "files/formats/pvp_reader.hpp"

namespace gsyn {

/// A .npy array or, by its name, the activity in a .pvp file, which is an array [frames, ny, nx, nf].
class SampleFile {
 public:
  /// Each value is multiplied by `scale` before it is rounded to float32.
  explicit SampleFile(const std::filesystem::path& path, double scale = 1);
  /// Shares the file with a reader on another thread.
  explicit SampleFile(const NpyReader& reader) : npy_(reader), shape_(reader.shape()) {}

  const std::vector<Index>& shape() const { return shape_; }
  /// Reads `count` values from the one at `first` in C order on. In a .pvp file they must be whole frames.
  void read_values(Index first, Index count, float* out);
  /// Whether a finite value that was read has been too large for float32.
  bool overflowed() const { return npy_ ? npy_->overflowed() : overflowed_; }

 private:
  std::optional<NpyReader> npy_;
  std::optional<PvpReader> pvp_;
  std::vector<Index> shape_;
  double scale_ = 1;
  bool overflowed_ = false;
};

}  // namespace gsyn
