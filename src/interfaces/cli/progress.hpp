#pragma once

#include <chrono>
#include <string>

#include "core/index.hpp"

namespace gsyn {

/// Shows a run's progress on standard error: a bar on a terminal, and otherwise a plain line now and then.
class ProgressDisplay {
 public:
  ProgressDisplay(Index first_step, Index total_steps);
  ProgressDisplay(const ProgressDisplay&) = delete;
  ProgressDisplay& operator=(const ProgressDisplay&) = delete;
  ~ProgressDisplay() { clear(); }

  /// A `remark` goes first.
  void show(Index steps, const std::string& remark = "");
  /// Takes the bar away until it is next due.
  void clear();

 private:
  Index first_;
  Index total_;
  bool on_terminal_;
  bool drawn_ = false;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  double next_due_ = 0;  ///< seconds after the start
};

}  // namespace gsyn
