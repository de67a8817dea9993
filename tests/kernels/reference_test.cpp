// The oracle itself, against worked examples and the adjoint identity. tests/cli checks it against NumPy.

#include <gmock/gmock.h>

#include <cmath>
#include <numeric>

#include "cases.hpp"
#include "compute/ops/linear.hpp"
#include "compute/ops/pool.hpp"

namespace gsyn::test {
namespace {

using ::testing::ElementsAre;

Tensor row(std::vector<float> values) {
  const Dims extent{1, 1, 1, std::ssize(values), 1};
  return {std::move(values), Layout::nhwc(extent)};
}

Window along_x(const WindowAxis& axis) { return {{WindowAxis{}, WindowAxis{}, axis}}; }

TEST(Reference, ConvIsACrossCorrelation) {
  const Call call{
      Conv{along_x({2, 1, 2, 1})}, {row({1, 2, 3, 4}), row({10, 1})}, {row({100, 100, 100, 100})}, Blend::add()};
  EXPECT_THAT(run_reference(call)[0].memory, ElementsAre(102, 113, 124, 130));
}

TEST(Reference, PoolingLeavesOutWhatIsBeyondTheEdge) {
  const auto pooled = [](Pool::Mode mode) {
    return run_reference({Pool{along_x({3, 2, 1, 1}), mode}, {row({-4, -2, -3, -1, -7})}, {row({0, 0, 0})}})[0].memory;
  };
  EXPECT_THAT(pooled(Pool::Mode::max), ElementsAre(-2, -1, -1));
  EXPECT_THAT(pooled(Pool::Mode::sum), ElementsAre(-6, -6, -8));
  EXPECT_THAT(pooled(Pool::Mode::average), ElementsAre(-3, -2, -4));
}

TEST(Reference, TiesGoToTheFirstOrTheLast) {
  const auto unpooled = [](bool last) {
    const Pool pool{along_x({3, 3})};
    const Tensor spikes = row({1, 0, 1, 0, 0, 0});
    const Tensor winners =
        run_reference({PoolWinners{{pool.window, Pool::Mode::max, last}}, {spikes}, {row({0, 0})}})[0];
    return run_reference({PoolTranspose{pool}, {row({5, 7}), winners}, {spikes}})[0].memory;
  };
  EXPECT_THAT(unpooled(false), ElementsAre(5, 0, 0, 7, 0, 0));
  EXPECT_THAT(unpooled(true), ElementsAre(0, 0, 5, 0, 0, 7));
}

TEST(Reference, SumsInDouble) {
  const Call call{Conv{along_x({3})}, {row({1e8F, 1, -1e8F}), row({1, 1, 1})}, {row({0})}};
  EXPECT_THAT(run_reference(call)[0].memory, ElementsAre(1));
}

// The sum of result · other, and the sum of its terms' sizes.
std::pair<double, double> inner_product(Call call, const Tensor& other) {
  call.blend = Blend::overwrite();
  const Tensor result = run_reference(call)[0];
  std::pair<double, double> sums;
  for_each_position(other.layout.extent, [&](const Dims& at) {
    sums.first += double{result[at]} * other[at];
    sums.second += std::abs(double{result[at]} * other[at]);
  });
  return sums;
}

TEST(Reference, EachTransposeIsTheAdjoint) {
  for (const auto& make : {conv_case, dense_case, pool_case}) {
    for (int seed = 0; seed < 60; ++seed) {
      const Case both = make(seed);
      const auto forward = inner_product(both.forward, both.adjoint.inputs[0]);
      const auto backward = inner_product(both.adjoint, both.forward.inputs[0]);
      EXPECT_NEAR(forward.first, backward.first, 1e-7 * (forward.second + backward.second)) << both.text;
    }
  }
}

// The CPU loops work on 512 features at a time, and here a group straddles that boundary.
TEST(Reference, TakesMoreFeaturesThanOneRun) {
  constexpr Index groups = 3;
  constexpr Index group_size = 200;
  Dice dice(1);
  const Tensor in = dice.packed({1, 1, 1, 1, groups});
  const Tensor weights = dice.packed({groups * group_size, 1, 1, 1, 1});
  const Tensor blank = dice.packed({1, 1, 1, 1, groups * group_size});
  const Tensor forward = run_reference({Conv{{}, groups}, {in, weights}, {blank}})[0];
  const Tensor grouped{weights.memory, Layout::nhwc({groups, 1, 1, 1, group_size})};
  const Tensor backward = run_reference({ConvTranspose{{{}, groups}}, {in, grouped}, {blank}})[0];
  for (Index i = 0; i < groups * group_size; ++i) {
    EXPECT_EQ(forward.memory[i], in.memory[i / group_size] * weights.memory[i]);
    EXPECT_EQ(backward.memory[i], forward.memory[i]);
  }
}

}  // namespace
}  // namespace gsyn::test
