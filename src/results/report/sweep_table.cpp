#include <fmt/core.h>

#include "results/report/csv_reader.hpp"
#include "results/report/figures.hpp"
#include "results/report/html.hpp"

namespace gsyn::report {

void draw_sweep_table(const Desk& desk, const std::string& file) {
  constexpr std::size_t most_columns = 60;
  constexpr std::size_t most_bytes = 2'000'000;
  CsvReader table(desk.run.file(file));
  const std::size_t columns = std::min(table.columns().size(), most_columns);
  std::string html = R"(<div class="scroll"><table><tr>)";
  for (std::size_t i = 0; i < columns; ++i) html += "<th>" + escape(table.columns()[i], 80) + "</th>";
  html += "</tr>\n";
  Index rows = 0;
  for (; html.size() < most_bytes && table.next(); ++rows) {
    std::string cells;
    bool has_path = false;
    for (std::size_t i = 1; i < columns; ++i) {
      const std::string text(table.text(i));
      has_path = has_path || without_folders(text) != text;
      cells += "<td>" + escape(text, 255) + "</td>";
    }
    // A folder that is named after a path spells it out. The checksum at its end is enough to find it.
    std::string folder(table.text(0));
    if (has_path && folder.find('=') != std::string::npos) folder.replace(0, folder.rfind('-'), "…");
    html += "<tr><td>" + escape(folder, 255) + "</td>" + cells + "</tr>\n";
  }
  std::string caption = "For the figures of one run, give its folder to gsyn report.";
  if (rows < desk.run.sweep_runs || columns < table.columns().size())
    caption += fmt::format(" Only the first {} and {} columns are shown.", count_text(rows, "row"), columns);
  desk.page.add(Figure{Topic::sweep, "Settings and results", file, html + "</table></div>", caption});
}

}  // namespace gsyn::report
