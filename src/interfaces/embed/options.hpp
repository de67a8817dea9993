#pragma once

#include "gsyn/embed.hpp"
#include "interfaces/jobs/request.hpp"

namespace gsyn::embed {

/// Warnings will be added to `warnings`, which must outlast the result. The params' arrays can be read for as long as
/// any copy of the result lasts. With an `output` folder they are saved there.
ModelOptions options_of(const Params& params, std::vector<std::string>& warnings,
                        const std::optional<std::filesystem::path>& output = {});

/// The options' params, which must be of one model.
Value single_params(const ModelOptions& options);

/// Returns the value, or fails as the command line's flag would.
std::string checked_choice(const std::string& flag, const std::string& value, const std::vector<std::string>& choices);

}  // namespace gsyn::embed
