#pragma once

#include <filesystem>
#include <string>

#include "files/params/value.hpp"

namespace gsyn {

/// What a params file may hold. The last two count each alias, and each anchor, as a full copy.
namespace yaml_limits {
inline constexpr Index file_bytes = Index{4} << 20;
inline constexpr Index nesting = 64;
inline constexpr Index expanded_values = 1'000'000;
inline constexpr Index expanded_bytes = Index{64} << 20;
}  // namespace yaml_limits

/// Parses one document, with its aliases and `<<` merges applied. A repeated key is an error. With `has_lines`,
/// places carry a line and column; without, every place is `source` itself.
Value parse_yaml(const std::string& text, const SourceLocation& source, bool has_lines = true);

/// Params as a file holds them, within its limit of size.
Value parse_params(const std::string& text, const SourceLocation& source, bool has_lines = true);
Value read_yaml_file(const std::filesystem::path& path);

std::string format_yaml(const Value& value);

}  // namespace gsyn
