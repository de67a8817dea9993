#pragma once

#include <cmath>
#include <string_view>

#include "compute/ops/kernel.hpp"

namespace gsyn {

/// A portable op that turns a training's batch statistics into (x − mean) · gain + offset. Inputs: the scale, the
/// shift, the mean and the unbiased variance. Outputs: those three arrays, for each neuron of a line of cells.
struct NormalisingMap {
  static constexpr std::string_view name = "normalising_map";

  double epsilon = 0;
  double factor = 1;  ///< of the whole result
  SampleSchedule schedule{};
  Index sample_values = 1;  ///< of one feature

  struct Body;
  template <class Device>
  void run(const Device& device, const Binding& io, Blend blend) const;
};

struct NormalisingMap::Body {
  NormalisingMap op;
  const Clock* clock;
  const float *scales, *shifts, *means, *variances;
  float *line_means, *gains, *offsets;
  Index features;

  GSYN_HOST_DEVICE void operator()(const Dims& at) const {
    const Index f = at.f % features;
    const auto count = static_cast<double>(op.schedule.live_batch(clock->step) * op.sample_values);
    line_means[at.f] = means[f];
    gains[at.f] =
        static_cast<float>(op.factor * scales[f] / std::sqrt(variances[f] * (count - 1) / count + op.epsilon));
    offsets[at.f] = static_cast<float>(op.factor * shifts[f]);
  }
};

template <class Device>
void NormalisingMap::run(const Device& device, const Binding& io, Blend /*blend*/) const {
  device.each(io.outputs[0].extent(),
              Body{*this, io.clock, io.input(0).data(), io.input(1).data(), io.input(2).data(), io.input(3).data(),
                   io.output(0).data(), io.output(1).data(), io.output(2).data(), io.inputs[0].extent().count()});
}

}  // namespace gsyn
