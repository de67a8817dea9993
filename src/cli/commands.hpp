#pragma once

#include <optional>
#include <string>
#include <vector>

#include "engine/options.hpp"
#include "ranks/group.hpp"

namespace gsyn {

/// The arguments that `run`, `check` and `bench` share, as typed.
struct ModelOptions {
  std::string file;
  std::string device = "auto";
  std::string precision = "float32";
  PlanOptions plan;  ///< all but its precision
  std::optional<std::string> steps;
  std::optional<std::string> threads;
  std::optional<std::string> split;
  std::vector<std::string> assignments;
};

void run_model(const ModelOptions& options, const std::optional<std::string>& output, bool resume, Group& ranks);
void check_model(const ModelOptions& options, Group& ranks);
void bench_model(const ModelOptions& options, bool as_json, Group& ranks);
/// Every type in a line, or with a name, that type's keys.
void list_types(const std::string& name);
/// docs/params.md
void print_reference();

}  // namespace gsyn
