#include "results/output/output_folder.hpp"

#include <fmt/core.h>

#include <nlohmann/json.hpp>
#include <utility>

#include "core/text.hpp"
#include "results/output/draft_file.hpp"
#include "results/output/page_file.hpp"

namespace gsyn {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::ordered_json;

constexpr const char* generator = "gsyn";

// A link that points nowhere is still in the way.
bool is_taken(const fs::path& path) { return fs::exists(fs::symlink_status(path)); }

// The first of name.ext, name-2.ext, … that is usable.
template <class Usable>
fs::path first_numbered(const fs::path& path, const Usable& usable) {
  fs::path candidate = path;
  for (int number = 2; !usable(candidate); ++number) {
    candidate.replace_filename(fmt::format("{}-{}{}", path.stem().string(), number, path.extension().string()));
  }
  return candidate;
}

fs::path created_folder(fs::path path) {
  if (is_taken(path) && !fs::is_directory(path))
    throw InputError(fmt::format("--output: {} is a file, expected a folder", quote(path.string())));
  std::error_code error;
  fs::create_directories(path, error);
  if (error) throw std::system_error(error, "cannot create the output folder " + quote(path.string()));
  return path;
}

}  // namespace

fs::path default_output_folder(const fs::path& model) {
  return first_numbered("output" / model.stem(), [&model](const fs::path& folder) {
    const Json record = record_in(folder);
    if (!record.contains("model") || !record["model"].is_string()) return true;
    std::error_code gone;
    return fs::equivalent(record["model"].get<std::string>(), model, gone);
  });
}

OutputFolder::OutputFolder(fs::path path, std::vector<PlannedFile> files, const std::vector<fs::path>& inputs,
                           bool resumes)
    : path_(created_folder(std::move(path))), planned_(std::move(files)), lock_(path_) {
  read_earlier_record();
  for (const PlannedFile& file : planned_) check_replaceable(file.name, inputs, resumes);
}

void OutputFolder::go_on_with(const std::string& name, Index bytes, std::string backlog) {
  const std::optional<Seal> now = Seal::of(path_ / name);
  if (!now || std::cmp_less(now->bytes, bytes)) {
    throw InputError(fmt::format("--resume: {} had {} bytes at the checkpoint, and is now {}",
                                 quote((path_ / name).string()), bytes, now ? "shorter" : "missing"));
  }
  continued_[name] = {bytes, std::move(backlog)};
}

std::vector<fs::path> OutputFolder::claim(const Json& record) {
  DraftFile::remove_all_in(path_);
  std::erase_if(owned_, [this](const auto& file) { return !is_taken(path_ / file.first); });
  std::vector<fs::path> kept;
  for (const PlannedFile& file : planned_) {
    const bool sealed = std::exchange(owned_[file.name], std::nullopt).has_value();
    if (sealed || continued_.contains(file.name) || !is_taken(path_ / file.name)) continue;
    kept.push_back(
        first_numbered(path_ / ("unfinished-" + file.name), [](const fs::path& name) { return !is_taken(name); }));
    fs::rename(path_ / file.name, kept.back());
  }
  update_record(record);
  for (const PlannedFile& file : planned_) {
    if (!continued_.contains(file.name)) fs::remove(path_ / file.name);
  }
  return kept;
}

OutputFile OutputFolder::create(const std::string& name) const {
  if (!owned_.contains(name)) throw std::logic_error("the output file " + quote(name) + " was not planned");
  const auto found = continued_.find(name);
  if (found == continued_.end()) return OutputFile(path_ / name);
  return {path_ / name, found->second.bytes, found->second.backlog};
}

OutputFile OutputFolder::create_with_backlog(const std::string& name) {
  OutputFile file = create(name);
  backlogs_[name] = file.start_backlog();
  return file;
}

std::exception_ptr OutputFolder::write_failure() const {
  for (const auto& [name, backlog] : backlogs_) {
    if (backlog->failure) return backlog->failure;
  }
  return nullptr;
}

void OutputFolder::seal(const std::string& name) {
  if (const std::optional<Seal> now = Seal::of(path_ / name)) {
    owned_[name] = now;
  } else {
    owned_.erase(name);
  }
}

void OutputFolder::seal_all() {
  for (const PlannedFile& file : planned_) {
    if (owned_.contains(file.name) && !owned_[file.name]) seal(file.name);
  }
}

void OutputFolder::require_held() const {
  if (lock_.is_held() || (!is_taken(path_ / FolderLock::file_name) && Seal::of(path_ / record_name) == record_seal_))
    return;
  throw std::runtime_error("another run has taken over " + quote(path_.string()));
}

void OutputFolder::update_record(const Json& record) {
  require_held();
  Json whole{{"generator", generator}, {"format", format_version}};
  whole.update(record);
  Json& files = whole["files"] = Json::array();
  for (const auto& [name, sealed] : owned_) {
    files.push_back({{"name", name}});
    if (sealed) files.back().update({{"bytes", sealed->bytes}, {"modified_ns", sealed->modified_ns}});
  }
  write_record(path_, whole);
  record_seal_ = Seal::of(path_ / record_name);
  remove_own_page(path_);
}

void OutputFolder::read_earlier_record() {
  if (!is_taken(path_ / record_name)) return;
  const std::string foreign = "gsyn did not write it";
  record_seal_ = Seal::of(path_ / record_name);
  if (!record_seal_) refuse(record_name, foreign);
  try {
    const Json record = record_in(path_);
    if (record.at("generator") != generator) refuse(record_name, foreign);
    awaits_resume_ =
        record.value("checkpointed", false) && record.at("status") != "done" && !record.value("diverged", false);
    owned_ = listed_files(record, path_);
  } catch (const Json::exception&) {
    refuse(record_name, foreign);
  }
}

void OutputFolder::check_replaceable(const std::string& name, const std::vector<fs::path>& inputs, bool resumes) const {
  if (!is_taken(path_ / name)) return;
  const auto owned = owned_.find(name);
  if (owned == owned_.end()) refuse(name, "gsyn did not write it");
  const std::optional<Seal> now = Seal::of(path_ / name);
  if (owned->second && (resumes ? owned->second->bytes != now->bytes : owned->second != now))
    refuse(name, "it has changed since gsyn wrote it");
  for (const fs::path& input : inputs) {
    if (std::error_code gone; fs::equivalent(input, path_ / name, gone)) refuse(name, "the run reads it");
  }
}

void OutputFolder::check_space(const std::function<bool(const std::string& name)>& is_freed) const {
  double needed = 0;
  auto available = static_cast<double>(fs::space(path_).available);
  for (const PlannedFile& file : planned_) {
    needed += file.bytes;
    if (owned_.contains(file.name) && is_freed(file.name))
      available += static_cast<double>(fs::file_size(path_ / file.name));
  }
  if (needed <= available) return;
  throw std::system_error(std::make_error_code(std::errc::no_space_on_device),
                          fmt::format("the run would write {} to {}, where {} are free", format_size(needed),
                                      quote(path_.string()), format_size(available)));
}

void OutputFolder::refuse(const std::string& name, const std::string& reason) const {
  throw InputError(fmt::format("the run would replace {}, but {}; move it, or choose another folder with --output",
                               quote((path_ / name).string()), reason));
}

}  // namespace gsyn
