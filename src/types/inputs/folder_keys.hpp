#pragma once

// What the inputs share that take their samples from a folder.

#include "files/formats/file_labels.hpp"
#include "model/registry.hpp"

namespace gsyn {

Key order_key();
NameOrder read_order(const Params& params);

/// Of names that are sorted by their bytes, unless the params have settled the order.
std::optional<AmbiguousOrder> ambiguous_order(const Params& params, const std::vector<std::string_view>& names);
std::optional<AmbiguousOrder> ambiguous_order(const Params& params, const std::vector<std::filesystem::path>& paths);

/// `without` says what holds without the key.
Key labels_from_key(std::string without);
/// Of the files found below `root`. The key `labels_from` overrides `source`.
Labels read_labels(const Params& params, const std::vector<std::filesystem::path>& files,
                   const std::filesystem::path& root, LabelSource source);

void warn_of_skipped(const Params& params, const std::vector<std::filesystem::path>& skipped);

}  // namespace gsyn
