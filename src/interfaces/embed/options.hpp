#pragma once

#include "gsyn/embed.hpp"
#include "interfaces/jobs/request.hpp"

namespace gsyn::embed {

/// Warnings will be added to `warnings`, which must outlast the result.
ModelOptions options_of(const Params& params, std::vector<std::string>& warnings);

/// The options' params, which must be of one model.
Value single_params(const ModelOptions& options);

/// Returns the value, or fails as the command line's flag would.
std::string checked_choice(const std::string& flag, const std::string& value, const std::vector<std::string>& choices);

}  // namespace gsyn::embed
