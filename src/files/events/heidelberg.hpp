#pragma once

#include "files/events/array_layout.hpp"
#include "files/events/event.hpp"
#include "files/formats/hdf5_file.hpp"

namespace gsyn {

/// An HDF5 file of many recordings, laid out as the Spiking Heidelberg Digits and the Spiking Speech Commands are.
class HeidelbergFile {
 public:
  static bool is_named_so(const std::filesystem::path& path);

  /// Times that are floats are seconds, unless the layout has a unit.
  HeidelbergFile(const std::filesystem::path& path, ArrayLayout layout);

  Index samples() const { return samples_; }
  /// Each is empty where the file has none.
  std::vector<Index> labels() const;
  std::vector<std::string> class_names() const;

  /// For messages.
  std::string name_of(Index sample) const;
  /// Several threads may call it at once.
  std::vector<CameraEvent> read(Index sample) const;

 private:
  std::string name_;
  ArrayLayout layout_;
  Hdf5File root_;
  Hdf5File spikes_;
  Index samples_ = 0;
};

}  // namespace gsyn
