#pragma once

#include <filesystem>

#include "model/registry.hpp"

namespace gsyn {

struct PluginFile {
  std::filesystem::path path;
  SourceLocation location;
};

/// Those that the params list under `plugins`, relative to `folder`. It opens none.
std::vector<PluginFile> listed_plugins(const Value& root, const std::filesystem::path& folder);

/// Runs the libraries' code, and adds their types. A library counts once however often it is named, and stays loaded.
/// Returns the absolute path of each.
std::vector<std::filesystem::path> load_plugins(const std::vector<PluginFile>& files, Registry& registry);

}  // namespace gsyn
