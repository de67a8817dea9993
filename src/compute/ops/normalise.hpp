#pragma once

#include <string_view>

#include "compute/ops/learning.hpp"
#include "compute/ops/movement.hpp"
#include "compute/ops/weight_norm.hpp"

namespace gsyn {

/// A portable op that brings the weights of each neuron, in its output, to a norm. Where weights are shared between
/// cells, a feature stands for its neurons.
struct Normalise {
  static constexpr std::string_view name = "normalise";

  WeightNorm norm;
  bool clips = false;  ///< whether it sets negative weights to 0 instead
  Pairing pairing{};
  bool per_wide = false;  ///< the side of the pairing whose neurons own the weights
  /// For a local connection: the extents of its layers, and what its pre layer's halo repeats.
  Dims wide{};
  Dims narrow{};
  FoldHalo halo{};

  struct Body;

  template <class Device>
  void run(const Device& device, const Binding& io, Blend blend) const;

  void describe(OpTraits& traits) const;
};

struct Normalise::Body {
  Normalise op;
  float* weights;
  Index rows;
  Index taps;
  Index inputs;

  Index units() const {
    if (!op.per_wide) return rows;
    return op.pairing.local ? op.wide.per_sample() : inputs * op.pairing.conv.groups;
  }

  // Each member takes its share of the unit's weights.
  template <class Team, class Visit>
  GSYN_HOST_DEVICE void for_each_weight(Index unit, const Team& team, const Visit& visit) const {
    const auto along = [&](Index first, Index count, Index stride) {
      for (Index i = team.member; i < count; i += Team::size) visit(weights[first + i * stride]);
    };
    const Index length = taps * inputs;
    if (!op.per_wide) return along(unit * length, length, 1);
    const Index groups = op.pairing.conv.groups;
    if (!op.pairing.local)
      return along(unit / inputs * (rows / groups) * length + unit % inputs, rows / groups * taps, inputs);
    const Dims neuron = unravel(unit, op.wide);
    const Index outputs = op.narrow.f / groups;
    op.halo.for_each_copy(neuron, op.wide, [&](const Dims& copy) {
      op.pairing.conv.window.for_each_output(copy, op.narrow, [&](Index tap, const Dims& to) {
        const Index row =
            ((to.z * op.narrow.y + to.y) * op.narrow.x + to.x) * op.narrow.f + neuron.f / inputs * outputs;
        along(row * length + tap * inputs + neuron.f % inputs, outputs, length);
      });
    });
  }

  template <class Team>
  GSYN_HOST_DEVICE void operator()(Index unit, const Team& team) const {
    if (op.clips) return for_each_weight(unit, team, [](float& w) { w = w < 0 ? 0 : w; });
    WeightSums sums;
    for_each_weight(unit, team, [&sums](double w) { sums.add(w); });
    for_each_weight(unit, team, op.norm.map(sums.over(team)));
  }
};

template <class Device>
void Normalise::run(const Device& device, const Binding& io, Blend /*blend*/) const {
  const Dims& extent = io.outputs[0].extent();
  const Body body{*this, io.output(0).data(), extent.n, extent.cells(), extent.f};
  device.teams(body.units(), 4 * ceil_div(extent.count(), body.units()), body);
}

}  // namespace gsyn
