#include "compute/ops/code_cache.hpp"

#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <optional>
#include <sstream>
#include <vector>

#include "core/environment.hpp"

namespace gsyn {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t most_entries = 2000;
constexpr std::string_view ending = ".gsyn-code";

std::optional<fs::path> cache_folder() {
  fs::path folder = environment_variable("GSYN_CACHE");
  if (folder == "none") return std::nullopt;
  if (folder.empty() && !environment_variable("XDG_CACHE_HOME").empty())
    folder = fs::path(environment_variable("XDG_CACHE_HOME")) / "gsyn";
  if (folder.empty() && !environment_variable("HOME").empty())
    folder = fs::path(environment_variable("HOME")) / ".cache/gsyn";
  return folder.empty() ? std::nullopt : std::optional(folder);
}

// An entry is run as code, so it counts only if nobody else can have written it.
bool is_trusted(const fs::path& path) {
  struct stat status {};
  return lstat(path.c_str(), &status) == 0 && S_ISREG(status.st_mode) &&
         (status.st_uid == geteuid() || status.st_uid == 0) && (status.st_mode & (S_IWGRP | S_IWOTH)) == 0;
}

std::string digest(std::string_view text) { return fmt::format("{:016x}", std::hash<std::string_view>()(text)); }

// An entry has the key, the code's digest and the code.
std::optional<std::string> read_entry(const fs::path& path, const std::string& key) {
  if (!is_trusted(path)) return std::nullopt;
  std::ostringstream stream;
  stream << std::ifstream(path, std::ios::binary).rdbuf();
  const std::string entry = stream.str();
  const std::string code = entry.substr(std::min(entry.size(), key.size() + digest("").size()));
  return entry.starts_with(key + digest(code)) ? std::optional(code) : std::nullopt;
}

void drop_oldest(const fs::path& folder) {
  std::error_code ignored;
  std::vector<std::pair<fs::file_time_type, fs::path>> entries;
  for (fs::directory_iterator entry(folder, ignored); entry != fs::directory_iterator(); entry.increment(ignored)) {
    if (entry->path().extension() == ending) entries.emplace_back(entry->last_write_time(ignored), entry->path());
  }
  std::ranges::sort(entries);
  for (std::size_t i = 0; i + most_entries < entries.size(); ++i) fs::remove(entries[i].second, ignored);
}

// Others see the whole entry or none.
void write_entry(const fs::path& path, const std::string& entry) {
  std::error_code failure;
  fs::create_directories(path.parent_path(), failure);
  std::string draft = (path.parent_path() / "XXXXXX").string() + std::string(ending);
  const int file = mkstemps(draft.data(), static_cast<int>(ending.size()));
  if (file < 0) return;
  const bool is_whole = write(file, entry.data(), entry.size()) == std::ssize(entry);
  if (close(file) == 0 && is_whole) fs::rename(draft, path, failure);
  fs::remove(draft, failure);
  drop_oldest(path.parent_path());
}

}  // namespace

std::string cached_code(const std::string& key, const std::function<std::string()>& compile) {
  const std::optional<fs::path> folder = cache_folder();
  if (!folder) return compile();
  const fs::path path = *folder / (digest(key) + std::string(ending));
  if (std::optional<std::string> code = read_entry(path, key)) return *code;
  std::string code = compile();
  if (!code.empty()) write_entry(path, key + digest(code) + code);
  return code;
}

}  // namespace gsyn
