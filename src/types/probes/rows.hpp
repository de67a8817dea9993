#pragma once

// The files of probes that write a row of numbers for each batch element of each frame.

#include "model/registry.hpp"

namespace gsyn {

/// Writes the row of a batch element.
using RowMaker = std::function<void(const Frame&, Index element, float* out)>;

/// How a batch element's values lie in a file.
struct FileOrder {
  Extents shape;
  Index leading_features = 1;  ///< the features, where they come first
  /// Where it has only some of the watch's values: the place of each, rising, with its place in the file.
  std::vector<std::pair<Index, Index>> chosen{};
  Index watched = 0;  ///< the values that those are chosen from

  /// Does nothing for an empty list.
  void choose(const std::vector<Index>& places, Index among);
  /// Copies the frame's next watch, with `stride` from each of the first `elements` to the next.
  void read(const Frame& frame, Index elements, float* out, Index stride) const;
};

/// NAME.npy is [frames, batch, …shape], or [samples, …shape] where the observation follows samples. It has
/// the one watch over `divisor`.
void write_array(Observation& observation, const Probe& probe, const Model& model, const FileOrder& order,
                 double divisor = 1);
/// The schedule and the format of a table.
Keys table_keys();
/// NAME.csv, or such an array where the key `format` says so.
void write_table(Observation& observation, const Params& params, const Probe& probe, const Model& model,
                 const std::vector<std::string>& columns, const RowMaker& make);

}  // namespace gsyn
