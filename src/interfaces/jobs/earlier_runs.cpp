#include "interfaces/jobs/earlier_runs.hpp"

#include <nlohmann/json.hpp>

#include "core/text.hpp"
#include "runtime/checkpoint/series.hpp"

namespace gsyn {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view earlier_start = "earlier-";

// Such as conv.bias.npy. A probe's file seldom has two dots, and is then kept too.
bool is_trained_array(const std::string& name) { return name.ends_with(".npy") && std::ranges::count(name, '.') > 1; }

bool has_checkpoints_to_lose(const OutputFolder& folder, bool resumes) {
  return !resumes && !CheckpointSeries(folder.path()).files().empty();
}

fs::path new_earlier_folder(const fs::path& folder) {
  for (int number = 1;; ++number) {
    fs::path path = folder / (std::string(earlier_start) + std::to_string(number));
    if (!fs::exists(fs::symlink_status(path)) && fs::create_directory(path)) return path;
  }
}

void move_checkpoints(const CheckpointSeries& from, const fs::path& earlier) {
  const fs::path to = CheckpointSeries(earlier).folder();
  // A link often leads to another disk, and a file cannot be renamed across disks.
  if (fs::is_symlink(from.folder())) {
    fs::create_directory_symlink(new_earlier_folder(fs::canonical(from.folder())), to);
  } else {
    fs::create_directory(to);
  }
  for (const fs::path& file : from.files()) fs::rename(file, to / file.filename());
}

bool lies_in(const fs::path& path, const fs::path& folder) {
  std::error_code gone;
  const fs::path below = fs::canonical(path, gone).lexically_relative(fs::canonical(folder));
  return !below.empty() && *below.begin() != "..";
}

bool is_replaced(const fs::path& earlier, const ListedFiles& files, const SavedWork& own) {
  if (record_in(earlier).contains("trained")) {
    const auto is_trained_again = [&own](const auto& file) {
      return !is_trained_array(file.first) || own.trained_files.contains(file.first);
    };
    // A short trial does not take the place of a long training.
    const nlohmann::ordered_json steps = record_in(earlier).value("steps", nlohmann::ordered_json());
    return !own.trained_files.empty() && !(steps.is_number() && steps > own.steps) &&
           std::ranges::all_of(files, is_trained_again) &&
           (own.has_checkpoint || CheckpointSeries(earlier).files().empty());
  }
  for (const auto& [name, seal] : files) {
    if (!name.ends_with(weights_ending)) continue;
    const std::string connection = name.substr(0, name.size() - std::string_view(weights_ending).size());
    std::error_code gone;
    if (!own.connections.learning.contains(connection) &&
        !fs::equivalent(earlier / name, earlier.parent_path() / name, gone))
      return false;
  }
  if (CheckpointSeries(earlier).files().empty()) return true;
  const Value resolved = resolved_in(earlier);
  const AdaptingConnections adapted(resolved);
  return own.has_checkpoint && resolved.is(Value::Kind::map) &&
         std::ranges::includes(own.connections.learning, adapted.learning) &&
         std::ranges::includes(own.connections.with_running_statistics, adapted.with_running_statistics);
}

}  // namespace

std::set<std::string> files_to_set_aside(const OutputFolder& folder, bool resumes) {
  std::set<std::string> names;
  if (has_checkpoints_to_lose(folder, resumes)) {
    for (const auto& [name, seal] : folder.listed()) names.insert(name);
    return names;
  }
  // A trained model's files stay together.
  const bool has_model = folder.listed().contains(trained_model_name);
  const auto is_of_model = [&](const std::string& name) {
    return name.ends_with(weights_ending) || (has_model && (is_trained_array(name) || name == trained_model_name));
  };
  for (const PlannedFile& file : folder.planned()) {
    if (is_of_model(file.name) && folder.listed().contains(file.name)) names.insert(file.name);
  }
  for (const auto& [name, seal] : has_model && !names.empty() ? folder.listed() : ListedFiles()) {
    if (is_of_model(name)) names.insert(name);
  }
  if (!names.empty() && folder.listed().contains(resolved_name)) names.insert(resolved_name);
  return names;
}

std::optional<fs::path> set_aside_earlier_run(const OutputFolder& folder, bool resumes) {
  const std::set<std::string> names = files_to_set_aside(folder, resumes);
  const bool moves_checkpoints = has_checkpoints_to_lose(folder, resumes);
  if (names.empty() && !moves_checkpoints) return std::nullopt;
  fs::path earlier = new_earlier_folder(folder.path());
  if (nlohmann::ordered_json record = record_in(folder.path()); !record.empty()) {
    record["set_aside"] = true;
    // A copy of a folder has new times, and a run that resumes has accepted those.
    for (nlohmann::ordered_json& file : record["files"]) {
      const std::string name = file["name"];
      if (resumes && names.contains(name) && file.contains("bytes"))
        file["modified_ns"] = Seal::of(folder.path() / name).value().modified_ns;
    }
    try {
      write_record(earlier, record);
    } catch (const std::system_error&) {
      fs::remove(earlier);
      throw;
    }
  }
  // Without it, a sweep does not take what is left for a finished run, should this one be killed now.
  if (names.contains(resolved_name)) fs::rename(folder.path() / resolved_name, earlier / resolved_name);
  if (moves_checkpoints) move_checkpoints(CheckpointSeries(folder.path()), earlier);
  const std::vector<std::string> planned = names_of(folder.planned());
  const std::set<std::string> replaced(planned.begin(), planned.end());
  for (const std::string& name : names) {
    if (name == resolved_name) continue;
    // A file that the run does not replace stays too, since the run may read it. Some file systems have no links.
    std::error_code unsupported;
    replaced.contains(name) ? fs::rename(folder.path() / name, earlier / name)
                            : fs::create_hard_link(folder.path() / name, earlier / name, unsupported);
  }
  return earlier;
}

std::vector<fs::path> earlier_runs_in(const fs::path& folder) {
  std::vector<fs::path> found;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    const std::string name = entry.path().filename().string();
    if (name.starts_with(earlier_start) &&
        name.find_first_not_of("0123456789", earlier_start.size()) == std::string::npos && !entry.is_symlink() &&
        record_in(entry.path()).contains("set_aside"))
      found.push_back(entry.path());
  }
  return found;
}

void remove_if_replaced(const fs::path& earlier, const SavedWork& own, const std::vector<fs::path>& inputs) {
  const ListedFiles files = listed_files(record_in(earlier), earlier);
  if (!is_replaced(earlier, files, own) || FolderLock::is_taken(earlier) ||
      std::ranges::any_of(inputs, [&earlier](const fs::path& input) { return lies_in(input, earlier); }))
    return;
  const CheckpointSeries series(earlier);
  series.keep_newest(0);
  // Whatever gsyn cannot vouch for stays, and so does its folder.
  std::error_code not_empty;
  if (fs::remove(fs::canonical(series.folder(), not_empty), not_empty)) fs::remove(series.folder(), not_empty);
  for (const auto& [name, seal] : files) {
    if (seal == Seal::of(earlier / name)) fs::remove(earlier / name);
  }
  fs::remove(earlier / record_name);
  fs::remove(earlier, not_empty);
}

}  // namespace gsyn
