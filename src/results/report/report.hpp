#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "results/report/run.hpp"

namespace gsyn::report {

struct DrawnReport {
  std::string html;
  std::vector<std::string> warnings;  ///< one for each file that is damaged, and so only named in the page
};

DrawnReport draw_report(const Run& run);

/// Writes the report.html of a run's or a sweep's folder, from that folder alone. It returns the page's warnings.
/// It throws InputError where run.json is.
std::vector<std::string> write_report(const std::filesystem::path& folder);

}  // namespace gsyn::report
