// Values at the edges, against answers worked out by hand.

#include <gmock/gmock.h>

#include "families.hpp"

namespace gsyn::test {
namespace {

using enum ElementType;
using ::testing::ElementsAre;

constexpr double nan = std::numeric_limits<double>::quiet_NaN();
constexpr double infinity = std::numeric_limits<double>::infinity();

// A line of cells, with the same value in each feature.
Array line(const std::vector<double>& cells, Index features = 1) {
  Array array{{{1, features, std::ssize(cells)}, Format::nchw}};
  for (std::size_t i = 0; i < array.values.size(); ++i) array.values[i] = cells[i % cells.size()];
  return array;
}

Array one_cell(const std::vector<double>& features) { return {{{1, std::ssize(features)}, Format::nchw}, features}; }

Options window(double kernel, double stride) {
  return {{{"kernel", {kernel}}, {"stride", {stride}}, {"dilation", {1}}, {"before", {0}}, {"after", {0}}}};
}

class ValueTest : public OpsTest {
 protected:
  Arrays outputs(const std::string& name, std::size_t pass, const Case& problem, ElementType type = float32) {
    Context context = make_context();
    return run(backend(), context, family(name), family(name).passes.at(pass), problem, {type});
  }

  void expect_maxima(const std::string& flag, const std::vector<double>& x, const std::vector<double>& y,
                     const std::vector<double>& winners) {
    Options options = window(3, 2);
    options.lists[flag] = {1};
    for (const ElementType type : floating_types) {
      for (const Index features : {1, 8}) {
        SCOPED_TRACE(std::string(element_name(type)) + ", " + std::to_string(features) + " features");
        const Case problem{options, {{"x", line(x, features)}}};
        EXPECT_TRUE(agrees(outputs("max_pool", 0, problem, type).at("y"), line(y, features), type));
        const Arrays both = outputs("max_pool", 1, problem, type);
        EXPECT_TRUE(agrees(both.at("y"), line(y, features), type));
        EXPECT_TRUE(agrees(both.at("winners"), line(winners, features), int32));
      }
    }
  }
};

TEST_P(ValueTest, TiesGoToTheFirstOrTheLast) {
  expect_maxima("", {1, 0, 1, 1, 0, 0, 0}, {1, 1, 0}, {0, 2, 4});
  expect_maxima("last_tie", {1, 0, 1, 1, 0, 0, 0}, {1, 1, 0}, {2, 3, 6});
}

TEST_P(ValueTest, NanPropagatesOnRequest) {
  expect_maxima("", {nan, -2, -3, nan, 5, 7, nan}, {-2, 5, 7}, {1, 4, 5});
  expect_maxima("propagate_nan", {nan, -2, -3, 9, 5, nan, infinity}, {nan, 9, nan}, {0, 3, 5});
}

TEST_P(ValueTest, IntegerSumsAreExactAndSaturate) {
  EXPECT_THAT(outputs("sum_pool", 0, {window(2, 2), {{"x", line({100, 100, -100, -100, 3, 4})}}}, int8).at("y").values,
              ElementsAre(127, -128, 7));
  EXPECT_THAT(outputs("sum_pool", 0, {window(2, 2), {{"x", line({0x1p30, 1, 0x1p30, 0x1p30})}}}, int32).at("y").values,
              ElementsAre(0x1p30 + 1, 0x1p31 - 1));
  Case product{window(1, 1), {{"x", line({127}, 5001)}, {"weights", line({-127}, 5001)}}};
  product.options.lists["groups"] = {1};
  EXPECT_THAT(outputs("conv", 0, product, int8).at("y").values, ElementsAre(-127 * 127 * 5001));
}

TEST_P(ValueTest, LpPoolingNeitherOverflowsNorVanishes) {
  for (const double power : {1.0, 2.0, 5.0, 300.0, 1e16}) {
    for (const double unit : {0x1p-100, 1.0, 0x1p100}) {
      SCOPED_TRACE("power " + std::to_string(power) + ", 2^" + std::to_string(std::ilogb(unit)));
      const Case problem{{{{"power", {power}}, {"width", {2}}, {"stride", {2}}}},
                         {{"x", one_cell({unit, -unit, 0, 0, 0, -unit, 0, 0})}, {"dy", one_cell({1, 1, 1, 1})}}};
      const double norm = std::pow(2, 1 / power);
      EXPECT_TRUE(agrees(outputs("lp_pool", 0, problem).at("y"), one_cell({norm * unit, 0, unit, 0}), float32));
      EXPECT_TRUE(
          agrees(outputs("lp_pool", 1, problem).at("dx"), one_cell({norm / 2, -norm / 2, 0, 0, 0, -1, 0, 0}), float32));
    }
  }
}

TEST_P(ValueTest, TheInputGradientOfInferenceDoesNotDependOnTheInput) {
  const Array one{{{1}}, {1}};
  const Case problem{{{{"epsilon", {0}}, {"momentum", {0}}}},
                     {{"x", line({nan, infinity, 2})},
                      {"dy", line({1, 2, 3})},
                      {"scale", one},
                      {"shift", one},
                      {"mean", one},
                      {"variance", {{{1}}, {4}}}}};
  EXPECT_TRUE(agrees(outputs("batch_norm", 2, problem).at("dx"), line({0.5, 1, 1.5}), float32));
}

GSYN_TEST_ALL_ROUTES(ValueTest);

TEST(OptionsTest, AssignedOptionsHaveTheSameDefaults) {
  ops::PoolOptions options;
  options.kernel = {3};
  options.padding.before = {2};
  EXPECT_THAT(ops::pool_shape({{1, 8, 11, 5}}, options).extents, ElementsAre(1, 4, 5, 5));
}

class OwnValueTest : public ValueTest {};

TEST_P(OwnValueTest, AWindowWithoutANumberGivesMinusInfinity) {
  expect_maxima("", {nan, nan, nan, -infinity, -infinity}, {-infinity, -infinity}, {0, 2});
}

TEST_P(OwnValueTest, ALargeMeanDoesNotSwampTheVariance) {
  const Case problem{{{{"epsilon", {0}}, {"momentum", {0}}}},
                     {{"x", line({1e7 - 1, 1e7 + 1, 1e7 + 1, 1e7 - 1})}, {"scale", {{{1}}, {3}}}, {"shift", {{{1}}}}}};
  EXPECT_TRUE(agrees(outputs("batch_norm_training", 0, problem).at("y"), line({-3, 3, 3, -3}), float32));
}

GSYN_TEST_ROUTES(OwnValueTest, cpu_reference, gpu_native, gpu_auto);

// Each number of the type comes back as it is, and a midpoint goes to its even neighbour.
TEST(ElementTest, SixteenBitTypesRoundToNearestEven) {
  for (const auto& [type, digits, least, most] : {std::tuple{float16, 10, -14, 15}, {bfloat16, 7, -126, 127}}) {
    for (int exponent = least; exponent <= most; ++exponent) {
      const double step = std::ldexp(1, exponent - digits);
      for (int i = exponent == least ? 0 : 1 << digits; i < 2 << digits; ++i) {
        const double above = exponent == most && i + 1 == 2 << digits ? infinity : (i + 1) * step;
        ASSERT_EQ(rounded(-i * step, type), -i * step);
        ASSERT_EQ(rounded((i + 0.375) * step, type), i * step);
        ASSERT_EQ(rounded((i + 0.5) * step, type), i % 2 == 0 ? i * step : above);
        ASSERT_EQ(rounded((i + 0.625) * step, type), above);
      }
    }
    EXPECT_TRUE(std::isnan(rounded(nan, type)));
  }
}

}  // namespace
}  // namespace gsyn::test
