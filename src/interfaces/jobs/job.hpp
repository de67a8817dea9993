#pragma once

#include "compiler/driver/program.hpp"
#include "interfaces/jobs/request.hpp"
#include "runtime/checkpoint/arrays.hpp"
#include "runtime/checkpoint/start_weights.hpp"
#include "runtime/engine/device_choice.hpp"

namespace gsyn {

/// Settles the precision that the device will really use.
PlanOptions plan_options(ModelOptions& options, Device device, Model& own);

/// A model that has passed every check, and is planned for this rank's device. The root gives its warnings.
struct Job {
  /// With `pretends`, a process on its own takes the seat in the middle of any split, and cannot run.
  Job(const Value& params, const ModelOptions& given, Group& all, bool pretends = false);
  Job(const Job&) = delete;
  Job& operator=(const Job&) = delete;

  /// For a run from the first step, before it loads any weights.
  void find_start_weights();
  /// "model.yaml: 64 steps, batch 250, dt 1, float32 on cpu (2 threads)"
  std::string headline() const;

  ModelOptions options;
  Group& ranks;
  Model model;
  StartWeights start_weights;
  NamedWeights fixed_weights;  ///< as the user gave them, before any is folded
  Model own;                   ///< this rank's share
  ChosenDevice device;
  Program program;
};

}  // namespace gsyn
