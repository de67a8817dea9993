#pragma once

#include <optional>
#include <string>
#include <vector>

namespace gsyn {

/// The arguments that `run` and `check` share, as typed.
struct ModelOptions {
  std::string file;
  std::string device = "auto";
  std::string route = "auto";
  std::string precision = "float32";
  std::optional<std::string> steps;
  std::optional<std::string> threads;
  std::vector<std::string> assignments;
};

void run_model(const ModelOptions& options, const std::optional<std::string>& output);
void check_model(const ModelOptions& options);
/// Every type in a line, or with a name, that type's keys.
void list_types(const std::string& name);
/// docs/params.md
void print_reference();

}  // namespace gsyn
