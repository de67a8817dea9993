#pragma once

#include "cli/commands.hpp"
#include "engine/device_choice.hpp"
#include "engine/program.hpp"

namespace gsyn {

/// A model that has passed every check, and is planned for its device. Making one prints the model's warnings.
struct Job {
  explicit Job(const ModelOptions& given);
  Job(const Job&) = delete;
  Job& operator=(const Job&) = delete;

  /// "model.yaml: 64 steps, batch 250, dt 1, float32 on cpu (2 threads)"
  std::string headline() const;

  ModelOptions options;
  Model model;
  ChosenDevice device;
  Program program;
};

}  // namespace gsyn
