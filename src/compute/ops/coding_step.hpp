#pragma once

#include "compute/ops/kernel.hpp"
#include "compute/ops/window.hpp"

namespace gsyn {

/// One whole step of convolutional sparse coding:
///   reconstruction = the transposed convolution of the code's previous activity;
///   error = excitatory − inhibitory + gain · reconstruction, from the error's own channels;
///   the code's update, with the convolution of the error added to its excitatory channel.
///
/// A kernel may reconstruct one step ahead, and keep the result to itself. When it is packed, it then reconstructs from
/// the stored activity. Operands are as for an Update, and the reconstruction may be absent.
struct CodingStep {
  static constexpr std::string_view name = "coding_step";

  /// The arrays of the code's coefficients follow, and its states.
  enum Input : std::size_t { weights, error_excitatory, error_inhibitory, excitatory, inhibitory, first_coefficient };
  enum Output : std::size_t {
    activity,
    monitor,
    error,
    error_monitor,
    reconstruction,
    reconstruction_monitor,
    first_state
  };

  AnyOp update;
  Window window{};  ///< over the error, which has zeros beyond its edges
  float gain = -1;
  Index restart_period = 0;  ///< 0 for never
  /// The activity need be stored only on the last two steps of each such period, or never with 0.
  Index activity_period = 1;
  bool starts_silent = true;  ///< or else the code has activity before the first step

  /// The kernels take one or two axes, without dilation, and with a window on the error at each cell of the code.
  bool is_planar(const Dims& error_extent) const {
    const auto is_plain = [](const WindowAxis& axis) { return axis.dilation == 1 && axis.padding < axis.kernel; };
    return error_extent.z == 1 && window.z() == WindowAxis{} && std::ranges::all_of(window.axes, is_plain);
  }
};

}  // namespace gsyn
