// Every route against `reference`, on seeded geometry.

#include <cstdlib>

#include "cases.hpp"
#include "compute/ops/linear.hpp"
#include "compute/ops/pool.hpp"

namespace gsyn::test {
namespace {

class DeliveryTest : public RouteTest {
 protected:
  void expect_cases(Case (*make)(int), Call Case::*direction, int count) {
    if (const char* factor = std::getenv("GSYN_CASE_FACTOR")) count *= std::stoi(factor);
    for (int seed = 0; seed < count; ++seed) {
      const Case both = make(seed);
      SCOPED_TRACE(both.text);
      expect_like_reference(both.*direction);
    }
  }
};

class ConvTest : public DeliveryTest {};
class DenseTest : public DeliveryTest {};
class PoolTest : public DeliveryTest {};
class UnpoolTest : public DeliveryTest {};

// More samples than a CUDA grid has rows.
constexpr Dims many_samples{70001, 1, 2, 4, 3};

// The given window along y and x, with the padding that the given number of outputs need.
Slide square_slide(const Dims& wide, const Dims& narrow, const WindowAxis& axis) {
  Slide slide{{{WindowAxis{}, axis, axis}}, wide, narrow};
  slide.window.axes[1].padding = std::max<Index>(axis.span(narrow.y) - wide.y, 0) / 2;
  slide.window.axes[2].padding = std::max<Index>(axis.span(narrow.x) - wide.x, 0) / 2;
  return slide;
}

// Libraries keep special kernels for shapes such as these, which random small ones never reach.
TEST_P(ConvTest, SpecialShapes) {
  const std::vector<std::pair<Slide, Index>> shapes{{square_slide({3, 1, 28, 30, 32}, {3, 1, 28, 30, 32}, {3}), 32},
                                                    {square_slide({3, 1, 28, 30, 16}, {3, 1, 14, 15, 32}, {5, 2}), 16},
                                                    {square_slide({2, 1, 14, 16, 64}, {2, 1, 14, 16, 64}, {3}), 8},
                                                    {square_slide({2, 1, 12, 16, 128}, {2, 1, 12, 16, 64}, {1}), 1},
                                                    {square_slide({5, 1, 32, 36, 3}, {5, 1, 16, 18, 64}, {8, 2}), 1},
                                                    {square_slide({2, 1, 40, 44, 1}, {2, 1, 40, 44, 1}, {21}), 1},
                                                    {square_slide({2, 1, 36, 48, 3}, {2, 1, 3, 4, 5}, {12, 12}), 1},
                                                    {square_slide({1, 1, 1, 70001, 2}, {1, 1, 1, 70001, 3}, {3}), 1},
                                                    {square_slide({1, 1, 70001, 1, 2}, {1, 1, 70001, 1, 3}, {3}), 1}};
  for (int seed = 0; seed < 3 * std::ssize(shapes); ++seed) {
    const Case both = conv_case_on(seed, shapes[seed / 3].first, shapes[seed / 3].second);
    SCOPED_TRACE(both.text);
    expect_like_reference(both.forward);
    expect_like_reference(both.adjoint);
  }
}

TEST_P(PoolTest, SpecialShapes) {
  const std::vector<Slide> shapes{square_slide({3, 1, 56, 60, 64}, {3, 1, 28, 30, 64}, {3, 2}),
                                  square_slide({3, 1, 57, 61, 32}, {3, 1, 29, 31, 32}, {2, 2}),
                                  square_slide({2, 1, 32, 40, 16}, {2, 1, 32, 40, 16}, {2}),
                                  square_slide({3, 1, 28, 28, 32}, {3, 1, 1, 1, 32}, {28, 28}),
                                  square_slide({2, 1, 33, 41, 7}, {2, 1, 3, 4, 7}, {13, 11}),
                                  square_slide({3, 1, 6, 7, 32}, {3, 1, 1, 1, 32}, {7, 7}),
                                  square_slide({1, 1, 4, 6, 70001}, {1, 1, 2, 3, 70001}, {2, 2}),
                                  square_slide({1, 1, 140002, 2, 3}, {1, 1, 70001, 1, 3}, {2, 2}),
                                  square_slide({1, 1, 2, 140002, 3}, {1, 1, 1, 70001, 3}, {2, 2})};
  for (int seed = 0; seed < 3 * std::ssize(shapes); ++seed) {
    const Case both = pool_case_on(seed, shapes[seed / 3]);
    SCOPED_TRACE(both.text);
    expect_like_reference(both.forward);
  }
}

TEST_P(ConvTest, Forward) { expect_cases(conv_case, &Case::forward, 100); }
TEST_P(ConvTest, Transpose) { expect_cases(conv_case, &Case::adjoint, 100); }

// TF32 would be off by a hundred times the tolerance here, where the shapes suit the tensor cores.
TEST_P(ConvTest, KeepsFloat32AccuracyOnRoundShapes) {
  Dice dice(1);
  const Conv conv{{{WindowAxis{}, {3, 1, 1, 1}, {3, 1, 1, 1}}}};
  const Dims extent{4, 1, 16, 32, 64};
  const Tensor weights = dice.packed({64, 1, 3, 3, 64});
  expect_like_reference({conv, {dice.packed(extent), weights}, {dice.packed(extent)}, Blend::add()});
  expect_like_reference({ConvTranspose{conv}, {dice.packed(extent), weights}, {dice.packed(extent)}, Blend::add()});
}

TEST_P(ConvTest, TakesManySamples) {
  Dice dice(2);
  const Conv conv{{{WindowAxis{}, {2}, {3}}}};
  const Tensor wide = dice.packed(many_samples);
  const Tensor narrow = dice.packed({many_samples.n, 1, 1, 2, 5});
  const Tensor weights = dice.packed({5, 1, 2, 3, 3});
  expect_like_reference({conv, {wide, weights}, {narrow}, Blend::add()});
  expect_like_reference({ConvTranspose{conv}, {narrow, weights}, {wide}, Blend::add()});
}

TEST_P(DenseTest, Forward) { expect_cases(dense_case, &Case::forward, 40); }
TEST_P(DenseTest, Transpose) { expect_cases(dense_case, &Case::adjoint, 40); }

TEST_P(DenseTest, KeepsFloat32AccuracyOnRoundShapes) {
  Dice dice(1);
  const Tensor rows = dice.packed({128, 1, 1, 1, 256});
  const Tensor weights = dice.packed({256, 1, 1, 1, 256});
  expect_like_reference({Dense{}, {rows, weights}, {rows}, Blend::add()});
  expect_like_reference({DenseTranspose{}, {rows, weights}, {rows}, Blend::add()});
}

TEST_P(PoolTest, Forward) { expect_cases(pool_case, &Case::forward, 150); }

TEST_P(PoolTest, TakesManySamples) {
  Dice dice(2);
  const Pool pool{{{WindowAxis{}, {2, 2}, {2, 2}}}};
  expect_like_reference({pool, {dice.packed(many_samples)}, {dice.packed({many_samples.n, 1, 1, 2, 3})}, Blend::add()});
}

TEST_P(UnpoolTest, Transpose) { expect_cases(pool_case, &Case::adjoint, 60); }

TEST_P(UnpoolTest, PicksTheSameWinners) {
  const Slide large = square_slide({2, 1, 33, 41, 12}, {2, 1, 3, 4, 12}, {13, 11});
  for (int seed = 0; seed <= 60; seed += 3) {
    const Call pooling = (seed < 60 ? pool_case(seed) : pool_case_on(seed, large)).forward;
    const Call call{PoolWinners{pooling.op.as<Pool>()}, pooling.inputs, pooling.outputs};
    EXPECT_TRUE(identical(run(backend(), route(), call).value()[0], run_reference(call)[0])) << "seed " << seed;
  }
}

GSYN_TEST_ROUTES(ConvTest, cpu_events, cpu_onednn, gpu_cudnn, gpu_cudnn_nchw, gpu_events, gpu_native);
GSYN_TEST_ROUTES(DenseTest, cpu_events, cpu_onednn, gpu_cudnn, gpu_cudnn_nchw, gpu_cublas, gpu_events, gpu_native);
GSYN_TEST_ROUTES(PoolTest, cpu_onednn, gpu_cudnn, gpu_cudnn_nchw, gpu_native);
GSYN_TEST_ROUTES(UnpoolTest, gpu_native);

}  // namespace
}  // namespace gsyn::test
