#pragma once

// The portable ops that reduce a layer's array to what a probe or a controller needs.

#include <cmath>
#include <limits>
#include <string_view>

#include "compute/ops/kernel.hpp"
#include "compute/ops/term.hpp"

namespace gsyn {

/// Calls visit(value, neuron) for the neurons `first`, `first + stride`, … below `end` of one batch element.
template <class Visit>
GSYN_HOST_DEVICE void for_each_value(const View<const float>& view, Index element, Index first, Index end, Index stride,
                                     const Visit& visit) {
  const Dims& extent = view.extent();
  for (Index neuron = first; neuron < end;) {
    Dims at = unravel(neuron, extent);
    at.n = element;
    for (; at.f < extent.f && neuron < end; at.f += stride, neuron += stride) visit(view[at], neuron);
  }
}

/// An input that replaces a number, with a value for each neuron of a sample or of a line.
struct Setting {
  const float* values = nullptr;
  Index length = 1;

  /// It is absent where the input is, or the list ends before it.
  static Setting of(const Binding& io, std::size_t input) {
    if (input >= io.inputs.size() || io.inputs[input].buffer == nullptr) return {};
    return {io.input(input).data(), io.inputs[input].extent().count()};
  }
  GSYN_HOST_DEVICE float or_else(float number, Index neuron) const {
    return values == nullptr ? number : values[neuron % length];
  }
};

/// The figures of each batch element, summed in double and in a fixed order. Inputs: the array, and a Setting for
/// `level` and for `slope`. Output: [batch, figures], packed.
struct Measure {
  static constexpr std::string_view name = "measure";

  enum Figure : int { mean, deviation, minimum, maximum, l0, l1, l2, energy, figure_count };

  /// The energy is half the sum of the squares, unless it is the cost that a Threshold of this level and slope
  /// minimises.
  bool is_cost = false;
  float level = 0;
  float slope = 1;
  float floor = 0;  ///< l0 counts the sizes above it
  /// The figures that something reads.
  enum class Wanted { all, energy, norms } wanted = Wanted::all;

  static Measure half_squares() { return {.wanted = Wanted::energy}; }
  static Measure cost_of(float level, float slope) { return {true, level, slope, 0, Wanted::energy}; }
  static Dims figures_of(Index batch) { return {batch, 1, 1, 1, figure_count}; }
  Term energy_term() const { return is_cost ? Term{Term::cost, level, 1 - 1 / slope} : Term{Term::square, 0, 0, 0.5}; }
  void describe(OpTraits& traits) const;

  struct Sums {
    double sum = 0;
    double sizes = 0;
    double squares = 0;
    double nonzero = 0;
    double cost = 0;
    double most = -std::numeric_limits<double>::infinity();
    double most_negated = -std::numeric_limits<double>::infinity();

    GSYN_HOST_DEVICE Sums operator+(const Sums& other) const {
      return {sum + other.sum,
              sizes + other.sizes,
              squares + other.squares,
              nonzero + other.nonzero,
              cost + other.cost,
              most > other.most ? most : other.most,
              most_negated > other.most_negated ? most_negated : other.most_negated};
    }
    template <class Team>
    GSYN_HOST_DEVICE Sums over(const Team& team) const {
      return {team.sum(sum),  team.sum(sizes), team.sum(squares),     team.sum(nonzero),
              team.sum(cost), team.max(most),  team.max(most_negated)};
    }
  };

  static constexpr Index piece_length = 1024;

  struct SumPiece {
    bool is_cost;
    float level;
    float slope;
    float floor;
    Setting levels;
    Setting slopes;
    View<const float> in;
    bool is_packed;
    Index pieces;
    Sums* sums;

    GSYN_HOST_DEVICE double cost(double size, Index neuron) const {
      const float own_level = levels.or_else(level, neuron);
      const float own_slope = slopes.or_else(slope, neuron);
      // The cost bends down until it is flat, where the ramp meets A = V.
      const double bend = 1 - 1 / static_cast<double>(own_slope);
      const double capped = size * bend > own_level ? own_level / bend : size;
      return capped * (own_level - bend * capped / 2);
    }

    template <class Team>
    GSYN_HOST_DEVICE void operator()(Index unit, const Team& team) const {
      const Index first = unit % pieces * piece_length;
      const Index end = std::min(first + piece_length, in.extent().per_sample());
      Sums own;
      const auto add = [&](double value, Index neuron) {
        const double size = std::abs(value);
        const bool active = !(size <= floor);
        own = own + Sums{value, size,  size * size, active ? 1.0 : 0.0, is_cost && active ? cost(size, neuron) : 0,
                         value, -value};
      };
      // A GPU must have many loads on their way at once.
      constexpr Index together = 16;
      Index next = first + team.member;
      for (; is_packed && next + (together - 1) * Team::size < end; next += together * Team::size) {
        const float* values = &in[{unit / pieces}] + next;
        std::array<float, together> held;
        for (Index i = 0; i < together; ++i) held[i] = values[i * Team::size];
        for (Index i = 0; i < together; ++i) add(held[i], next + i * Team::size);
      }
      for_each_value(in, unit / pieces, next, end, Team::size, add);
      own = own.over(team);
      if (team.member == 0) sums[unit] = own;
    }
  };

  struct JoinPieces {
    bool is_cost;
    const Sums* sums;
    Index pieces;
    double count;
    float* figures;

    template <class Team>
    GSYN_HOST_DEVICE void operator()(Index element, const Team& team) const {
      Sums all;
      for (Index piece = team.member; piece < pieces; piece += Team::size) all = all + sums[element * pieces + piece];
      all = all.over(team);
      if (team.member != 0) return;
      const double average = all.sum / count;
      const double variance = all.most == -all.most_negated ? 0 : all.squares / count - average * average;
      const std::array<double, figure_count> found{average,
                                                   std::sqrt(variance < 0 ? 0 : variance),
                                                   -all.most_negated,
                                                   all.most,
                                                   all.nonzero,
                                                   all.sizes,
                                                   std::sqrt(all.squares),
                                                   is_cost ? all.cost : all.squares / 2};
      for (int i = 0; i < figure_count; ++i) figures[element * figure_count + i] = static_cast<float>(found[i]);
    }
  };

  static Index scratch_bytes(const Signature& signature) {
    const Dims& extent = signature.inputs[0].extent;
    return extent.n * ceil_div(extent.per_sample(), piece_length) * Index{sizeof(Sums)};
  }

  template <class Device>
  void run(const Device& device, const Binding& io, Blend /*blend*/) const {
    const Dims& extent = io.inputs[0].extent();
    const Index pieces = ceil_div(extent.per_sample(), piece_length);
    auto* sums = reinterpret_cast<Sums*>(io.scratch);
    device.teams(extent.n * pieces, 8 * piece_length,
                 SumPiece{is_cost, level, slope, floor, Setting::of(io, 1), Setting::of(io, 2), io.input(0),
                          io.inputs[0].layout.has_packed_samples(), pieces, sums});
    device.teams(extent.n, 8 * pieces,
                 JoinPieces{is_cost, sums, pieces, static_cast<double>(extent.per_sample()), io.output(0).data()});
  }
};

/// The l0, l1 and l2 of a Measure. Inputs: parts of each sample's count, of its sum of sizes and of its sum of squares.
struct JoinNorms {
  static constexpr std::string_view name = "join_norms";

  struct Body {
    std::array<View<const float>, 3> parts;
    View<float> figures;

    template <class Team>
    GSYN_HOST_DEVICE void operator()(Index unit, const Team& team) const {
      const View<const float>& own = parts[unit % 3];
      double sum = 0;
      for (Index i = team.member; i < own.extent().f; i += Team::size) sum += own[{unit / 3, 0, 0, 0, i}];
      sum = team.sum(sum);
      const Index figure = Measure::l0 + unit % 3;
      if (team.member == 0)
        figures[{unit / 3, 0, 0, 0, figure}] = static_cast<float>(figure == Measure::l2 ? std::sqrt(sum) : sum);
    }
  };

  template <class Device>
  static void run(const Device& device, const Binding& io, Blend /*blend*/) {
    const Dims& parts = io.inputs[0].extent();
    device.teams(3 * parts.n, parts.f, Body{{io.input(0), io.input(1), io.input(2)}, io.output(0)});
  }
};

/// Adds its input to its packed output. Unlike a Copy, it takes the steps of a block one after another.
struct Accumulate {
  static constexpr std::string_view name = "accumulate";
  static constexpr bool takes_blocks = true;

  static constexpr Index piece_length = 32;

  struct Body {
    View<const float> in;
    float* sums;
    Index steps;
    bool is_packed;

    template <class Team>
    GSYN_HOST_DEVICE void operator()(Index piece, const Team& team) const {
      const Index first = piece * piece_length + team.member;
      const Index count = in.extent().count();
      // A GPU must have many loads on their way at once.
      constexpr Index together = Team::size > 1 ? 64 : 1;
      if (is_packed && (piece + 1) * piece_length <= count)
        return add<piece_length / Team::size, together>(in.data() + first, sums + first);
      for (Index i = first; i < std::min(first - team.member + piece_length, count); i += Team::size)
        add<1, together>(&in[unravel(i, in.extent())], sums + i);
    }

    template <Index Count, Index Steps>
    GSYN_HOST_DEVICE void add(const float* values, float* out) const {
      std::array<float, Count> own;
      for (Index i = 0; i < Count; ++i) own[i] = out[i];
      for (Index first = 0; first < steps; first += Steps) {
        std::array<float, Count * Steps> held;
        for (Index i = 0; i < Count * Steps; ++i)
          held[i] = first + i / Count < steps ? values[(first + i / Count) * in.layout.frame + i % Count] : 0;
        for (Index i = 0; i < Count * Steps; ++i) own[i % Count] += held[i];
      }
      for (Index i = 0; i < Count; ++i) out[i] = own[i];
    }
  };

  template <class Device>
  static void run(const Device& device, const Binding& io, Blend /*blend*/) {
    const View<const float> in = io.input(0);
    device.teams(ceil_div(in.extent().count(), piece_length), piece_length * io.steps / 4,
                 Body{in, io.output(0).data(), io.steps, in.layout.is_nhwc()});
  }
};

/// A flag for each neuron whose value is not zero. Queues carry floats, so each of the output's is a whole number with
/// the flags of 24 neurons, from the lowest bit up.
struct PackFlags {
  static constexpr std::string_view name = "pack_flags";
  static constexpr Index per_word = 24;
  static constexpr bool takes_blocks = true;

  static Dims words_of(const Dims& layer) { return {layer.n, 1, 1, 1, ceil_div(layer.per_sample(), per_word)}; }
  static void describe(OpTraits& traits);

  struct Body {
    View<const float> in;
    View<float> out;
    bool has_packed_samples;

    /// The position's z is the step.
    GSYN_HOST_DEVICE void operator()(const Dims& at) const {
      const Index first = at.f * per_word;
      const Index end = std::min(first + per_word, in.extent().per_sample());
      unsigned flags = 0;
      if (has_packed_samples && end == first + per_word) {
        const float* values = &in.at_step(at.z)[{at.n}] + first;
        for (unsigned i = 0; i < per_word; ++i) flags |= values[i] != 0 ? 1U << i : 0U;
      } else {
        for_each_value(in.at_step(at.z), at.n, first, end, 1,
                       [&](float value, Index neuron) { flags |= (value != 0 ? 1U : 0U) << (neuron - first); });
      }
      out.at_step(at.z)[{at.n, 0, 0, 0, at.f}] = static_cast<float>(flags);
    }
  };

  template <class Device>
  static void run(const Device& device, const Binding& io, Blend /*blend*/) {
    const Dims& words = io.outputs[0].extent();
    device.each({words.n, io.steps, 1, 1, words.f},
                Body{io.input(0), io.output(0), io.inputs[0].layout.has_packed_samples()});
  }
};

/// Lengthens each batch element's time step while its energy does not rise. Inputs: the Measure of the error and of the
/// code. Outputs: the time scale of each element, and its Memory, which starts at 0.
struct AdaptTimeScale {
  static constexpr std::string_view name = "adapt_time_scale";

  enum Memory : int { last_energy, last_cost, memory_count };

  float growth = 1;
  float most = 1;
  bool error_lags = false;  ///< whether a step's error is that of the previous step's code

  struct Body;

  template <class Device>
  void run(const Device& device, const Binding& io, Blend blend) const;
};

struct AdaptTimeScale::Body {
  AdaptTimeScale op;
  View<const float> error;
  View<const float> code;
  View<float> scales;
  View<float> memory;

  GSYN_HOST_DEVICE void operator()(const Dims& at) const {
    float* kept = &memory[at];
    const float cost = (&code[at])[Measure::energy];
    const float energy = (&error[at])[Measure::energy] + (op.error_lags ? kept[last_cost] : cost);
    const bool rose = kept[last_energy] > 0 && energy > kept[last_energy];
    // An overshoot wakes many neurons, and then even half of the step that caused it can be far too long.
    scales[at] = rose ? 1.0F : std::min(scales[at] * op.growth, op.most);
    kept[last_energy] = energy;
    kept[last_cost] = cost;
  }
};

template <class Device>
void AdaptTimeScale::run(const Device& device, const Binding& io, Blend /*blend*/) const {
  device.each(io.outputs[0].extent(), Body{*this, io.input(0), io.input(1), io.output(0), io.output(1)});
}

}  // namespace gsyn
