#pragma once

#include <string>
#include <vector>

namespace gsyn {

using Row = std::vector<std::string>;

/// Prints a blank line and the rows in aligned columns. A table with nothing under its heading is left out.
void print_table(const std::vector<Row>& rows);

}  // namespace gsyn
