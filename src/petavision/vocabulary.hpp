#pragma once

// PetaVision's keys, by what becomes of them.

#include <string>
#include <string_view>
#include <vector>

namespace gsyn::pv {

/// Those that the translator reads where they apply.
const std::vector<std::string>& known_keys();
bool is_known_key(std::string_view key);
/// Those that change no result.
bool is_harmless_key(std::string_view key);
/// For one that must be 0 or empty, the end of the message that says so; otherwise null.
const char* unsupported_key(std::string_view key);

}  // namespace gsyn::pv
