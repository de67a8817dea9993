#pragma once

#include <filesystem>
#include <functional>
#include <vector>

#include "compute/ops/patch_geometry.hpp"

namespace gsyn::pv {

/// A checkpoint as PetaVision writes it. One of several MPI blocks has a folder for each, with its part of every array.
/// Whatever is wrong with it is an InputError. Files are checked at once, and read by the functions that are returned.
class SavedColumn {
 public:
  using Read = std::function<std::vector<float>()>;

  explicit SavedColumn(const std::filesystem::path& folder);

  /// That of the first block.
  std::filesystem::path file(const std::string& name) const { return blocks_.front() / name; }
  /// `shape` has the batch first. Further elements repeat the saved ones.
  Read activity(const std::string& name, const std::vector<Index>& shape) const;
  Read patches(const std::string& name, const PatchGeometry& geometry, Index arbors) const;
  /// One for each batch element.
  std::vector<Index> numbers(const std::string& name, Index batch) const;

 private:
  Index rows_ = 1;
  Index columns_ = 1;
  std::vector<std::filesystem::path> blocks_;  // by batch, row and column
};

/// Throws InputError unless the file has frames of activity with this ny, nx and nf. Returns how many.
Index count_frames(const std::filesystem::path& path, const std::vector<Index>& shape);

}  // namespace gsyn::pv
