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
Keys probe_schedule_keys(std::string every_doc);

/// At the end of each of the samples that `layer` sees. `blamed_key` is the key that asked for samples.
ProbeSchedule follow_samples(const Params& params, std::string_view blamed_key, const Layer& layer, const Model& model);
ProbeSchedule read_probe_schedule(Params& params, const Layer& layer, const Model& model);

Key at_key();
/// `every` and `at`, which are both optional.
Keys schedule_keys(std::string every_doc);
/// With `period` given, only `at` is read.
Schedule read_schedule(const Params& params, std::optional<Index> period = {});

}  // namespace gsyn
