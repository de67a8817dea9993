#pragma once

#include <filesystem>

#include "files/params/value.hpp"

namespace gsyn {

enum class PathUse { read, write };

/// The path that a value names, where the params file lies in `folder`. An override may also mean the working folder,
/// in which a shell completes names. Throws InputError where it could mean either.
std::filesystem::path path_of(const Value& value, const std::filesystem::path& folder, PathUse use = PathUse::read);

}  // namespace gsyn
