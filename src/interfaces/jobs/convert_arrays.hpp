#pragma once

#include <filesystem>
#include <string>

namespace gsyn {

/// How a .pvp file is written. Either goes before what the JSON file says.
struct ArrayConversion {
  bool sparse = false;      ///< for activity
  bool compressed = false;  ///< for weights
};

/// Turns a .pvp file into a .npy file or back, and returns a line that says what it wrote. Times, kind and margins go
/// into x.npy.json beside x.npy, which is used on the way back if it is there. It replaces no file, and leaves none
/// after an error.
std::string convert_array(const std::filesystem::path& from, const std::filesystem::path& to,
                          const ArrayConversion& conversion);

}  // namespace gsyn
