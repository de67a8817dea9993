#include "frontends/petavision/keys/listed_folder.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <nlohmann/json.hpp>

#include "core/text.hpp"
#include "files/formats/json_nesting.hpp"
#include "results/output/draft_file.hpp"
#include "runtime/checkpoint/checksum.hpp"

namespace gsyn::petavision {
namespace {

namespace fs = std::filesystem;

constexpr const char* list_name = "gsyn.json";

bool is_taken(const fs::path& path) { return fs::exists(fs::symlink_status(path)); }

unsigned long checksum_of(const fs::path& path) {
  const InputFile file(path);
  return checksum(file, {0, file.size()});
}

// A path need not be UTF-8.
std::string text_of(const nlohmann::json& value) {
  return value.dump(1, ' ', false, nlohmann::json::error_handler_t::replace);
}

}  // namespace

ListedFolder::ListedFolder(fs::path path, const fs::path& output)
    : path_(std::move(path)),
      output_(
          (fs::absolute(output) / "").lexically_normal().lexically_relative(fs::absolute(path_).lexically_normal())) {
  constexpr Index longest_list = Index{16} << 20;
  if (!fs::is_regular_file(path_ / list_name) || fs::file_size(path_ / list_name) > longest_list) return;
  const std::string text = read_text(path_ / list_name, longest_list);
  if (nests_too_deeply(text)) return;
  const auto list = nlohmann::json::parse(text, nullptr, false);
  if (!list.contains("files") || !list["files"].is_object() || !list.contains("output") || !list["output"].is_string())
    return;
  std::error_code gone;
  is_own_ = text_of(list["output"]) == text_of(output_) ||
            fs::equivalent((fs::absolute(path_) / list["output"].get<std::string>()).lexically_normal(), output, gone);
  if (!is_own_) return;
  for (const auto& [name, sum] : list["files"].items()) {
    if (name.find('/') == std::string::npos)
      files_[name] = sum.is_number_unsigned() ? std::optional(sum.get<unsigned long>()) : std::nullopt;
  }
}

bool ListedFolder::lists(const fs::path& file) const {
  std::error_code gone;
  const fs::path real = fs::canonical(file, gone);
  return files_.contains(real.filename()) && fs::equivalent(real.parent_path(), path_, gone);
}

bool ListedFolder::is_read_only() const { return access(path_.c_str(), W_OK | X_OK) != 0; }

bool ListedFolder::is_unchanged(const std::string& name) const {
  const std::optional<unsigned long>& sum = files_.at(name);
  return fs::is_regular_file(fs::symlink_status(path_ / name)) && (!sum || *sum == checksum_of(path_ / name));
}

std::optional<std::string> ListedFolder::objection_to(const std::vector<std::string>& names) const {
  const auto objection = [](const fs::path& path, const char* reason) {
    return fmt::format("the run would replace {}, but {}; move it, or choose another folder with --output",
                       quote(fs::proximate(path).string()), reason);
  };
  if (is_taken(path_) && !fs::is_directory(path_)) return objection(path_, "it is no folder");
  if (is_taken(path_) && is_read_only()) return objection(path_, "it is read-only");
  if (!is_own_ && is_taken(path_ / list_name)) return objection(path_, "it is of a run with another output folder");
  for (const std::string& name : names) {
    if (!is_taken(path_ / name)) continue;
    if (!files_.contains(name)) return objection(path_ / name, "gsyn did not write it");
    if (!is_unchanged(name)) return objection(path_ / name, "it has changed since gsyn wrote it");
  }
  return std::nullopt;
}

// timeinfo.bin marks a checkpoint as complete, so it goes first.
void ListedFolder::remove_files() {
  const auto drop = [this](const std::string& name) {
    if (files_.contains(name) && is_unchanged(name)) fs::remove(path_ / name);
  };
  drop("timeinfo.bin");
  for (const auto& [name, sum] : files_) drop(name);
  files_.clear();
  std::error_code no_folder;
  for (const fs::path& entry : fs::directory_iterator(path_, no_folder)) {
    if (DraftFile::target_of(entry) == list_name) fs::remove(entry);
  }
}

void ListedFolder::claim(const std::vector<std::string>& names) {
  if (const std::optional<std::string> objection = objection_to(names)) throw std::runtime_error(*objection);
  fs::create_directories(path_);
  remove_files();
  for (const std::string& name : names) files_[name] = std::nullopt;
  write_list();
}

void ListedFolder::seal() {
  for (auto& [name, sum] : files_) sum = checksum_of(path_ / name);
  write_list();
}

void ListedFolder::remove() {
  if (is_read_only()) return;
  remove_files();
  if (is_own_) fs::remove(path_ / list_name);
  rmdir(path_.c_str());
}

void ListedFolder::write_list() const {
  nlohmann::json files = nlohmann::json::object();
  for (const auto& [name, sum] : files_) files[name] = sum ? nlohmann::json(*sum) : nlohmann::json();
  DraftFile draft(path_ / list_name);
  draft.append(text_of({{"output", output_}, {"files", files}}) + "\n");
  draft.commit();
}

}  // namespace gsyn::petavision
