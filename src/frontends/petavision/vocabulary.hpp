#pragma once

// PetaVision's keys, by what becomes of them.

#include <optional>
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

/// A key that changed the results of earlier versions of PetaVision, and whose work another key has taken over.
struct FormerKey {
  std::string_view key;
  std::string_view successor;
  std::optional<double> neutral{};  ///< the value at which it changes nothing
};

/// Null for any other key.
const FormerKey* former_key(std::string_view key);

}  // namespace gsyn::pv
