#include "interfaces/cli/table.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <iostream>

namespace gsyn {

void print_table(const std::vector<Row>& rows) {
  if (rows.size() < 2) return;
  std::vector<std::size_t> widths(rows.front().size());
  for (const Row& row : rows) {
    for (std::size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  std::cout << '\n';
  for (const Row& row : rows) {
    std::string line;
    for (std::size_t i = 0; i < row.size(); ++i) line += fmt::format("{:{}}  ", row[i], widths[i]);
    std::cout << line.substr(0, line.find_last_not_of(' ') + 1) << '\n';
  }
}

}  // namespace gsyn
