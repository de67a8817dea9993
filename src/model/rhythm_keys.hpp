#pragma once

// The keys of what happens every so many steps, or at the end of each sample.

#include "model/registry.hpp"

namespace gsyn {

/// `input`, which names the layer whose samples are followed.
Key followed_input_key();
const Layer& followed_input(const Params& params, std::string_view blamed_key, const Layer& layer, const Model& model);
/// For an `every` that follows no samples.
void refuse_followed_input(const Params& params);
/// `every` and `input`.
Keys rhythm_keys(std::string every_doc);

/// At the end of each of the samples that `layer` sees. `blamed_key` is the key that asked for samples.
Rhythm follow_samples(const Params& params, std::string_view blamed_key, const Layer& layer, const Model& model);
Rhythm read_rhythm(Params& params, const Layer& layer, const Model& model);

Key at_key();
/// `every` and `at`, which are both optional.
Keys cadence_keys(std::string every_doc);
/// With `period` given, only `at` is read.
Cadence read_cadence(const Params& params, std::optional<Index> period = {});

}  // namespace gsyn
