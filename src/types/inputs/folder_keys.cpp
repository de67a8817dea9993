#include "types/inputs/folder_keys.hpp"

#include <fmt/core.h>

#include <numeric>

#include "core/text.hpp"

namespace gsyn {

namespace {

// By LabelSource.
std::vector<std::string> label_source_names() { return {"folders", "sorted_folders", "file_names"}; }

}  // namespace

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

Key labels_from_key(std::string without) {
  return Key::choice("labels_from",
                     "What gives each file its label. With folders, it is the file's class folder: folders that are "
                     "all named by numbers give those numbers, and others are numbered from 0 in sorted order. "
                     "sorted_folders numbers any folders in sorted order, as SpikingJelly and torchvision do with "
                     "order: bytes. With file_names, it is the number that is the file's name.",
                     label_source_names())
      .optional(std::move(without));
}

Labels read_labels(const Params& params, const std::vector<std::filesystem::path>& files,
                   const std::filesystem::path& root, LabelSource source) {
  if (params.has("labels_from"))
    source = static_cast<LabelSource>(params.lookup("labels_from", "choice", Names(label_source_names())));
  FileLabels found = params.about("source", [&] { return label_files(files, root, read_order(params), source); });
  if (found.of_file.empty() && params.has("labels_from"))
    params.fail("labels_from", quote(root.string()) + " has no class folders; expected a folder for each class");
  for (const std::string& name : found.empty_classes)
    params.warn("source", fmt::format("the folder {} has no samples, and still counts as a class", quote(name)));
  auto order =
      ambiguous_order(params, std::vector<std::string_view>(found.class_names.begin(), found.class_names.end()));
  return {std::move(found.of_file), std::move(found.class_names), std::move(order)};
}

void warn_of_skipped(const Params& params, const std::vector<std::filesystem::path>& skipped) {
  if (skipped.empty()) return;
  params.warn("source", fmt::format("{}{} skipped, as hidden or of another kind", quote(skipped.front().string()),
                                    skipped.size() > 1 ? fmt::format(" and {} more are", skipped.size() - 1) : " is"));
}

}  // namespace gsyn
