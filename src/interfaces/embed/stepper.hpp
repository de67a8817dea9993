#pragma once

#include "interfaces/embed/model_arrays.hpp"
#include "runtime/engine/runner.hpp"
#include "runtime/engine/state.hpp"

namespace gsyn::embed {

/// One plan of a host's model on the device, with the steps that it has taken.
class Stepper {
 public:
  /// All four must outlast it.
  Stepper(Model& own, const Program& program, Backend& backend, Group& ranks);

  void advance(Index end, const Runner::Poll& poll, const Runner::Save& save = {});
  /// Returns everything but the weights to the time before the first step.
  void restart();
  /// Goes on from where another plan of the same model stands. What was fed to this one stays.
  void take_over(Stepper& other);
  /// Loads the weights of a connection again from the model, or else all.
  void reload(const Part* connection = nullptr);

  Runner& runner() { return runner_; }
  ModelArrays& arrays() { return arrays_; }
  RunResult& result() { return result_; }
  const RunResult& result() const { return result_; }
  /// Whether the layers' activity is that of a step, and no mere zeros.
  bool shows_activity() const { return shows_activity_; }
  /// It rises whenever that activity may have changed.
  Index moment() const { return moment_; }

 private:
  const Arena& arena() { return runner_.executor().arena(); }
  std::vector<StateArray> state();
  void repack_all();

  Model& model_;
  const Graph& graph_;
  Runner runner_;
  ModelArrays arrays_;
  RunResult result_;
  bool shows_activity_ = false;
  Index moment_ = 0;
};

}  // namespace gsyn::embed
