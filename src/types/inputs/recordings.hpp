#pragma once

#include "files/events/array_layout.hpp"
#include "files/events/binning.hpp"
#include "model/registry.hpp"

namespace gsyn {

class HeidelbergFile;

/// The samples of a source that has events, or frames of their counts.
struct Recordings {
  Binning binning;
  ArrayLayout layout{};
  bool are_frames = false;
  bool reads_ahead = true;  ///< or else no thread outlasts a read
  std::shared_ptr<const DataFiles> files{};
  std::shared_ptr<const HeidelbergFile> in_one_file{};  ///< or else each has its own

  /// For messages.
  std::string name_of(Index sample) const;
  /// Several threads may call it at once.
  BinnedEvents bin(Index sample) const;
};

/// The extents of a layer's frames. Fails for a shape that no sensor has.
Binning binning_for(const Params& params, const Shape& shape);

/// Finds the files of the key `source` for these recordings, and shows them.
Dynamics show_recordings(Params& params, Recordings recordings, const Model& model);

}  // namespace gsyn
