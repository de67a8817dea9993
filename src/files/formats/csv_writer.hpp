#pragma once

#include <string>
#include <vector>

#include "files/formats/file.hpp"

namespace gsyn {

/// Streams a table. A flush ends with a whole row.
class CsvWriter {
 public:
  CsvWriter(OutputFile file, const std::vector<std::string>& columns);

  void add(Index number);
  /// With the fewest digits that give the same float back.
  void add(float number);
  /// With 15 digits, which hides the rounding of a product such as 3 · 0.1.
  void add(double number);
  /// Text that a spreadsheet would take for a formula gets a leading apostrophe, as does text that has one.
  void add_text(const std::string& text, bool is_number);
  void end_row();
  void flush();
  void close();

 private:
  OutputFile file_;
  std::string row_;
  // Many rows have the same time, which is slow to write out.
  double last_double_ = 0;
  std::string last_text_;
};

}  // namespace gsyn
