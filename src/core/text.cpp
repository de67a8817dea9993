#include "core/text.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <numeric>

namespace gsyn {
namespace {

constexpr std::size_t longest_quote = 300;

// Edits that turn one text into the other, where case is free and swapping two neighbours counts once.
std::size_t edit_distance(std::string_view a, std::string_view b) {
  const auto same = [&](std::size_t i, std::size_t j) {
    return std::tolower(static_cast<unsigned char>(a[i - 1])) == std::tolower(static_cast<unsigned char>(b[j - 1]));
  };
  std::vector<std::size_t> older(b.size() + 1);
  std::vector<std::size_t> previous(b.size() + 1);
  std::vector<std::size_t> row(b.size() + 1);
  std::iota(previous.begin(), previous.end(), 0);
  for (std::size_t i = 1; i <= a.size(); ++i) {
    row[0] = i;
    for (std::size_t j = 1; j <= b.size(); ++j) {
      row[j] = std::min({previous[j] + 1, row[j - 1] + 1, previous[j - 1] + (same(i, j) ? 0 : 1)});
      if (i > 1 && j > 1 && same(i, j - 1) && same(i - 1, j)) row[j] = std::min(row[j], older[j - 2] + 1);
    }
    older.swap(previous);
    previous.swap(row);
  }
  return previous.back();
}

}  // namespace

const std::string* nearest_name(std::string_view found, const std::vector<std::string>& names) {
  if (found.size() > longest_quote) return nullptr;
  const std::string* best = nullptr;
  std::size_t best_distance = std::max<std::size_t>(found.size() / 3, 1) + 1;
  for (const std::string& name : names) {
    const std::size_t distance = edit_distance(found, name);
    if (distance < best_distance) {
      best = &name;
      best_distance = distance;
    }
  }
  if (best != nullptr || found.size() < 3) return best;
  const auto abbreviated = std::find_if(names.begin(), names.end(), [found](const std::string& name) {
    return name.starts_with(found) || (name.size() >= 3 && found.starts_with(name));
  });
  return abbreviated == names.end() ? nullptr : &*abbreviated;
}

std::string quote(std::string_view text) {
  std::string quoted = "'";
  for (const char letter : text) {
    const auto byte = static_cast<unsigned char>(letter);
    const bool starts_character = (byte & 0xC0U) != 0x80U;
    if (quoted.size() > longest_quote + (starts_character ? 0 : 3)) return quoted + "...'";
    quoted += byte < ' ' || byte == 0x7F ? fmt::format("\\x{:02x}", byte) : std::string(1, letter);
  }
  return quoted + "'";
}

std::string format_list(std::span<const Index> numbers) { return fmt::format("[{}]", fmt::join(numbers, ", ")); }

std::string format_size(double bytes) {
  if (bytes < 1000) return fmt::format("{:.0f} B", bytes);
  for (const char* unit : {"kB", "MB", "GB", "TB", "PB"}) {
    bytes /= 1000;
    if (bytes < 1000) return fmt::format("{:.1f} {}", bytes, unit);
  }
  return fmt::format("{:.3g} EB", bytes / 1000);
}

std::string format_bytes(double bytes) {
  return bytes < 1000 ? fmt::format("{:.0f} bytes", bytes)
                      : fmt::format("{:.0f} bytes ({})", bytes, format_size(bytes));
}

std::string format_choices(const std::vector<std::string>& names) {
  constexpr std::size_t most_shown = 24;
  if (names.size() <= 1) return names.empty() ? "nothing" : names[0];
  if (names.size() > most_shown) {
    return fmt::format("{} or {} others", fmt::join(names.begin(), names.begin() + most_shown, ", "),
                       names.size() - most_shown);
  }
  return fmt::format("{} or {}", fmt::join(names.begin(), names.end() - 1, ", "), names.back());
}

std::string suggestion(std::string_view found, const std::vector<std::string>& names) {
  const std::string* guess = nearest_name(found, names);
  return guess == nullptr ? "" : fmt::format("; did you mean {}?", quote(*guess));
}

std::string expected_one_of(std::string_view found, const std::vector<std::string>& names) {
  if (names.empty()) return "there is none to choose from";
  return "expected " + format_choices(names) + suggestion(found, names);
}

}  // namespace gsyn
