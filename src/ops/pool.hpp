#pragma once

#include <cstdint>
#include <string_view>

#include "ops/kernel.hpp"
#include "ops/window.hpp"

namespace gsyn {

/// Pools each feature over undilated windows, each of which holds at least one cell of the input. An average divides
/// by the cells that lie within the input. Input: the activity. Output: the result.
struct Pool {
  static constexpr std::string_view name = "pool";
  enum class Mode { max, average, sum };

  Window window;
  Mode mode = Mode::max;

  /// What the sum of the window at `out` is divided by.
  GSYN_HOST_DEVICE Index divisor(const Dims& out, const Dims& inputs) const {
    if (mode != Mode::average) return 1;
    return window.z().cells_inside(out.z, inputs.z).size() * window.y().cells_inside(out.y, inputs.y).size() *
           window.x().cells_inside(out.x, inputs.x).size();
  }
};

/// A window's winning tap, counted from 1, so that zeroed memory means that there is no winner yet.
using Winner = std::int32_t;

/// Finds each window's maximum. Input: the activity. Output: a Winner for each output of max pooling.
struct PoolWinners {
  static constexpr std::string_view name = "pool_winners";

  Window window;
  bool last_tie_wins = false;

  GSYN_HOST_DEVICE Winner at(const Dims& out, const View<const float>& in) const {
    Winner winner = 0;
    float best = 0;
    window.for_each_input(out, in.extent(), [&](Index tap, const Dims& cell) {
      const float value = in[cell];
      if (winner == 0 || value > best || (last_tie_wins && value == best)) {
        best = value;
        winner = static_cast<Winner>(tap + 1);
      }
    });
    return winner;
  }
};

/// The adjoint of `forward`. Inputs: values in the shape of its output and, for max pooling, the winners.
struct PoolTranspose {
  static constexpr std::string_view name = "pool_transpose";

  Pool forward;

  View<const Winner> winners_in(const Binding& io) const {
    return forward.mode == Pool::Mode::max ? io.input<Winner>(1) : View<const Winner>{};
  }

  /// Gathers what the cell `to` receives, so that overlapping windows need no atomics.
  template <class Sum>
  GSYN_HOST_DEVICE Sum at(const Dims& to, const Dims& extent, const View<const float>& in,
                          const View<const Winner>& winners) const {
    Sum sum = 0;
    forward.window.for_each_output(to, in.extent(), [&](Index tap, const Dims& from) {
      if (forward.mode != Pool::Mode::max || winners[from] == tap + 1) {
        sum += Sum{in[from]} / static_cast<Sum>(forward.divisor(from, extent));
      }
    });
    return sum;
  }
};

}  // namespace gsyn
