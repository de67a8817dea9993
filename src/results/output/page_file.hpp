#pragma once

// The report.html of an output folder. It ends with its own checksum, by which gsyn knows a page that it wrote and
// nobody has changed. No other file of that name is ever replaced or removed.

#include <filesystem>
#include <string>

namespace gsyn {

inline constexpr const char* page_name = "report.html";
inline constexpr std::size_t most_page_bytes = 10'000'000;

/// Throws InputError if another file is in the way.
void check_page_replaceable(const std::filesystem::path& folder);
/// Replaces the page in one step.
void write_page(const std::filesystem::path& folder, const std::string& html);
void remove_own_page(const std::filesystem::path& folder);

}  // namespace gsyn
