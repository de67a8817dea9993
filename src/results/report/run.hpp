#pragma once

// What run.json and resolved.yaml say of a run.

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "files/params/value.hpp"

namespace gsyn::report {

struct RunPart {
  std::string name;
  std::string type;
  Value keys;                          ///< from resolved.yaml; nothing where that lacks the part
  std::optional<double> microseconds;  ///< a step
  std::string within;                  ///< the part whose kernel does its work, if any

  /// Empty where the key is absent or no scalar.
  std::string text(std::string_view key) const;
  std::optional<double> number(std::string_view key) const;
  bool flag(std::string_view key) const;
};

struct RunLayer : RunPart {
  std::vector<Index> shape;
  Index neurons = 1;
  bool spiking = false;
  std::optional<double> active_share;
  std::vector<std::size_t> incoming;

  bool is_input() const { return type == "input" || keys.entry("source") != nullptr; }
};

struct RunConnection : RunPart {
  std::string declared_name;  ///< without the number of its weight set
  std::size_t pre = 0;
  std::size_t post = 0;
  std::string route;
  double event_share = 0;

  bool inhibits() const { return text("channel").ends_with("inhibitory"); }
  bool learns() const;
};

struct RunProbe : RunPart {
  std::optional<double> accuracy;
};

struct Run {
  std::filesystem::path folder;
  std::string model;
  std::string version;
  std::string status;  ///< as in run.json, or "killed" where it says running and no run holds the folder
  std::string error;
  std::string device;
  std::string precision;
  std::optional<Index> sweep_runs;
  bool is_training = false;
  bool on_gpu = false;
  bool had_short_batch = false;
  Index ranks = 1;
  Index batch = 1;
  double dt = 1;
  std::optional<Index> steps;
  std::optional<Index> steps_planned;
  Index resumed_after = 0;
  std::optional<double> seconds;
  Index timed_steps = 0;
  std::vector<RunLayer> layers;
  std::vector<RunConnection> connections;
  std::vector<RunProbe> probes;
  std::map<std::string, std::optional<Index>> files;  ///< that gsyn wrote, with their sizes once they were complete
  std::string params_fault;                           ///< why resolved.yaml could not be read

  /// These throw InputError where there is none.
  const RunLayer& layer(const std::string& name) const;
  const RunConnection& connection(const std::string& declared_name) const;
  /// A file of the folder. It throws InputError for a name that leads elsewhere.
  std::filesystem::path file(const std::string& name) const;
};

/// Throws InputError unless the folder has a sound run.json.
Run read_run(const std::filesystem::path& folder);
/// Of a run within this program, from the texts of those two files. It has no folder.
Run parse_run(const std::string& record, const std::string& params);

/// The part of its layer that a probe watches.
struct Region {
  std::vector<Index> origin;
  std::vector<Index> shape;
  Index neurons = 1;
  std::map<Index, Index> chosen{};  ///< the place of each neuron, where the probe lists them

  bool operator==(const Region&) const = default;
};

Region region_of(const RunProbe& probe, const RunLayer& layer);

}  // namespace gsyn::report
