#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "compute/ops/kernel.hpp"
#include "compute/ops/window.hpp"

namespace gsyn {

/// The cell of a window's maximum, numbered in row order within its sample.
using Winner = std::int32_t;

/// Pools each feature over windows, each of which holds at least one cell of the input. Input: the activity. Outputs:
/// the result and, if wanted, the winners of max pooling. With winners, the result may be absent.
struct Pool {
  static constexpr std::string_view name = "pool";
  enum class Mode { max, average, sum };

  Window window;
  Mode mode = Mode::max;
  bool last_tie_wins = false;
  bool propagates_nan = false;  ///< otherwise a maximum takes NaN for minus infinity
  /// Whether an average counts the padding, which ends `padding_after` cells past the last.
  bool counts_padding = false;
  Spatial padding_after{};
  /// The number of the first cell. With 1, zeroed memory means that there is no winner yet.
  Winner first_cell = 0;

  /// The factor of one axis in what an average divides by.
  GSYN_HOST_DEVICE Index counted_taps(int axis, Index output, Index length) const {
    WindowAxis along = window.axes[axis];
    if (counts_padding) {
      length += along.padding + padding_after[axis];
      along.padding = 0;
    }
    return along.taps_inside(output, length).size();
  }

  /// What the sum of the window at `out` is divided by.
  GSYN_HOST_DEVICE Index divisor(const Dims& out, const Dims& inputs) const {
    if (mode != Mode::average) return 1;
    return counted_taps(0, out.z, inputs.z) * counted_taps(1, out.y, inputs.y) * counted_taps(2, out.x, inputs.x);
  }

  GSYN_HOST_DEVICE Winner number_of(const Dims& cell, const Dims& inputs) const {
    return first_cell + static_cast<Winner>((cell.z * inputs.y + cell.y) * inputs.x + cell.x);
  }

  /// For libraries, which have only averages: the factor that turns one over whole zero-padded windows into this
  /// pooling. Gives nothing where there is none.
  std::optional<double> whole_window_factor(const Dims& inputs, const Dims& outputs) const {
    if (mode == Mode::sum) return static_cast<double>(window.taps());
    const Dims last{0, outputs.z - 1, outputs.y - 1, outputs.x - 1, 0};
    return counts_padding && divisor(last, inputs) == window.taps() ? std::optional(1.0) : std::nullopt;
  }

  /// Whether a library's pooling can be made to give the same.
  bool suits_libraries(const Signature& signature, const Dims& inputs, const Dims& outputs) const {
    const auto undilated = [](const WindowAxis& axis) { return axis.dilation == 1; };
    return is_floating(signature.type()) && !signature.has_output(1) && std::ranges::all_of(window.axes, undilated) &&
           (!counts_padding || whole_window_factor(inputs, outputs));
  }

  void describe(OpTraits& traits) const;
  bool operator==(const Pool&) const = default;
};

/// Max pooling's winners alone. Input: the activity. Output: the winners.
struct PoolWinners {
  static constexpr std::string_view name = "pool_winners";

  Pool pooling;

  /// The operands of the Pool that does this.
  static Binding as_pool(Binding io) {
    io.outputs.insert(io.outputs.begin(), {nullptr, io.outputs[0].layout});
    return io;
  }

  void describe(OpTraits& traits) const;
};

/// The adjoint of `forward`. Inputs: values in the shape of its output and, for max pooling, the winners.
struct PoolTranspose {
  static constexpr std::string_view name = "pool_transpose";

  Pool forward;

  View<const Winner> winners_in(const Binding& io) const {
    return forward.mode == Pool::Mode::max ? io.input<Winner>(1) : View<const Winner>{};
  }
  void describe(OpTraits& traits) const;
  bool operator==(const PoolTranspose&) const = default;
};

}  // namespace gsyn
