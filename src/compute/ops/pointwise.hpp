#pragma once

// Small portable ops that prepare or amend a layer's update.

#include <cmath>

#include "compute/ops/kernel.hpp"
#include "equations/maths.hpp"

namespace gsyn {

/// Changes its output where its input, which may have a single feature, is zero or is not.
struct Where {
  static constexpr std::string_view name = "where";

  enum class Kind { clear_at_zero, clear_elsewhere, add_above_zero, mark_not_zero };

  Kind kind = Kind::clear_at_zero;
  float amount = 0;

  struct Body {
    Kind kind;
    float amount;
    View<const float> in;
    View<float> out;

    GSYN_HOST_DEVICE void operator()(const Dims& at) const {
      const float guide = in[{at.n, at.z, at.y, at.x, in.extent().f == 1 ? 0 : at.f}];
      if (kind == (guide == 0 ? Kind::clear_at_zero : Kind::clear_elsewhere)) out[at] = 0;
      if (kind == Kind::add_above_zero && guide > 0) out[at] += amount;
      if (kind == Kind::mark_not_zero) out[at] = guide != 0 ? 1 : 0;
    }
  };

  template <class Device>
  void run(const Device& device, const Binding& io, Blend /*blend*/) const {
    device.each(io.outputs[0].extent(), Body{kind, amount, io.input(0), io.output(0)});
  }
};

/// From a multiple of the time step to the multiple of the way that an exact decay goes in a step.
struct ScaleDecay {
  static constexpr std::string_view name = "scale_decay";

  double dt_over_tau = 1;

  struct Body {
    double dt_over_tau;
    View<const float> in;
    View<float> out;

    GSYN_HOST_DEVICE void operator()(const Dims& at) const {
      out[at] = static_cast<float>(std::expm1(-dt_over_tau * in[at]) / std::expm1(-dt_over_tau));
    }
  };

  template <class Device>
  void run(const Device& device, const Binding& io, Blend /*blend*/) const {
    device.each(io.outputs[0].extent(), Body{dt_over_tau, io.input(0), io.output(0)});
  }
};

/// Resets the V of a soft-thresholded code, its output, to its input, for a step that still takes the old activity:
/// V + rate · (G + old − V). It writes the V from which an ordinary step arrives at the same.
struct ResetSoftCode {
  static constexpr std::string_view name = "reset_soft_code";

  double level = 0;
  double rate = 0;  ///< below 1

  struct Body {
    double level;
    double rate;
    View<const float> in;
    View<float> v;

    GSYN_HOST_DEVICE void operator()(const Dims& at) const {
      const double old = v[at] > level ? v[at] - level : 0;
      const double without_drive = (1 - rate) * in[at] + rate * old;
      const double silent = without_drive / (1 - rate);
      v[at] = static_cast<float>(silent <= level ? silent : without_drive + rate * level);
    }
  };

  template <class Device>
  void run(const Device& device, const Binding& io, Blend /*blend*/) const {
    device.each(io.outputs[0].extent(), Body{level, rate, io.input(0), io.output(0)});
  }
};

/// Fills its output with the strength of a stimulus at the end of the step: bursts of 1, or without a duration a
/// cosine.
struct Bursts {
  static constexpr std::string_view name = "bursts";

  double dt = 1;
  double begin = 0;
  double end = 0;
  double period = 0;  ///< 0 for a steady stimulus
  double duration = 0;
  float height = 1;

  struct Body;
  template <class Device>
  void run(const Device& device, const Binding& io, Blend blend) const;
};

struct Bursts::Body {
  Bursts op;
  const Clock* clock;
  View<float> out;

  GSYN_HOST_DEVICE void operator()(const Dims& at) const {
    constexpr double turn = 6.283185307179586;
    // A time on the grid must not fall just short of a bound.
    const double near = maths::grid_tolerance * op.dt;
    const double time = static_cast<double>(clock->step + 1) * op.dt + near;
    const double within = op.period == 0 ? 0 : std::fmod(time, op.period);
    float strength = within < op.duration ? 1 : 0;
    if (op.duration <= 0)
      strength = op.period == 0 ? 1 : std::cos(static_cast<float>(turn * (within - near) / op.period));
    out[at] = time >= op.begin && time < op.end ? op.height * strength : 0;
  }
};

template <class Device>
void Bursts::run(const Device& device, const Binding& io, Blend /*blend*/) const {
  device.each(io.outputs[0].extent(), Body{*this, io.clock, io.output(0)});
}

/// Clears its output, a frame of `lag` steps ago, where a restart lies between then and now.
struct ClearAfterRestart {
  static constexpr std::string_view name = "clear_after_restart";

  Index lag = 0;
  Index period = 1;

  struct Body {
    Index lag;
    Index period;
    const Clock* clock;
    View<float> out;

    GSYN_HOST_DEVICE void operator()(const Dims& at) const {
      if (clock->step % period < lag) out[at] = 0;
    }
  };

  template <class Device>
  void run(const Device& device, const Binding& io, Blend /*blend*/) const {
    device.each(io.outputs[0].extent(), Body{lag, period, io.clock, io.output(0)});
  }
};

/// Sets its output, one float, to 1 if its flat input has NaN or infinity.
struct FlagNotFinite {
  static constexpr std::string_view name = "flag_not_finite";

  struct Body {
    const float* in;
    float* flag;

    GSYN_HOST_DEVICE void operator()(const Dims& at) const {
      if (maths::not_finite_bits(in[at.f]) != 0) *flag = 1;
    }
  };

  template <class Device>
  void run(const Device& device, const Binding& io, Blend /*blend*/) const {
    device.each(io.inputs[0].extent(), Body{io.input(0).data(), io.output(0).data()});
  }
};

/// Writes a Clock to its output.
struct SetClock {
  static constexpr std::string_view name = "set_clock";

  Clock clock;

  struct Body {
    Clock clock;
    Clock* out;

    GSYN_HOST_DEVICE void operator()(const Dims& /*at*/) const { *out = clock; }
  };

  template <class Device>
  void run(const Device& device, const Binding& io, Blend /*blend*/) const {
    device.each({1, 1, 1, 1, 1}, Body{clock, io.output<Clock>(0).data()});
  }
};

}  // namespace gsyn
