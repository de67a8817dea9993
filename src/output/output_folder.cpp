#include "output/output_folder.hpp"

#include <fmt/core.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <chrono>
#include <fstream>
#include <nlohmann/json.hpp>
#include <utility>

#include "core/text.hpp"
#include "output/page_file.hpp"

namespace gsyn {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::ordered_json;

constexpr const char* report_name = "run.json";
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

}  // namespace

Json report_in(const fs::path& folder) {
  if (!fs::is_regular_file(folder / report_name)) return Json::object();
  Json report = Json::parse(std::ifstream(folder / report_name), nullptr, false);
  return report.is_object() ? report : Json::object();
}

bool is_in_use(const fs::path& folder) {
  const std::unique_ptr<std::FILE, FileCloser> handle(std::fopen(folder.c_str(), "re"));
  return handle && flock(fileno(handle.get()), LOCK_SH | LOCK_NB) != 0 && errno == EWOULDBLOCK;
}

fs::path default_output_folder(const fs::path& model) {
  return first_numbered("output" / model.stem(), [&model](const fs::path& folder) {
    const Json report = report_in(folder);
    if (!report.contains("model") || !report["model"].is_string()) return true;
    std::error_code gone;
    return fs::equivalent(report["model"].get<std::string>(), model, gone);
  });
}

OutputFolder::OutputFolder(fs::path path, std::vector<PlannedFile> files, const std::vector<fs::path>& inputs,
                           bool resumes)
    : path_(std::move(path)), planned_(std::move(files)) {
  if (is_taken(path_) && !fs::is_directory(path_)) {
    throw InputError(fmt::format("--output: {} is a file, expected a folder", quote(path_.string())));
  }
  std::error_code error;
  fs::create_directories(path_, error);
  if (error) throw std::system_error(error, "cannot create the output folder " + quote(path_.string()));
  lock();
  read_earlier_report();
  for (const PlannedFile& file : planned_) check_replaceable(file.name, inputs, resumes);
  check_space(resumes);
}

void OutputFolder::go_on_with(const std::string& name, Index bytes) {
  const std::optional<Stamp> stamp = stamp_of(name);
  if (!stamp || std::cmp_less(stamp->bytes, bytes)) {
    throw InputError(fmt::format("--resume: {} had {} bytes at the checkpoint, and is now {}",
                                 quote((path_ / name).string()), bytes, stamp ? "shorter" : "missing"));
  }
  continued_[name] = bytes;
}

Index OutputFolder::sync(const std::string& name) const {
  sync_to_disk(path_ / name);
  return static_cast<Index>(fs::file_size(path_ / name));
}

std::vector<fs::path> OutputFolder::claim(const Json& report) {
  std::vector<fs::path> kept;
  for (const PlannedFile& file : planned_) {
    const bool sealed = std::exchange(owned_[file.name], std::nullopt).has_value();
    if (sealed || continued_.contains(file.name) || !is_taken(path_ / file.name)) continue;
    kept.push_back(
        first_numbered(path_ / ("unfinished-" + file.name), [](const fs::path& name) { return !is_taken(name); }));
    fs::rename(path_ / file.name, kept.back());
  }
  write_report(report);
  for (const PlannedFile& file : planned_) {
    if (!continued_.contains(file.name)) fs::remove(path_ / file.name);
  }
  return kept;
}

OutputFile OutputFolder::create(const std::string& name) const {
  if (!owned_.contains(name)) throw std::logic_error("the output file " + quote(name) + " was not planned");
  return continued_.contains(name) ? OutputFile(path_ / name, continued_.at(name)) : OutputFile(path_ / name);
}

void OutputFolder::seal(const std::string& name) {
  if (const std::optional<Stamp> stamp = stamp_of(name)) {
    owned_[name] = stamp;
  } else {
    owned_.erase(name);
  }
}

void OutputFolder::seal_all() {
  for (const PlannedFile& file : planned_) {
    if (owned_.contains(file.name) && !owned_[file.name]) seal(file.name);
  }
}

void OutputFolder::write_report(const Json& report) const {
  Json whole{{"generator", generator}, {"format", format_version}};
  whole.update(report);
  Json& files = whole["files"] = Json::array();
  for (const auto& [name, stamp] : owned_) {
    files.push_back({{"name", name}});
    if (stamp) files.back().update({{"bytes", stamp->bytes}, {"modified_ns", stamp->modified_ns}});
  }
  const auto now = std::chrono::system_clock::now().time_since_epoch().count();
  const fs::path draft = path_ / fmt::format(".{}.{}", report_name, now);
  OutputFile file(draft);
  try {
    file.append(whole.dump(2, ' ', false, Json::error_handler_t::replace) + '\n');
    file.close();
    sync_to_disk(draft);
    fs::rename(draft, path_ / report_name);
  } catch (const std::system_error& error) {
    fs::remove(draft);
    throw std::system_error(error.code(), "cannot write " + quote((path_ / report_name).string()));
  }
  remove_own_page(path_);
}

std::optional<OutputFolder::Stamp> OutputFolder::stamp_of(const std::string& name) const {
  struct stat status {};
  if (lstat((path_ / name).c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return std::nullopt;
  const std::chrono::nanoseconds modified =
      std::chrono::seconds(status.st_mtim.tv_sec) + std::chrono::nanoseconds(status.st_mtim.tv_nsec);
  return Stamp{static_cast<std::uintmax_t>(status.st_size), modified.count()};
}

void OutputFolder::lock() {
  lock_.reset(std::fopen(path_.c_str(), "re"));
  // Some cluster file systems have no locks. A run goes ahead there, unguarded against a second one.
  if (lock_ && flock(fileno(lock_.get()), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    throw InputError(
        fmt::format("--output: another run is writing to {}; choose another folder", quote(path_.string())));
  }
}

void OutputFolder::read_earlier_report() {
  if (!is_taken(path_ / report_name)) return;
  const std::string foreign = "gsyn did not write it";
  if (!stamp_of(report_name)) refuse(report_name, foreign);
  try {
    const auto report = nlohmann::json::parse(std::ifstream(path_ / report_name));
    if (report.at("generator") != generator) refuse(report_name, foreign);
    awaits_resume_ =
        report.value("checkpointed", false) && report.at("status") != "done" && !report.value("diverged", false);
    for (const auto& file : report.at("files")) {
      const auto name = file.at("name").get<std::string>();
      if (!stamp_of(name)) continue;
      owned_[name] = std::nullopt;
      if (file.contains("bytes")) owned_[name] = Stamp{file.at("bytes"), file.at("modified_ns")};
    }
  } catch (const nlohmann::json::exception&) {
    refuse(report_name, foreign);
  }
}

void OutputFolder::check_replaceable(const std::string& name, const std::vector<fs::path>& inputs, bool resumes) const {
  if (!is_taken(path_ / name)) return;
  const auto owned = owned_.find(name);
  if (owned == owned_.end()) refuse(name, "gsyn did not write it");
  const std::optional<Stamp> now = stamp_of(name);
  if (owned->second && (resumes ? owned->second->bytes != now->bytes : owned->second != now))
    refuse(name, "it has changed since gsyn wrote it");
  for (const fs::path& input : inputs) {
    if (std::error_code gone; fs::equivalent(input, path_ / name, gone)) refuse(name, "the run reads it");
  }
}

void OutputFolder::check_space(bool resumes) const {
  double needed = 0;
  auto available = static_cast<double>(fs::space(path_).available);
  for (const PlannedFile& file : planned_) {
    needed += file.bytes;
    const auto replaced = owned_.find(file.name);
    if (replaced != owned_.end() && (replaced->second || resumes))
      available += static_cast<double>(stamp_of(file.name)->bytes);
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
