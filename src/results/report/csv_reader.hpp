#pragma once

#include <optional>
#include <string>
#include <vector>

#include "files/formats/file.hpp"

namespace gsyn::report {

/// Streams the lines that a file had when it was opened. A last line without its end is still being written, or was
/// cut off by a kill, and is left out.
class LineReader {
 public:
  explicit LineReader(const std::filesystem::path& path) : file_(path), size_(file_.size()) {}

  /// It lasts until the next call.
  std::optional<std::string_view> next();
  void rewind();
  /// Throws InputError with the file and the line.
  [[noreturn]] void fail(const std::string& message) const;
  /// All of the text must be one, apart from spaces before it.
  double number(std::string_view text) const;

 private:
  InputFile file_;
  Index size_;
  Index offset_ = 0;
  Index line_ = 0;
  std::string buffer_;
  std::size_t start_ = 0;
};

/// Streams a table as CsvWriter writes it.
class CsvReader {
 public:
  explicit CsvReader(const std::filesystem::path& path);

  const std::vector<std::string>& columns() const { return columns_; }
  std::optional<std::size_t> find(std::string_view name) const;
  /// Throws InputError where there is none.
  std::size_t column(std::string_view name) const;
  /// Moves to the next row, if there is one.
  bool next();
  /// Goes back before the first row.
  void rewind();
  double number(std::size_t column) const { return lines_.number(fields_[column]); }
  /// A whole number from 0 to `most`.
  Index whole(std::size_t column, Index most) const;
  /// Without the mark that keeps a spreadsheet from taking it as a formula.
  std::string text(std::size_t column) const;

 private:
  bool read_fields();

  LineReader lines_;
  std::vector<std::string> columns_;
  std::vector<std::string> fields_;
};

/// The run's steps where they are known. Otherwise it reads the table once for its last step, and rewinds it.
Index last_step(CsvReader& table, std::optional<Index> run_steps);

}  // namespace gsyn::report
