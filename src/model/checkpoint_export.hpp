#pragma once

#include <filesystem>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "core/index.hpp"

namespace gsyn {

/// Files for other programs, which a front end makes of each checkpoint. Only the root calls its methods.
class CheckpointExport {
 public:
  using Arrays = std::map<std::string, std::vector<float>>;

  virtual ~CheckpointExport() = default;

  /// Before a run that has done `steps`. It changes no file, throws InputError where it would lose one, and returns
  /// warnings.
  virtual std::vector<std::string> check(const std::filesystem::path& output, Index steps) const = 0;
  /// `previous` is the step of the run's last export, or else the one that it went on from. Returns the folder.
  virtual std::filesystem::path write(const std::filesystem::path& output, Index previous, Index step,
                                      const Arrays& arrays) const = 0;

  /// By their paths in a checkpoint. A layer that is `read_by_host` also has layers/NAME/activity.
  std::set<std::string> wanted;
  bool includes_start = false;  ///< whether it is also made before the first step
};

}  // namespace gsyn
