#pragma once

#include <filesystem>
#include <string>

namespace gsyn {

/// `gsyn report`
void report_run(const std::filesystem::path& folder);
/// The last line of a run, which ends with that command as a shell takes it.
std::string report_hint(const std::filesystem::path& folder);

}  // namespace gsyn
