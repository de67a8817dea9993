#pragma once

// The portable ops of a batch normalisation whose batch lies on several ranks. Each rank takes its FeatureTotals, the
// ranks add them up, and the other ops read the result.

#include <cmath>
#include <string_view>

#include "compute/ops/batch_norm.hpp"
#include "compute/ops/normalisation.hpp"

namespace gsyn {

/// Inputs: the activity x and, for a backward pass, the gradient dy. Output: the Totals of each feature, with a layout
/// that counts in Totals.
struct FeatureTotals {
  static constexpr std::string_view name = "feature_totals";
  static constexpr Index piece_cells = 1024;

  struct SumPiece {
    View<const float> x;
    View<const float> dy;
    const Clock* clock;
    Totals* pieces;

    template <class Team>
    GSYN_HOST_DEVICE void operator()(Index unit, const Team& team) const {
      const Dims& extent = x.extent();
      const Index first = unit / extent.f * piece_cells;
      const Index end = std::min(first + piece_cells, clock->live_batch * extent.cells());
      Totals own;
      for (Index cell = first + team.member; cell < end; cell += Team::size) {
        const Dims at = unravel(cell * extent.f + unit % extent.f, extent);
        const double value = x[at];
        const double gradient = dy.buffer != nullptr ? dy[at] : 0;
        own = own + Totals{1, value, value * value, gradient, gradient * value};
      }
      own = own.over(team);
      if (team.member == 0) pieces[unit] = own;
    }
  };

  struct JoinPieces {
    const Totals* pieces;
    Index count;
    Index features;
    Totals* out;

    template <class Team>
    GSYN_HOST_DEVICE void operator()(Index feature, const Team& team) const {
      Totals all;
      for (Index piece = team.member; piece < count; piece += Team::size)
        all = all + pieces[piece * features + feature];
      all = all.over(team);
      if (team.member == 0) out[feature] = all;
    }
  };

  static Index piece_count(const Dims& extent) { return ceil_div(extent.n * extent.cells(), piece_cells); }
  static Index scratch_bytes(const Signature& signature) {
    return piece_count(signature.inputs[0].extent) * signature.inputs[0].extent.f * Index{sizeof(Totals)};
  }

  template <class Device>
  static void run(const Device& device, const Binding& io, Blend /*blend*/) {
    const Dims& extent = io.inputs[0].extent();
    const Index count = piece_count(extent);
    auto* pieces = reinterpret_cast<Totals*>(io.scratch);
    device.teams(count * extent.f, 8 * piece_cells, SumPiece{io.input(0), io.input(1), io.clock, pieces});
    device.teams(extent.f, 8 * count, JoinPieces{pieces, count, extent.f, io.output<Totals>(0).data()});
  }
};

/// TrackMoments, with the Totals as its input.
struct TrackTotals {
  static constexpr std::string_view name = "track_totals";

  TrackMoments tracking;

  struct Body {
    TrackMoments tracking;
    const Totals* totals;
    float* means;
    float* variances;

    GSYN_HOST_DEVICE void operator()(const Dims& at) const {
      const Totals& all = totals[at.f];
      means[at.f] = static_cast<float>(tracking.moved(means[at.f], all.mean()));
      variances[at.f] = static_cast<float>(tracking.moved_variance(variances[at.f], all.variance(), all.count));
    }
  };

  template <class Device>
  void run(const Device& device, const Binding& io, Blend /*blend*/) const {
    device.each(io.outputs[0].extent(),
                Body{tracking, io.input<Totals>(0).data(), io.output(0).data(), io.output(1).data()});
  }
};

/// Input: the Totals of a backward pass. Outputs: the gradients of the scale and of the shift.
struct GradientsOfTotals {
  static constexpr std::string_view name = "gradients_of_totals";

  double epsilon = 0;

  struct Body {
    double epsilon;
    const Totals* totals;
    float* scales;
    float* shifts;
    Blend blend;

    GSYN_HOST_DEVICE void operator()(const Dims& at) const {
      const Totals& all = totals[at.f];
      blend.store(scales[at.f],
                  Normalisation{all.mean(), 1 / std::sqrt(all.variance() + epsilon), 1}.scale_gradient(all));
      blend.store(shifts[at.f], all.dy);
    }
  };

  template <class Device>
  void run(const Device& device, const Binding& io, Blend blend) const {
    device.each(io.outputs[0].extent(),
                Body{epsilon, io.input<Totals>(0).data(), io.output(0).data(), io.output(1).data(), blend});
  }
};

/// A BatchNorm in training or, with a gradient, its backward pass.
struct NormaliseByTotals {
  static constexpr std::string_view name = "normalise_by_totals";
  enum Input : std::size_t { activity, gradient, scale, shift, totals };

  double epsilon = 0;

  struct Body {
    double epsilon;
    View<const float> x;
    View<const float> dy;
    const float* scales;
    const float* shifts;
    const Totals* sums;
    View<float> out;
    Blend blend;

    GSYN_HOST_DEVICE void operator()(const Dims& at) const {
      const Totals& all = sums[at.f];
      const Normalisation own{all.mean(), 1 / std::sqrt(all.variance() + epsilon), scales[at.f]};
      const Affine<double> map = dy.buffer == nullptr ? own.forward(shifts[at.f]) : own.backward(all);
      blend.store(out[at], map.of(x[at]) + (dy.buffer == nullptr ? 0 : map.gain * dy[at]));
    }
  };

  template <class Device>
  void run(const Device& device, const Binding& io, Blend blend) const {
    device.each(io.outputs[0].extent(),
                Body{epsilon, io.input(activity), io.input(gradient), io.input(scale).data(), io.input(shift).data(),
                     io.input<Totals>(totals).data(), io.output(0), blend});
  }
};

}  // namespace gsyn
