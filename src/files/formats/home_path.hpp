#pragma once

#include <filesystem>
#include <string>

namespace gsyn {

/// Expands a leading ~ or ~user as a shell does. The name of an unknown user stays as it is.
std::filesystem::path expand_home(const std::string& path);

}  // namespace gsyn
