#include "formats/csv_writer.hpp"

#include <fmt/core.h>

#include <iterator>

namespace gsyn {
namespace {

std::string field(const std::string& text) {
  if (text.find_first_of(",;\"\n\r") == std::string::npos) return text;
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

void CsvWriter::add(Index number) { fmt::format_to(std::back_inserter(row_), "{},", number); }
void CsvWriter::add(float number) { fmt::format_to(std::back_inserter(row_), "{},", number); }
void CsvWriter::add(double number) { fmt::format_to(std::back_inserter(row_), "{:.15g},", number); }

void CsvWriter::add_text(const std::string& text, bool is_number) {
  const bool looks_like_formula = !is_number && text.find_first_of("=+-@\t\r") == 0;
  row_ += field((looks_like_formula ? "'" : "") + text) + ',';
}

void CsvWriter::end_row() {
  row_.back() = '\n';
  file_.append(row_);
  row_.clear();
}

void CsvWriter::flush() { file_.flush(); }
void CsvWriter::close() { file_.close(); }

}  // namespace gsyn
