#include "interfaces/cli/report.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <iostream>

#include "results/output/page_file.hpp"
#include "results/report/report.hpp"

namespace gsyn {
namespace {

std::string shell_word(const std::string& text) {
  const auto is_plain = [](unsigned char letter) {
    return std::isalnum(letter) != 0 ||
           std::string_view("_-+./,:@").find(static_cast<char>(letter)) != std::string::npos;
  };
  if (std::ranges::all_of(text, is_plain)) return text;
  // Control characters would act on the terminal, and $'…' is the one way to spell them out.
  const bool spells = std::ranges::any_of(text, [](unsigned char letter) { return std::iscntrl(letter) != 0; });
  std::string word = spells ? "$'" : "'";
  for (const unsigned char letter : text) {
    if (spells && (std::iscntrl(letter) != 0 || letter == '\'' || letter == '\\')) {
      word += fmt::format("\\{:03o}", letter);
    } else if (letter == '\'') {
      word += "'\\''";
    } else {
      word += static_cast<char>(letter);
    }
  }
  return word + "'";
}

}  // namespace

void report_run(const std::filesystem::path& folder) {
  for (const std::string& warning : report::write_report(folder)) std::cerr << "warning: " + warning + '\n';
  std::cout << "the report is in " << (folder / page_name).string() << std::endl;
}

std::string report_hint(const std::filesystem::path& folder) {
  const std::string path = folder.string();
  return "to see what the run did: gsyn report " + shell_word(path.starts_with('-') ? "./" + path : path);
}

}  // namespace gsyn
