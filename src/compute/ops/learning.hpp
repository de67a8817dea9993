#pragma once

// The portable ops from which learning rules are made. All operands but a layer's own activity are packed.

#include <limits>
#include <string_view>

#include "compute/ops/kernel.hpp"
#include "compute/ops/linear.hpp"
#include "compute/ops/packed.hpp"
#include "core/decay.hpp"

namespace gsyn {

/// Input: a layer's activity. Outputs: a copy of it, in which the spare elements of a short batch are 0, and
/// optionally a trace: the sum of the earlier copies, each times `decay` for every step since.
struct FollowActivity {
  static constexpr std::string_view name = "follow_activity";

  float decay = 0;
  bool traces_this_step = false;
  float spike = 0;  ///< the value of a set bit, or 0 where the activity is stored as floats

  void describe(OpTraits& traits) const;

  struct Body {
    float decay;
    bool traces_this_step;
    const Clock* clock;
    View<const float> activity;
    View<float> copy;
    View<float> trace;
    float spike = 0;

    GSYN_HOST_DEVICE float activity_at(const Dims& at) const {
      if (spike == 0) return activity[at];
      const PackedReader bits{reinterpret_cast<const std::uint32_t*>(activity.buffer)};
      return bits.count(activity.layout.at(at)) != 0 ? spike : 0;
    }

    GSYN_HOST_DEVICE void operator()(const Dims& at) const {
      const bool live = at.n < clock->live_batch;
      const float now = live ? activity_at(at) : 0;
      if (trace.buffer != nullptr) {
        const float past = live ? trace[at] + (traces_this_step ? 0 : copy[at]) : 0;
        trace[at] = decayed(past, decay) + (traces_this_step ? now : 0);
      }
      copy[at] = now;
    }
  };

  template <class Device>
  void run(const Device& device, const Binding& io, Blend /*blend*/) const {
    device.each(io.outputs[0].extent(),
                Body{decay, traces_this_step, io.clock, io.input(0), io.output(0), io.optional_output(1), spike});
  }
};

/// How the synapses of a connection with weights pair its neurons, as a window over the wide side for each cell of
/// the narrow side. A matrix product has one cell on each.
struct Pairing {
  Conv conv{};
  bool flattens = false;
  bool local = false;
  bool pre_is_wide = true;

  /// Takes an op whose traits have one.
  static Pairing of(const AnyOp& op);

  Layout side(const Layout& packed) const {
    const Layout flat = Layout::nhwc({packed.extent.n, 1, 1, 1, packed.extent.per_sample()});
    return flattens ? Layout{flat.extent, flat.stride, packed.offset, packed.frame} : packed;
  }
  View<const float> wide(const Binding& io) const { return viewed(io.input(pre_is_wide ? 0 : 1)); }
  View<const float> narrow(const Binding& io) const { return viewed(io.input(pre_is_wide ? 1 : 0)); }

 private:
  View<const float> viewed(const View<const float>& view) const { return view.with(side(view.layout)); }
};

/// For each weight, the sum of pre · post over its synapses and the batch. Inputs: a value for each pre neuron, with
/// the connection's reach, and one for each post neuron. Output: the weights' layout or, if it is `per_element`, one
/// of those after another.
struct Correlate {
  static constexpr std::string_view name = "correlate";

  Pairing pairing;
  bool per_element = false;
  /// Two more inputs may be a second pair of sides, whose sums are then added to the output times this.
  double second_factor = 0;

  /// Calls visit(binding, blend) for each pair, with only its inputs.
  template <class Visit>
  void for_each_pair(const Binding& io, Blend blend, const Visit& visit) const {
    for (std::size_t first = 0; first < io.inputs.size(); first += 2) {
      Binding pair = io;
      pair.inputs = {io.inputs[first], io.inputs[first + 1]};
      visit(pair, first == 0 ? blend : Blend{second_factor, 1});
    }
  }

  /// The terms that one row of the output sums.
  struct Terms {
    Range elements;
    Range cells;
    Index feature = 0;
    Index first_input = 0;
  };

  GSYN_HOST_DEVICE Terms terms(Index row, const Dims& wide, const Dims& narrow) const {
    const Index rows = pairing.local ? narrow.per_sample() : narrow.f;
    const Index element = row / rows;
    const Index cell = row % rows / narrow.f;
    const Index feature = row % narrow.f;
    const Index groups = pairing.conv.groups;
    Terms found{{0, narrow.n}, {0, narrow.cells()}, feature, feature / (narrow.f / groups) * (wide.f / groups)};
    if (per_element) found.elements = {element, element + 1};
    if (pairing.local) found.cells = {cell, cell + 1};
    return found;
  }

  void describe(OpTraits& traits) const;

  struct Body;

  template <class Device>
  void run(const Device& device, const Binding& io, Blend blend) const;
};

struct Correlate::Body {
  Correlate op;
  View<const float> wide;
  View<const float> narrow;
  View<float> out;
  Blend blend;

  GSYN_HOST_DEVICE void operator()(const Dims& weight) const {
    const Terms terms = op.terms(weight.n, wide.extent(), narrow.extent());
    const Window& window = op.pairing.conv.window;
    double sum = 0;
    for (Index cell = terms.cells.begin; cell < terms.cells.end; ++cell) {
      Dims to = unravel(cell * narrow.extent().f + terms.feature, narrow.extent());
      Dims from{0, window.z().cell(to.z, weight.z), window.y().cell(to.y, weight.y), window.x().cell(to.x, weight.x),
                terms.first_input + weight.f};
      if (!wide.extent().holds_cell(from)) continue;
      for (Index element = terms.elements.begin; element < terms.elements.end; ++element) {
        from.n = to.n = element;
        sum += static_cast<double>(wide[from]) * narrow[to];
      }
    }
    blend.store(out[weight], sum);
  }
};

template <class Device>
void Correlate::run(const Device& device, const Binding& io, Blend blend) const {
  for_each_pair(io, blend, [&](const Binding& pair, Blend own) {
    device.each(io.outputs[0].extent(), Body{*this, pairing.wide(pair), pairing.narrow(pair), io.output(0), own});
  });
}

/// Adds each batch element's eligibility, times its reward, to the pending change, and then lets it decay. Input: one
/// reward for each element. Outputs: the pending change, and the eligibilities.
struct GateByReward {
  static constexpr std::string_view name = "gate_by_reward";

  float decay = 0;

  struct Body {
    float decay;
    const Clock* clock;
    View<const float> rewards;
    View<float> pending;
    float* eligibilities;

    GSYN_HOST_DEVICE void operator()(const Dims& at) const {
      double sum = pending[at];
      for (Index element = 0; element < rewards.extent().n; ++element) {
        float& eligibility = eligibilities[element * pending.extent().count() + pending.layout.at(at)];
        if (element < clock->live_batch) sum += static_cast<double>(rewards[{element}]) * eligibility;
        eligibility = decayed(eligibility, decay);
      }
      pending[at] = static_cast<float>(sum);
    }
  };

  template <class Device>
  void run(const Device& device, const Binding& io, Blend /*blend*/) const {
    const Dims& extent = io.outputs[0].extent();
    device.each(extent, Body{decay, io.clock, io.input(0), io.output(0), io.output(1).data()});
  }
};

/// Makes the pending sums the change that is due. Outputs: the sums, and optionally their counts, which it divides by
/// and clears, and the change that is kept back for the next time.
struct SettleChange {
  static constexpr std::string_view name = "settle_change";

  /// The sums are multiplied by `fading` once after the first change, and again after every `fading_changes` more.
  double fading = 1;
  Index fading_changes = 1;
  Index period = 1;

  void describe(OpTraits& traits) const;

  struct Body;
  template <class Device>
  void run(const Device& device, const Binding& io, Blend blend) const;
};

struct SettleChange::Body {
  SettleChange op;
  const Clock* clock;
  View<float> sums;
  View<float> counts;
  View<float> kept;

  GSYN_HOST_DEVICE void operator()(const Dims& at) const {
    double change = sums[at];
    if (op.fading != 1)
      change *= std::pow(op.fading, static_cast<double>(ceil_div(clock->step / op.period, op.fading_changes)));
    if (counts.buffer != nullptr) {
      change = counts[at] > 0.5F ? change / counts[at] : 0;
      counts[at] = 0;
    }
    sums[at] = kept.buffer == nullptr ? static_cast<float>(change) : kept[at];
    if (kept.buffer != nullptr) kept[at] = static_cast<float>(change);
  }
};

template <class Device>
void SettleChange::run(const Device& device, const Binding& io, Blend /*blend*/) const {
  device.each(io.outputs[0].extent(),
              Body{*this, io.clock, io.output(0), io.optional_output(1), io.optional_output(2)});
}

/// Adds the pending changes to the weights, and clears them.
struct ChangeWeights {
  static constexpr std::string_view name = "change_weights";

  /// With a `pending_loss`, the bounds are soft: each change is scaled by the room that the weight has left for it.
  /// Without momentum there is no `velocity`.
  enum Output : std::size_t { weights, pending, pending_loss, velocity };

  float momentum = 0;
  float decay = 0;
  float least = -std::numeric_limits<float>::infinity();
  float most = std::numeric_limits<float>::infinity();
  float l1_decay = 0;  ///< what a change takes off each weight's size

  GSYN_HOST_DEVICE float softened(float weight, float gain, float loss) const {
    return gain * (most - weight) + loss * (weight - least);
  }
  GSYN_HOST_DEVICE float bounded(float weight) const {
    return weight < least ? least : (weight > most ? most : weight);
  }

  struct Body;

  template <class Device>
  void run(const Device& device, const Binding& io, Blend blend) const;
};

struct ChangeWeights::Body {
  ChangeWeights op;
  View<float> values;
  float* gains;
  float* losses;
  float* velocities;

  GSYN_HOST_DEVICE void operator()(const Dims& at) const {
    const Index i = values.layout.at(at);
    const float weight = values.buffer[i];
    float change = gains[i];
    gains[i] = 0;
    if (losses != nullptr) {
      change = op.softened(weight, change, losses[i]);
      losses[i] = 0;
    }
    change -= op.decay * weight;
    change -= weight < -op.l1_decay ? -op.l1_decay : (weight > op.l1_decay ? op.l1_decay : weight);
    if (velocities != nullptr) velocities[i] = change += decayed(velocities[i], op.momentum);
    values.buffer[i] = op.bounded(weight + change);
  }
};

template <class Device>
void ChangeWeights::run(const Device& device, const Binding& io, Blend /*blend*/) const {
  device.each(io.outputs[weights].extent(),
              Body{*this, io.output(weights), io.output(pending).buffer, io.optional_output(pending_loss).buffer,
                   io.optional_output(velocity).buffer});
}

}  // namespace gsyn
