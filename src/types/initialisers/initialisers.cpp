#include "types/initialisers/initialisers.hpp"

#include <fmt/core.h>

#include <cmath>

namespace gsyn {
namespace {

InitialiserType constant() {
  const auto build = [](Params& params, const WeightShape&, const RandomStream&) -> WeightFormula {
    return Distribution{.centre = params.number("value")};
  };
  return {"constant",
          "The same value everywhere. A bare number in place of an initialiser means the same.",
          {Key::number("value", "The value of every element.")},
          build};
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
          {Key::number("low", "The lower bound of the values.").fallback("0"),
           Key::number("high", "The upper bound of the values.").fallback("1")},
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
          "Independent values, uniform within ±gain / √n, where n is the number of weights of each neuron. A gain of 1 "
          "gives PyTorch's default initialisation.",
          {Key::number("gain",
                       "The factor in the bounds ±gain / √n. A connection into a spiking layer usually needs 2 to 6 "
                       "for the neurons to start firing.")
               .non_negative()
               .fallback("1")},
          build};
}

Keys bound_keys() {
  return {
      Key::number("min", "The lower bound. A smaller draw is set to `min`, unless `redraw` is true.")
          .optional("no bound"),
      Key::number("max", "The upper bound. A larger draw is set to `max`, unless `redraw` is true.")
          .optional("no bound"),
      Key::boolean("redraw",
                   "With `true`, a value outside `min` and `max` is drawn again, which gives a truncated distribution.")
          .optional("false")};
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
          Keys{Key::number("mean", "The mean of the distribution.").fallback("0"),
               Key::number("std", "The standard deviation of the distribution.").non_negative().fallback("1")} +
              bound_keys(),
          build};
}

InitialiserType lognormal() {
  const auto build = [](Params& params, const WeightShape&, const RandomStream& random) {
    return bounded(params, random, Distribution::Kind::lognormal, "mu", "sigma");
  };
  return {"lognormal", "Independent values whose natural logarithm is normal. Their median is exp(mu).",
          Keys{Key::number("mu", "The mean of the values' natural logarithm.").fallback("0"),
               Key::number("sigma", "The standard deviation of the values' natural logarithm.")
                   .non_negative()
                   .fallback("1")} +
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
  return {
      "gaussian",
      "A Gaussian profile for a kernel: amplitude · exp(−r² / (2 · sigma²)), at r cells from the kernel's centre.",
      {Key::number("sigma",
                   "The standard deviation of the profile, in cells of the pre layer, or of the post layer for a "
                   "`conv_transpose`.")
           .positive(),
       Key::number("amplitude", "The weight at the kernel's centre or, with `normalise`, the sum of each kernel.")
           .fallback("1"),
       Key::boolean("normalise", "Scales each kernel so that its weights add up to `amplitude`.").fallback("false"),
       Key::boolean(
           "same_feature",
           "Connects each pre feature only to the post feature of the same number, and sets the other weights to 0.")
           .fallback("false")},
      build_gaussian};
}

}  // namespace

void add_initialisers(Registry& registry) {
  for (const auto& describe : {constant, uniform, fan_in, normal, lognormal, gaussian})
    registry.initialisers.add(describe());
}

}  // namespace gsyn
