#pragma once

#include "files/events/array_layout.hpp"
#include "files/events/event.hpp"
#include "files/formats/hdf5_rows.hpp"

namespace gsyn {

/// An HDF5 file of many recordings, laid out as the Spiking Heidelberg Digits and the Spiking Speech Commands are.
class HeidelbergFile {
 public:
  static bool is_named_so(const std::filesystem::path& path);

  /// Times that are floats are seconds, unless the layout has a unit.
  HeidelbergFile(const std::filesystem::path& path, ArrayLayout layout);

  Index samples() const { return std::ssize(times_->references); }
  /// Each is empty where the file has none.
  const std::vector<Index>& labels() const { return labels_; }
  const std::vector<std::string>& class_names() const { return class_names_; }

  /// For messages.
  std::string name_of(Index sample) const;
  /// Several threads may call it at once.
  std::vector<CameraEvent> read(Index sample) const;

 private:
  std::string name_;
  ArrayLayout layout_;
  std::optional<Hdf5Rows> times_;
  std::optional<Hdf5Rows> units_;
  std::vector<Index> labels_;
  std::vector<std::string> class_names_;
};

}  // namespace gsyn
