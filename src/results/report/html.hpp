#pragma once

// Text and numbers on their way into the page.

#include <string>
#include <string_view>

#include "core/index.hpp"

namespace gsyn::report {

/// A page is passed on, and must not tell where its files lay. Of each absolute path, this leaves the last name.
std::string without_folders(std::string_view text);

/// Text as it may stand in an element or a quoted attribute, without folders. It is cut after so many characters.
std::string escape(std::string_view text, std::size_t most_letters = 600);

/// "12,345"
std::string count_text(Index count);
/// "1 step", "12,345 steps"
std::string count_text(Index count, std::string_view noun);
/// Three digits, or more where it has a longer whole part.
std::string number_text(double number);
/// "12.3%"
std::string percent_text(double share);

}  // namespace gsyn::report
