#include "runtime/checkpoint/saved_weights.hpp"

#include <fmt/core.h>

#include <nlohmann/json.hpp>
#include <sstream>

#include "core/text.hpp"
#include "files/formats/npy_reader.hpp"
#include "files/params/yaml.hpp"
#include "results/output/run_record.hpp"
#include "runtime/checkpoint/series.hpp"

namespace gsyn {
namespace {

std::optional<std::filesystem::path> newest_checkpoint(const std::filesystem::path& folder,
                                                       std::vector<std::string>& warnings) {
  const CheckpointSeries::Search search = CheckpointSeries(folder).newest_good();
  for (const std::filesystem::path& damaged : search.damaged)
    warnings.push_back(quote(damaged.string()) + " is damaged, so no weights come from it");
  return search.good;
}

// A file of learned weights outlasts later runs that do not learn. It counts only if the last run wrote or used it.
bool is_of_last_run(const std::filesystem::path& file, const std::string& connection, const Value& resolved) {
  const auto names = [](const Value* section, std::string_view key, const std::filesystem::path& path) {
    const Entry* entry = section != nullptr ? section->entry(key) : nullptr;
    std::error_code gone;
    return entry != nullptr && std::filesystem::equivalent(entry->value.text, path, gone);
  };
  const auto within = [](const Value* map, std::string_view key) {
    const Entry* entry = map != nullptr ? map->entry(key) : nullptr;
    return entry != nullptr ? &entry->value : nullptr;
  };
  return AdaptingConnections(resolved).learning.contains(connection) ||
         names(within(within(&resolved, "connections"), connection), "weights", file) ||
         names(within(&resolved, "simulation"), "weights_from", file.parent_path());
}

std::vector<std::filesystem::path> weights_of_run(const std::filesystem::path& folder,
                                                  const std::vector<WantedWeights>& wanted,
                                                  std::vector<std::string>& warnings) {
  const std::optional<std::filesystem::path> checkpoint = newest_checkpoint(folder, warnings);
  const nlohmann::ordered_json record = record_in(folder);
  if (record.contains("trained") && std::filesystem::exists(folder / trained_model_name)) {
    std::vector<std::filesystem::path> files;
    for (const WantedWeights& weights : wanted) {
      const std::filesystem::path file = folder / weights.file_name;
      if (listed_files(record, folder).contains(weights.file_name)) files.push_back(file);
    }
    return files;
  }
  const Value resolved = resolved_in(folder);
  for (const WantedWeights& weights :
       checkpoint&& resolved.is(Value::Kind::map) ? wanted : std::vector<WantedWeights>()) {
    const std::filesystem::path file = folder / (weights.connection + weights_ending);
    if (!std::filesystem::exists(file) || is_of_last_run(file, weights.connection, resolved)) continue;
    throw InputError(fmt::format(
        "the last run in {} did not learn or use {}, which an earlier one left; give that file as the connection's "
        "weights, or name {} for those of the last run",
        quote(folder.string()), quote(file.filename().string()), quote(checkpoint->string())));
  }
  const bool has_ended = record.contains("steps") && record["steps"].is_number_integer();
  if (checkpoint && (record.empty() || (has_ended && Hdf5File(*checkpoint, Hdf5File::Mode::read).number("step") >=
                                                         record["steps"].get<Index>())))
    return {*checkpoint};
  std::set<std::filesystem::path> files;
  const AdaptingConnections adapting(resolved);
  for (const WantedWeights& weights : wanted) {
    const std::filesystem::path file = folder / (weights.connection + weights_ending);
    if (std::filesystem::exists(file) &&
        (resolved.is(Value::Kind::nothing) || is_of_last_run(file, weights.connection, resolved))) {
      files.insert(file);
    } else if (has_ended && (adapting.learning.contains(weights.connection) ||
                             adapting.with_running_statistics.contains(weights.connection))) {
      throw InputError(fmt::format("{} does not have the final {} of connection {}; {}", quote(folder.string()),
                                   adapting.learning.contains(weights.connection) ? "weights" : "statistics",
                                   quote(weights.connection),
                                   checkpoint ? "for earlier ones, name " + quote(checkpoint->string())
                                              : "a run leaves them if it has the section 'checkpoint'"));
    }
  }
  if (checkpoint) files.insert(*checkpoint);
  return {files.begin(), files.end()};
}

}  // namespace

std::string SavedWeights::find(const std::filesystem::path& given, const std::vector<WantedWeights>& wanted,
                               std::vector<std::string>& warnings) {
  if (!std::filesystem::is_directory(given)) {
    if (!is_intact_checkpoint(given)) throw InputError(quote(given.string()) + " is damaged, or no checkpoint");
    return given.string();
  }
  const std::filesystem::path above = (given / "").parent_path().parent_path();
  std::vector<std::filesystem::path> files;
  if (std::error_code absent; !std::filesystem::equivalent(CheckpointSeries(above).folder(), given, absent)) {
    files = weights_of_run(given, wanted, warnings);
  } else if (const std::optional<std::filesystem::path> checkpoint = newest_checkpoint(above, warnings)) {
    files = {*checkpoint};
  }
  if (files.empty()) {
    throw InputError(fmt::format("the last run in {} left no checkpoint, and no learned weights for this model; {}",
                                 quote(given.string()),
                                 std::filesystem::exists(given / "earlier-1")
                                     ? "those of a run before it are in its folder 'earlier-1'"
                                     : "a run leaves all its weights if it has the section 'checkpoint'"));
  }
  std::string found;
  for (const std::filesystem::path& file : files) found += file.string() + '\0';
  return found;
}

SavedWeights::SavedWeights(const std::string& found) {
  std::istringstream paths(found);
  for (std::string path; std::getline(paths, path, '\0');) {
    const std::filesystem::path& file = files_.emplace_back(path);
    if (path.ends_with(".npy")) {
      learned_[file.filename().string()] = file;
    } else {
      checkpoint_.emplace(file, Hdf5File::Mode::read);
    }
  }
}

std::filesystem::path SavedWeights::origin() const {
  return learned_.empty() ? files_.front() : learned_.begin()->second.parent_path();
}

const std::filesystem::path* SavedWeights::file_of(const WantedWeights& wanted) const {
  const auto found = learned_.find(wanted.file_name);
  return found != learned_.end() ? &found->second : nullptr;
}

bool SavedWeights::has(const WantedWeights& wanted) const {
  return file_of(wanted) != nullptr || (checkpoint_ && checkpoint_->shape_of(wanted.name));
}

std::string SavedWeights::wiring_of(const WantedWeights& wanted) const {
  const std::filesystem::path* file = file_of(wanted);
  if (file == nullptr) return checkpoint().optional_text(wanted.name + "_wiring");
  for (const auto& connection : record_in(file->parent_path()).value("connections", nlohmann::ordered_json::array())) {
    if (connection.contains("wiring") && connection["wiring"].is_string() &&
        connection.value("name", nlohmann::ordered_json()) == wanted.connection)
      return connection["wiring"];
  }
  return "";
}

std::vector<std::string> SavedWeights::trained_parameters() const {
  if (checkpoint_ ? !checkpoint_->shape_of("files/training.csv") : !record_in(origin()).contains("trained")) return {};
  const Value params = checkpoint_ ? parse_yaml(checkpoint_->text("params"), {}) : resolved_in(origin());
  const Entry* training = params.entry("training");
  const Entry* listed = training != nullptr ? training->value.entry("parameters") : nullptr;
  if (listed == nullptr) return {};
  if (listed->value.is(Value::Kind::scalar)) return {listed->value.text};
  std::vector<std::string> names;
  names.reserve(listed->value.items.size() + listed->value.entries.size());
  for (const Value& item : listed->value.items) names.push_back(item.text);
  for (const Entry& entry : listed->value.entries) names.push_back(entry.key);
  return names;
}

RowReader SavedWeights::open(const WantedWeights& wanted) const {
  const auto require_shape = [&wanted](const Extents& there, const Extents& here) {
    if (there == here) return;
    throw InputError(
        fmt::format("{} has shape {} there, and {} here", quote(wanted.name), format_list(there), format_list(here)));
  };
  const Index length = wanted.shape.row_length();
  if (const std::filesystem::path* file = file_of(wanted)) {
    const auto reader = std::make_shared<NpyReader>(*file);
    require_shape(reader->shape(), wanted.file_shape);
    return [=, skipped = wanted.set * wanted.shape.rows()](Index first, Index count, float* out) {
      reader->read_values((skipped + first) * length, count * length, out);
    };
  }
  require_shape(checkpoint().shape_of(wanted.name).value(), wanted.shape.fine);
  return [this, length, name = wanted.name, axes = wanted.shape.fine](Index first, Index count, float* out) {
    for_each_slab(axes, first * length, (first + count) * length, [&](const Box& slab, Index /*first*/) {
      out = std::ranges::copy(checkpoint().read(name, slab), out).out;
    });
  };
}

}  // namespace gsyn
