#pragma once

namespace gsyn {

// CMakeLists.txt reads the version from this line.
inline constexpr const char* version = "0.1.0";

}  // namespace gsyn
