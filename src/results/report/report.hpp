#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace gsyn::report {

/// Writes the report.html of a run's or a sweep's folder, from that folder alone. It returns a warning for each file
/// that is damaged, and so only named in the page. It throws InputError where run.json is.
std::vector<std::string> write_report(const std::filesystem::path& folder);

}  // namespace gsyn::report
