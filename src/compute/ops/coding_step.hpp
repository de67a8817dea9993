#pragma once

// The ops of convolutional sparse coding.

#include <optional>

#include "compute/ops/kernel.hpp"
#include "compute/ops/term.hpp"
#include "compute/ops/window.hpp"

namespace gsyn {

/// The kernels take one or two axes, without dilation.
inline bool is_planar(const Window& window, const Dims& error) {
  const auto is_plain = [](const WindowAxis& axis) { return axis.dilation == 1 && axis.padding >= 0; };
  return error.z == 1 && window.z() == WindowAxis{} && std::ranges::all_of(window.axes, is_plain);
}

/// A sparse code's update, with the convolutions of some errors of one extent added to its excitatory channel.
///
/// With a `loop`, it first finds its one error:
///   reconstruction = the transposed convolution of the code's previous activity;
///   error = excitatory − inhibitory + gain · reconstruction, from the error's own channels.
/// A kernel may then reconstruct one step ahead, and keep the result to itself. When it is packed, it reconstructs from
/// the stored activity, which it need store only on steps that must store all. Finding and projecting the error is
/// the part that may start early.
struct CodingStep {
  static constexpr std::string_view name = "coding_step";
  static constexpr std::size_t most_errors = 32;
  static constexpr std::size_t most_totals = 8;

  /// Each error has these inputs: in a loop its channels, and otherwise its activity as the first. The code's two
  /// channels follow, and the arrays of its coefficients.
  enum Input : std::size_t { weights, error_excitatory, error_inhibitory, inputs_per_error };
  /// Only a loop has the error, and its reconstruction may be absent.
  enum Output : std::size_t {
    activity,
    monitor,
    error,
    error_monitor,
    reconstruction,
    reconstruction_monitor,
    first_total,
    first_state = first_total + most_totals
  };

  struct Loop {
    float gain = -1;
    bool starts_silent = true;  ///< or else the code has activity before the first step
  };

  /// Its output has the `parts_of` a sample's total, which add up to it. Those that a kernel does not need stay 0.
  struct Total {
    Term term;
    bool of_error = false;  ///< in a loop; otherwise of the code

    bool operator==(const Total&) const = default;
  };

  AnyOp update;
  Window window{};              ///< over each error, which has zeros beyond its edges
  std::vector<float> gains{1};  ///< on the convolution of each
  std::optional<Loop> loop{};
  std::vector<Total> totals{};

  std::size_t first_channel() const { return gains.size() * inputs_per_error; }
  std::size_t first_coefficient() const { return first_channel() + 2; }
  const Dims& error_extent(const Signature& signature) const {
    return loop ? signature.outputs[error].extent : signature.inputs[error_excitatory].extent;
  }
  static Dims parts_of(const Dims& code) {
    return {code.n, 1, 1, 1, code.y * ceil_div(code.x, 8) * ceil_div(code.f, 128)};
  }
  void describe(OpTraits& traits) const;
};

/// A ConvTranspose of a sparse code, which has many features for each one of the result.
struct Reconstruct {
  static constexpr std::string_view name = "reconstruct";

  Window window;
};

}  // namespace gsyn
