#include "files/formats/csv_writer.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <iterator>
#include <utility>

namespace gsyn {
namespace {

// Spreadsheets may trim spaces first, and some take the full-width signs too. A text's own apostrophe is doubled, so
// that a reader can always take the first one off.
bool needs_apostrophe(std::string_view text) {
  constexpr std::array<std::string_view, 11> starts{"=", "+", "-", "@", "\t", "\r", "\n", "＝", "＋", "－", "＠"};
  if (text.starts_with('\'')) return true;
  text.remove_prefix(std::min(text.find_first_not_of(' '), text.size()));
  return std::ranges::any_of(starts, [text](std::string_view start) { return text.starts_with(start); });
}

// Spreadsheets also split at semicolons and tabs.
std::string field(const std::string& text) {
  if (text.find_first_of(",;\t\"\n\r") == std::string::npos) return text;
  std::string quoted = "\"";
  for (const char letter : text) quoted.append(letter == '"' ? 2 : 1, letter);
  return quoted + '"';
}

}  // namespace

CsvWriter::CsvWriter(OutputFile file, const std::vector<std::string>& columns) : file_(std::move(file)) {
  if (file_.kept_bytes() > 0) return;
  for (const std::string& column : columns) add_text(column, false);
  end_row();
  flush();
}

void CsvWriter::add(Index number) {
  const fmt::format_int digits(number);
  row_.append(digits.data(), digits.size()) += ',';
}

void CsvWriter::add(float number) { fmt::format_to(std::back_inserter(row_), "{},", number); }

void CsvWriter::add(double number) {
  if (std::exchange(last_double_, number) != number || number == 0) last_text_ = fmt::format("{:.15g},", number);
  row_ += last_text_;
}

void CsvWriter::add_text(const std::string& text, bool is_number) {
  row_ += field((!is_number && needs_apostrophe(text) ? "'" : "") + text) + ',';
}

void CsvWriter::end_row() {
  row_.back() = '\n';
  file_.append(row_);
  row_.clear();
}

void CsvWriter::flush() { file_.flush(); }
void CsvWriter::close() { file_.close(); }

}  // namespace gsyn
