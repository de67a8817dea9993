#pragma once

#include <array>
#include <map>
#include <string>
#include <vector>

#include "files/formats/pvp_header.hpp"

namespace gsyn {

/// What a .pvp file has beyond its values. It is kept as JSON beside the .npy file that has those.
struct PvpNotes {
  PvpHeader header{};
  std::vector<double> times{};  ///< one for each frame, or none
  /// By frame, the least and greatest weight that a header states, where they are not those of the values.
  std::map<Index, std::array<float, 2>> ranges{};
};

std::string format_pvp_notes(const PvpNotes& notes);

/// `plain` is the header that the array would get without them. Every key may be missing. Throws InputError where they
/// do not fit the array.
PvpNotes read_pvp_notes(const std::filesystem::path& path, const PvpHeader& plain);

}  // namespace gsyn
