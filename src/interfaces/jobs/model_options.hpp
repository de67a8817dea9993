#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "compiler/passes/options.hpp"
#include "runtime/ranks/group.hpp"

namespace gsyn {

inline constexpr std::array device_choices{"auto", "cpu", "cuda"};

/// What a program that embeds a model asks for, beyond the command line's options.
struct Embedding {
  std::optional<std::vector<std::string>> readable_layers;  ///< or else all
};

enum class Purpose { run, train, validate };

/// The arguments that `run`, `train`, `check` and `bench` share, as typed.
struct ModelOptions {
  Purpose purpose = Purpose::run;
  std::string file;
  std::optional<std::string> text;  ///< in place of the file's contents
  std::string device = "auto";
  std::string precision = "float32";
  PlanOptions plan;  ///< all but its precision
  std::optional<std::string> steps;
  std::optional<std::string> split;
  std::vector<std::string> assignments;
  std::vector<std::string> plugins;
  bool loads_listed_plugins = true;
  std::optional<Embedding> embedding;
  std::function<void(const std::string&)> warn;
  /// If set, it runs before a job plans, and settles the CPU threads of its ranks.
  std::function<void(Group&)> choose_threads;
};

}  // namespace gsyn
