#pragma once

#include <filesystem>
#include <functional>
#include <span>
#include <vector>

#include "core/index.hpp"

namespace gsyn::report {

/// The array in a file of any size, in C order. It keeps one block in memory, so it is best read from front to back.
class Values {
 public:
  static Values of_npy(const std::filesystem::path& path);
  /// Activity is [frames, y, x, features], and weights are [frames, patches, y, x, features].
  static Values of_pvp(const std::filesystem::path& path);

  const std::vector<Index>& shape() const { return shape_; }
  Index size() const { return size_; }
  /// Those from this one to the end of its block.
  std::span<const float> from(Index index) {
    if (index < first_ || index >= first_ + std::ssize(block_)) load(index);
    return std::span(block_).subspan(index - first_);
  }
  float at(Index index) { return from(index).front(); }
  /// Of a frame in a .pvp file.
  double time_of(Index frame) const { return time_of_(frame); }
  /// Throws InputError with the file and its shape.
  [[noreturn]] void reject(const std::string& expected) const;

 private:
  using Read = std::function<void(Index first, std::span<float> into)>;

  Values(std::filesystem::path path, std::vector<Index> shape, Index block_length, Read read);
  void load(Index index);

  std::filesystem::path path_;
  std::vector<Index> shape_;
  Index size_;
  Index block_length_;
  Read read_;
  std::function<double(Index)> time_of_;
  Index first_ = 0;
  std::vector<float> block_;
};

}  // namespace gsyn::report
