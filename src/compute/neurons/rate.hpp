#pragma once

// Neurons whose activity is a function of their potential.

#include <cmath>
#include <limits>

#include "compute/neurons/basic.hpp"
#include "core/exponential.hpp"

namespace gsyn {

/// 0 up to the threshold, and then a line that rises until it meets A = V.
struct Threshold {
  float level = 0;
  float slope = 1;  ///< 1 is a soft threshold, the largest float a hard one, and anything between a firm one
  bool two_sided = false;

  /// The soft threshold, also for a negative level.
  GSYN_HOST_DEVICE float excess(float v) const {
    return v - clamped(v, choose(two_sided, -level, -std::numeric_limits<float>::infinity()), level);
  }

  GSYN_HOST_DEVICE float operator()(float v) const {
    const float ramp = excess(v) * slope;
    return choose(std::abs(ramp) < std::abs(v), ramp, v);
  }
};

struct Transfer {
  enum class Kind { linear, soft, threshold, sigmoid, piecewise };
  static constexpr int most_points = 16;

  Kind kind = Kind::linear;
  Threshold threshold{};  ///< of a sigmoid: its middle, and 1 over its width
  float least = -std::numeric_limits<float>::infinity();
  float most = std::numeric_limits<float>::infinity();
  std::array<std::array<float, 2>, most_points> points{};  ///< the last is repeated
  /// The slope and the intercept below the first point, and from the last on. With a slope of 0 it stays flat.
  std::array<std::array<float, 2>, 2> ends{};

  GSYN_HOST_DEVICE auto parameters() { return std::array{&threshold.level, &threshold.slope, &least, &most}; }

  GSYN_HOST_DEVICE float operator()(float v) const {
    float a = v;
    if (kind == Kind::soft) a = threshold.excess(v);
    if (kind == Kind::threshold) a = threshold(v);
    if (kind == Kind::sigmoid) a = 1 / (1 + Exponential::of((threshold.level - v) * threshold.slope).value());
    if (kind == Kind::piecewise) a = between_points(v);
    return a < least ? least : (a > most ? most : a);
  }

 private:
  GSYN_HOST_DEVICE float between_points(float v) const {
    float a = v < points[0][0] ? points[0][1] : points[most_points - 1][1];
    if (ends[0][0] != 0 && v < points[0][0]) a = ends[0][0] * v + ends[0][1];
    if (ends[1][0] != 0 && v >= points[most_points - 1][0]) a = ends[1][0] * v + ends[1][1];
    for (int i = 1; i < most_points; ++i) {
      const auto [from, from_a] = points[i - 1];
      const auto [to, to_a] = points[i];
      if (v >= from && v < to) a = from_a + (to_a - from_a) * ((v - from) / (to - from));
    }
    return a;
  }
};

struct RateNeuron : DrivenNeuron<0> {
  Transfer transfer;

  GSYN_HOST_DEVICE auto parameters() { return transfer.parameters(); }

  GSYN_HOST_DEVICE float step(const Channels& channels, State& /*state*/, const Site& /*site*/) const {
    return transfer(drive(channels));
  }
};

/// A rate neuron that keeps its potential, and can make it of its channels in other ways.
struct CombiningNeuron : DrivenNeuron<1> {
  enum class Kind { difference, product, quotient };

  Kind kind = Kind::difference;
  float power = 1;
  Transfer transfer;

  GSYN_HOST_DEVICE auto parameters() { return transfer.parameters(); }

  GSYN_HOST_DEVICE float step(const Channels& channels, State& state, const Site& /*site*/) const {
    float v = drive(channels);
    if (kind == Kind::product) v = channels[0] * channels[1];
    if (kind == Kind::quotient) v = channels[0] / channels[1];
    state[0] = power == 1 ? v : std::pow(v, power);
    return transfer(state[0]);
  }
};

struct LeakyIntegratorNeuron : DrivenNeuron<1> {
  float leak = 0;  ///< the share of V that is lost in a step
  float gain = 1;
  Transfer transfer;

  GSYN_HOST_DEVICE auto parameters() {
    const auto [level, slope, least, most] = transfer.parameters();
    return std::array{&leak, &gain, level, slope, least, most};
  }

  GSYN_HOST_DEVICE float step(const Channels& channels, State& state, const Site& /*site*/) const {
    state[0] += gain * drive(channels) - leak * state[0];
    return transfer(state[0]);
  }
};

}  // namespace gsyn
