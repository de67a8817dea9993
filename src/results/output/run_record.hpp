#pragma once

// What a folder tells of the run that wrote it, in run.json and resolved.yaml.

#include <filesystem>
#include <map>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <set>
#include <string>

#include "files/params/value.hpp"

namespace gsyn {

inline constexpr const char* record_name = "run.json";
inline constexpr const char* resolved_name = "resolved.yaml";
inline constexpr const char* trained_model_name = "model.yaml";
inline constexpr const char* weights_ending = ".weights.npy";

/// The size and the time of a file that gsyn has finished, by which a later change is known as someone else's.
struct Seal {
  std::uintmax_t bytes = 0;
  std::int64_t modified_ns = 0;

  /// Gives nothing for a link, or anything else that is no regular file.
  static std::optional<Seal> of(const std::filesystem::path& path);
  bool operator==(const Seal&) const = default;
};

/// By name. A file has no seal while it is being written, and after a run that was killed.
using ListedFiles = std::map<std::string, std::optional<Seal>>;

/// The run.json of a folder, or an empty object where there is none that can be read.
nlohmann::ordered_json record_in(const std::filesystem::path& folder);
/// The files that a record lists and the folder still has. Throws nlohmann's exceptions for a foreign record.
ListedFiles listed_files(const nlohmann::ordered_json& record, const std::filesystem::path& folder);
/// Replaces run.json in one step.
void write_record(const std::filesystem::path& folder, const nlohmann::ordered_json& record);

/// The resolved.yaml of a folder, or nothing where there is none that can be read.
Value resolved_in(const std::filesystem::path& folder);

/// The connections of resolved params that a run changes.
struct AdaptingConnections {
  explicit AdaptingConnections(const Value& resolved);

  std::set<std::string> learning;
  std::set<std::string> with_running_statistics;
};

}  // namespace gsyn
