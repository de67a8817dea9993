#include "types/inputs/folder_keys.hpp"

#include <fmt/core.h>

#include <numeric>

#include "core/text.hpp"

namespace gsyn {

Key order_key() {
  return Key::choice("order",
                     "How the names of files and class folders are sorted. By bytes, 10.png comes before 2.png, and by "
                     "numbers it comes after.",
                     {"bytes", "numbers"})
      .optional(
          "bytes; the key is needed where the two orders differ and the samples pair with labels or another input");
}

NameOrder read_order(const Params& params) {
  return params.has("order") && params.text("order") == "numbers" ? NameOrder::numbers : NameOrder::bytes;
}

std::optional<AmbiguousOrder> ambiguous_order(const Params& params, const std::vector<std::string_view>& names) {
  const auto by_numbers = [](std::string_view a, std::string_view b) { return precedes(a, b, NameOrder::numbers); };
  if (params.has("order") || std::ranges::is_sorted(names, by_numbers)) return std::nullopt;
  AmbiguousOrder order{"", std::vector<Index>(names.size())};
  std::iota(order.by_numbers.begin(), order.by_numbers.end(), 0);
  std::ranges::stable_sort(order.by_numbers, by_numbers, [&names](Index i) { return names[i]; });
  Index first = 0;
  while (order.by_numbers[first] == first) ++first;
  order.example = fmt::format("{} comes before {} by its bytes, and after it by its number", quote(names[first]),
                              quote(names[order.by_numbers[first]]));
  return order;
}

std::optional<AmbiguousOrder> ambiguous_order(const Params& params, const std::vector<std::filesystem::path>& paths) {
  std::vector<std::string_view> names;
  names.reserve(paths.size());
  for (const std::filesystem::path& path : paths) names.emplace_back(path.native());
  return ambiguous_order(params, names);
}

void warn_of_skipped(const Params& params, const std::vector<std::filesystem::path>& skipped) {
  if (skipped.empty()) return;
  params.warn("source", fmt::format("{}{} skipped, as hidden or of another kind", quote(skipped.front().string()),
                                    skipped.size() > 1 ? fmt::format(" and {} more are", skipped.size() - 1) : " is"));
}

}  // namespace gsyn
