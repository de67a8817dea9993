#pragma once

#include "model/registry.hpp"

namespace gsyn {

/// The `input` key of a probe that takes a frame at the end of each sample.
Key followed_input_key();

/// Makes `observation` follow the samples of that input. `blamed_key` is the key that asked for samples.
void follow_samples(Params& params, std::string_view blamed_key, const Probe& probe, const Model& model,
                    Observation& observation);

}  // namespace gsyn
