#pragma once

// The ops with weights, taken one synapse at a time.

#include <string_view>

#include "compute/ops/kernel.hpp"
#include "compute/ops/linear.hpp"
#include "core/random.hpp"

namespace gsyn {

/// How a synapse that is not reliable passes activity on. Each draws anew on every step.
struct Release {
  RandomStream random;
  float probability = 1;
  /// If above 0, the activity is a rate, and the synapse passes on 1 with a chance of the rate times this.
  float rate_step = 0;

  GSYN_HOST_DEVICE float passed(float activity, const Clock& clock, Index batch_element, Index synapse) const {
    const float chance = rate_step > 0 ? activity * rate_step : probability;
    if (!random.chance(chance, clock.sample_step, clock.sample_of(batch_element), synapse)) return 0;
    return rate_step > 0 ? 1 : activity;
  }
};

/// A delivery with weights, through synapses that follow `release`. It has the operands of that delivery.
struct Released {
  static constexpr std::string_view name = "released";

  AnyOp delivery;
  Release release;

  void describe(OpTraits& traits) const;
};

/// A synapse into an output neuron. Its weight is at `row` and `column` of the weights, seen as a matrix.
struct Synapse {
  Dims from;
  Index row;
  Index column;
  Index number;  ///< distinct within a sample; seeded results rest on it

  GSYN_HOST_DEVICE float weight(const View<const float>& weights) const { return weights[{row, 0, 0, 0, column}]; }
};

/// The synapses of a convolution, a local connection, a matrix product, or the transpose of one.
class SynapseWalk {
 public:
  /// Whether `op` is one of those.
  static bool knows(const AnyOp& op);
  SynapseWalk(const AnyOp& op, const Dims& in, const Dims& out);

  bool transposed() const { return transposed_; }
  Index fan_in() const { return dense_ ? in_.per_sample() : conv_.window.taps() * in_.f / conv_.groups; }

  /// Calls visit(Synapse) for each synapse into the neuron `to`.
  template <class Visit>
  GSYN_HOST_DEVICE void into(const Dims& to, const Visit& visit) const {
    const Index neuron = cell_number(to, out_) * out_.f + to.f;
    if (dense_) return from_all(to, neuron, visit);
    const Index inputs = in_.f / conv_.groups;
    const Index outputs = out_.f / conv_.groups;
    const Index first_input = to.f / outputs * inputs;
    const Index own_output = to.f % outputs;
    const auto from_cell = [&](Index tap, Dims from) {
      const Index first_number = (neuron * conv_.window.taps() + tap) * inputs;
      const Index first_row = (local_ ? cell_number(from, in_) * in_.f : 0) + first_input;
      for (Index i = 0; i < inputs; ++i) {
        from.f = first_input + i;
        visit(transposed_ ? Synapse{from, first_row + i, tap * outputs + own_output, first_number + i}
                          : Synapse{from, local_ ? neuron : to.f, tap * inputs + i, first_number + i});
      }
    };
    if (transposed_) return conv_.window.for_each_output(to, in_, from_cell);
    conv_.window.for_each_input(to, in_, from_cell);
  }

 private:
  GSYN_HOST_DEVICE static Index cell_number(const Dims& at, const Dims& extent) {
    return (at.z * extent.y + at.y) * extent.x + at.x;
  }

  template <class Visit>
  GSYN_HOST_DEVICE void from_all(const Dims& to, Index neuron, const Visit& visit) const {
    for (Index cell = 0, source = 0; cell < in_.cells(); ++cell) {
      Dims from = unravel(cell, {1, in_.z, in_.y, in_.x, 1});
      for (from.n = to.n; from.f < in_.f; ++from.f, ++source) {
        const Index number = neuron * in_.per_sample() + source;
        visit(transposed_ ? Synapse{from, source, neuron, number} : Synapse{from, neuron, source, number});
      }
    }
  }

  Dims in_;
  Dims out_;
  Conv conv_;
  bool dense_;
  bool local_;
  bool transposed_;
};

}  // namespace gsyn
