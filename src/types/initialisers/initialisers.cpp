#include "types/initialisers/initialisers.hpp"

#include <fmt/core.h>

#include <cmath>

namespace gsyn {
namespace {

InitialiserType constant() {
  const auto build = [](Params& params, const WeightShape&, const RandomStream&) -> WeightFormula {
    return Distribution{.centre = params.number("value")};
  };
  return {
      "constant", "One value everywhere. A bare number means the same.", {Key::number("value", "The value.")}, build};
}

InitialiserType uniform() {
  const auto build = [](Params& params, const WeightShape&, const RandomStream& random) -> WeightFormula {
    const double low = params.number("low");
    const double high = params.number("high");
    if (high < low) params.fail("high", fmt::format("found {}, expected at least low, which is {}", high, low));
    return Distribution{Distribution::Kind::uniform, low, high - low, random};
  };
  return {"uniform",
          "Independent values, uniform between two bounds.",
          {Key::number("low", "The lower bound.").fallback("0"), Key::number("high", "The upper bound.").fallback("1")},
          build};
}

InitialiserType fan_in() {
  const auto build = [](Params& params, const WeightShape& shape, const RandomStream& random) -> WeightFormula {
    if (shape.stored.size() < 2)
      params.fail("type", "it is for the weights of a conv, a conv_transpose, a local or a dense");
    const double bound = params.number("gain") / std::sqrt(static_cast<double>(shape.row_length()));
    return Distribution{Distribution::Kind::uniform, -bound, 2 * bound, random};
  };
  return {"fan_in",
          "Uniform within ±gain / √n, for the n weights of each neuron. With a gain of 1, PyTorch's layers start so.",
          {Key::number("gain", "Spiking layers usually need 2 to 6 to start firing.").non_negative().fallback("1")},
          build};
}

Keys bound_keys() {
  return {Key::number("min", "Smaller draws become this.").optional("no bound"),
          Key::number("max", "Larger draws become this.").optional("no bound"),
          Key::boolean("redraw", "Draws a value beyond min or max again instead.").optional("false")};
}

WeightFormula bounded(const Params& params, const RandomStream& random, Distribution::Kind kind,
                      const std::string& centre, const std::string& spread) {
  Distribution made{kind, params.number(centre), params.number(spread), random};
  if (params.has("min")) made.least = params.number("min");
  if (params.has("max")) made.most = params.number("max");
  if (made.most < made.least)
    params.fail("max", fmt::format("found {}, expected at least min, which is {}", made.most, made.least));
  if (std::max(-made.lowest(), made.highest()) > std::numeric_limits<float>::max())
    params.fail(spread, fmt::format("found {}, expected one whose draws stay within float32's range", made.spread));
  made.redraws = params.has("redraw") && params.boolean("redraw");
  constexpr double least_share = 0.01;
  if (made.redraws && made.share_within() < least_share)
    params.fail("redraw", "fewer than 1% of the draws lie between min and max; expected wider bounds");
  return made;
}

InitialiserType normal() {
  const auto build = [](Params& params, const WeightShape&, const RandomStream& random) {
    return bounded(params, random, Distribution::Kind::normal, "mean", "std");
  };
  return {"normal", "Independent values from a normal distribution.",
          Keys{Key::number("mean", "The mean.").fallback("0"),
               Key::number("std", "The standard deviation.").non_negative().fallback("1")} +
              bound_keys(),
          build};
}

InitialiserType lognormal() {
  const auto build = [](Params& params, const WeightShape&, const RandomStream& random) {
    return bounded(params, random, Distribution::Kind::lognormal, "mu", "sigma");
  };
  return {"lognormal", "Independent values whose natural logarithm is normal. Their median is exp(mu).",
          Keys{Key::number("mu", "The mean of the logarithm.").fallback("0"),
               Key::number("sigma", "The standard deviation of the logarithm.").non_negative().fallback("1")} +
              bound_keys(),
          build};
}

// The profile is a product of one factor for each axis.
std::vector<double> gaussian_factors(const WindowAxis& axis, double sigma, bool normalise) {
  const auto distance = [&axis](Index tap) {
    return static_cast<double>((2 * tap - axis.kernel + 1) * axis.dilation) / 2;
  };
  // Relative to the nearest tap, a narrow profile on an even kernel does not underflow to 0 / 0.
  const double nearest = normalise ? distance(axis.kernel / 2) : 0;
  std::vector<double> factors;
  double sum = 0;
  for (Index tap = 0; tap < axis.kernel; ++tap) {
    factors.push_back(std::exp((nearest * nearest - distance(tap) * distance(tap)) / (2 * sigma * sigma)));
    sum += factors.back();
  }
  for (double& factor : factors) factor /= normalise ? sum : 1;
  return factors;
}

WeightFormula build_gaussian(Params& params, const WeightShape& shape, const RandomStream& /*random*/) {
  if (!shape.window)
    params.fail("type",
                "a Gaussian profile needs a kernel, so it is for the weights of a conv, a conv_transpose or a local");
  const bool same_feature = params.boolean("same_feature");
  if (same_feature && shape.in_features * shape.groups != shape.out_features) {
    params.fail("same_feature", fmt::format("found {} pre and {} post features, expected equal numbers",
                                            shape.in_features * shape.groups, shape.out_features));
  }
  std::array<std::vector<double>, spatial_axes> factors;
  for (int axis = 0; axis < spatial_axes; ++axis) {
    factors[axis] = gaussian_factors(shape.window->axes[axis], params.number("sigma"), params.boolean("normalise"));
  }
  return [=, kernel = Dims::of(1, shape.window->kernel(), 1), amplitude = params.number("amplitude")](Index index) {
    const Dims tap = unravel(index, kernel);
    const Index input = tap.n % shape.in_features;
    const Index output = tap.n / shape.in_features / shape.out_cells;
    if (same_feature && output % shape.in_features != input) return 0.0;
    return amplitude * factors[0][tap.z] * factors[1][tap.y] * factors[2][tap.x];
  };
}

InitialiserType gaussian() {
  return {"gaussian",
          "A Gaussian profile for a kernel: amplitude · exp(−r² / (2 · sigma²)), at r cells from the kernel's centre.",
          {Key::number("sigma", "The width, in cells of the pre layer.").positive(),
           Key::number("amplitude", "The value at the centre.").fallback("1"),
           Key::boolean("normalise", "Makes amplitude the sum of each kernel instead.").fallback("false"),
           Key::boolean("same_feature", "Connects each feature only to itself.").fallback("false")},
          build_gaussian};
}

}  // namespace

void add_initialisers(Registry& registry) {
  for (const auto& describe : {constant, uniform, fan_in, normal, lognormal, gaussian})
    registry.initialisers.add(describe());
}

}  // namespace gsyn
