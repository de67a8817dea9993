#pragma once

// The files of probes that write a row of numbers for each batch element of each frame.

#include "model/registry.hpp"

namespace gsyn {

/// Writes the row of a batch element.
using RowMaker = std::function<void(const Frame&, Index element, float* out)>;

/// NAME.npy is [frames, batch, …row_shape], or [samples, …row_shape] where the observation follows samples. It has
/// the one watch over `divisor`.
void write_array(Observation& observation, const Probe& probe, const Model& model, const std::vector<Index>& row_shape,
                 double divisor = 1);
/// The rhythm and the format of a table.
Keys table_keys();
/// NAME.csv, or such an array where the key `format` says so.
void write_table(Observation& observation, const Params& params, const Probe& probe, const Model& model,
                 const std::vector<std::string>& columns, const RowMaker& make);

}  // namespace gsyn
