#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "compiler/passes/options.hpp"
#include "runtime/ranks/group.hpp"

namespace gsyn {

inline constexpr std::array device_choices{"auto", "cpu", "cuda"};

struct Model;
struct Value;

/// What a program that embeds a model asks for, beyond the command line's options.
struct Embedding {
  /// Changes the model before it is planned. Nothing is folded unless this does it.
  std::function<void(Model&)> prepare;
};

enum class Purpose { run, train, validate };

/// The arguments that `run`, `train`, `check` and `bench` share, as typed.
struct ModelOptions {
  Purpose purpose = Purpose::run;
  std::string file;
  std::optional<std::string> text;   ///< in place of the file's contents
  std::function<Value()> translate;  ///< likewise, for a file that only the caller can read
  /// If set, it gives paths to the arrays that a host holds. They last as long as any copy of it.
  std::function<void(Value&)> place_arrays;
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
