#pragma once

// The grammar of PetaVision's .params files, without what any type or key means.

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/error.hpp"
#include "core/index.hpp"

namespace gsyn::pv {

/// What a .params file may hold. The last two count what each #include copies.
namespace params_limits {
inline constexpr Index file_bytes = Index{4} << 20;
inline constexpr Index group_settings = 1000;
inline constexpr Index sweeps = 1000;
inline constexpr Index expanded_settings = 500'000;
inline constexpr Index expanded_bytes = Index{64} << 20;
}  // namespace params_limits

struct Datum {
  enum class Kind { number, array, text };

  Kind kind = Kind::number;
  /// One for a number. All are finite: true is 1, false is 0, and infinity is the largest float32.
  std::vector<double> numbers{};
  std::optional<std::string> text{};  ///< empty for NULL
  SourceLocation location{};
};

struct Setting {
  std::string key{};
  SourceLocation location{};
  Datum value{};
};

struct Group {
  std::string type{};
  std::string name{};
  SourceLocation location{};
  std::vector<Setting> settings{};  ///< those that #include copied keep their places in the other group

  const Setting* find(std::string_view key) const;
  /// Replaces the setting with that key, or adds it.
  void set(Setting setting);
};

struct SweptKey {
  std::string group{};
  std::string key{};
  SourceLocation location{};
  std::vector<Datum> values{};  ///< all numbers or all text, and equally many in each sweep
};

struct ParamsFile {
  std::vector<Group> groups{};  ///< the first is the only HyPerCol, and no two have the same name
  std::vector<SweptKey> sweeps{};
  std::vector<std::string> warnings{};  ///< each behind its place
};

/// Applies comments, #include, @ and disable. The sweeps are listed, and change no group.
ParamsFile parse_params_file(const std::string& text, const SourceLocation& source);
ParamsFile read_params_file(const std::filesystem::path& path);

}  // namespace gsyn::pv
