#include "results/report/csv_reader.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <utility>

#include "core/error.hpp"
#include "core/text.hpp"

namespace gsyn::report {
namespace {

constexpr Index longest_line = Index{1} << 20;

}  // namespace

std::optional<std::string_view> LineReader::next() {
  constexpr Index bytes_at_once = Index{1} << 18;
  ++line_;
  std::size_t end = 0;
  while ((end = buffer_.find('\n', start_)) == std::string::npos) {
    buffer_.erase(0, std::exchange(start_, 0));
    if (std::ssize(buffer_) > longest_line) fail(fmt::format("a line may have at most {} bytes", longest_line));
    const Index more = std::min(bytes_at_once, size_ - offset_);
    if (more == 0) return std::nullopt;
    buffer_.resize(buffer_.size() + more);
    file_.read_at(offset_, std::as_writable_bytes(std::span(buffer_).last(more)));
    offset_ += more;
  }
  std::string_view line(buffer_.data() + start_, end - start_);
  start_ = end + 1;
  if (line.ends_with('\r')) line.remove_suffix(1);
  return line;
}

void LineReader::rewind() {
  offset_ = line_ = 0;
  start_ = 0;
  buffer_.clear();
}

void LineReader::fail(const std::string& message) const {
  throw InputError(fmt::format("{}, line {}: {}", quote(file_.path().string()), line_, message));
}

double LineReader::number(std::string_view text) const {
  while (text.starts_with(' ')) text.remove_prefix(1);
  double value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size()) fail("found " + quote(text) + ", expected a number");
  return value;
}

CsvReader::CsvReader(const std::filesystem::path& path) : lines_(path) {
  if (!read_fields()) lines_.fail("expected the names of the columns");
  for (std::size_t i = 0; i < fields_.size(); ++i) columns_.push_back(text(i));
}

std::optional<std::size_t> CsvReader::find(std::string_view name) const {
  const auto found = std::ranges::find(columns_, name);
  return found != columns_.end() ? std::optional<std::size_t>(found - columns_.begin()) : std::nullopt;
}

std::size_t CsvReader::column(std::string_view name) const {
  const std::optional<std::size_t> found = find(name);
  if (!found) lines_.fail("expected a column " + quote(name));
  return *found;
}

bool CsvReader::next() {
  if (!read_fields()) return false;
  if (fields_.size() != columns_.size())
    lines_.fail(fmt::format("found {} fields, expected {}", fields_.size(), columns_.size()));
  return true;
}

void CsvReader::rewind() {
  lines_.rewind();
  read_fields();
}

Index CsvReader::whole(std::size_t column, Index most) const {
  const std::string& field = fields_[column];
  Index value = 0;
  const auto [end, error] = std::from_chars(field.data(), field.data() + field.size(), value);
  if (error != std::errc() || end != field.data() + field.size() || value < 0 || value > most)
    lines_.fail(
        fmt::format("{}: found {}, expected a whole number from 0 to {}", columns_[column], quote(field), most));
  return value;
}

std::string CsvReader::text(std::size_t column) const {
  const std::string& field = fields_[column];
  return field.starts_with('\'') && field.find_first_of("=+-@\t\r", 1) == 1 ? field.substr(1) : field;
}

bool CsvReader::read_fields() {
  fields_.assign(1, "");
  bool quoted = false;
  for (Index bytes = 0;;) {
    const std::optional<std::string_view> line = lines_.next();
    if (!line && quoted) lines_.fail("a quoted field has no end");
    if (!line) return false;
    char before = 0;
    for (const char letter : *line) {
      if (letter == '"') {
        if (!quoted && before == '"') fields_.back() += letter;
        quoted = !quoted;
      } else if (letter == ',' && !quoted) {
        fields_.emplace_back();
      } else {
        fields_.back() += letter;
      }
      before = letter;
    }
    if (!quoted) return true;
    fields_.back() += '\n';
    bytes += std::ssize(*line) + 1;
    if (bytes > longest_line) lines_.fail("a quoted field has no end");
  }
}

Index last_step(CsvReader& table, std::optional<Index> run_steps) {
  if (run_steps) return *run_steps;
  const std::size_t step = table.column("step");
  Index last = 0;
  while (table.next()) last = std::max(last, table.whole(step, Index{1} << 48));
  table.rewind();
  return last;
}

}  // namespace gsyn::report
