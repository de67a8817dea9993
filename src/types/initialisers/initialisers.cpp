#include "types/initialisers/initialisers.hpp"

#include <fmt/core.h>

#include <cmath>
#include <numbers>

namespace gsyn {
namespace {

InitialiserType constant() {
  const auto build = [](Params& params, const WeightShape&, const RandomStream&) -> WeightFormula {
    return [value = params.number("value")](Index /*index*/) { return value; };
  };
  return {
      "constant", "One value everywhere. A bare number means the same.", {Key::number("value", "The value.")}, build};
}

InitialiserType uniform() {
  const auto build = [](Params& params, const WeightShape&, const RandomStream& random) -> WeightFormula {
    const double low = params.number("low");
    const double high = params.number("high");
    if (high < low) params.fail("high", fmt::format("found {}, expected at least low, which is {}", high, low));
    return [=](Index index) { return low + (high - low) * random.uniform_pair(index)[0]; };
  };
  return {"uniform",
          "Independent values, uniform between two bounds.",
          {Key::number("low", "The lower bound.").fallback("0"), Key::number("high", "The upper bound.").fallback("1")},
          build};
}

double standard_normal(const RandomStream& random, Index index) {
  const std::array<double, 2> u = random.uniform_pair(index);
  return std::sqrt(-2 * std::log(u[0])) * std::cos(2 * std::numbers::pi * u[1]);
}

Keys bound_keys() {
  return {Key::number("min", "Smaller draws become this.").optional("no bound"),
          Key::number("max", "Larger draws become this.").optional("no bound")};
}

// `of_normal` rises. `spread` is the key to blame where its draws could leave float32's range.
WeightFormula clipped(const Params& params, const RandomStream& random, const std::string& spread,
                      const std::function<double(double)>& of_normal) {
  const double least = params.has("min") ? params.number("min") : -HUGE_VAL;
  const double most = params.has("max") ? params.number("max") : HUGE_VAL;
  if (most < least) params.fail("max", fmt::format("found {}, expected at least min, which is {}", most, least));
  const auto value_at = [=](double normal) { return std::clamp(of_normal(normal), least, most); };
  constexpr double farthest_deviations = 9;
  if (std::max(-value_at(-farthest_deviations), value_at(farthest_deviations)) > std::numeric_limits<float>::max())
    params.fail(spread,
                fmt::format("found {}, expected one whose draws stay within float32's range", params.number(spread)));
  return [=](Index index) { return value_at(standard_normal(random, index)); };
}

InitialiserType normal() {
  const auto build = [](Params& params, const WeightShape&, const RandomStream& random) {
    return clipped(params, random, "std", [mean = params.number("mean"), deviation = params.number("std")](double z) {
      return mean + deviation * z;
    });
  };
  return {"normal", "Independent values from a normal distribution.",
          Keys{Key::number("mean", "The mean.").fallback("0"),
               Key::number("std", "The standard deviation.").non_negative().fallback("1")} +
              bound_keys(),
          build};
}

InitialiserType lognormal() {
  const auto build = [](Params& params, const WeightShape&, const RandomStream& random) {
    return clipped(params, random, "sigma", [mu = params.number("mu"), sigma = params.number("sigma")](double z) {
      return std::exp(mu + sigma * z);
    });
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
  for (const auto& describe : {constant, uniform, normal, lognormal, gaussian}) registry.initialisers.add(describe());
}

}  // namespace gsyn
