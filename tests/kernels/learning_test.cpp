// The GPU's kernels for learning rules against `reference`, which sums in double.

#include "compute/ops/learning.hpp"

#include <cmath>

#include "compute/ops/traits.hpp"
#include "harness.hpp"

namespace gsyn::test {
namespace {

enum class Values { spikes, counts, reals, spikes_but_one };

Tensor drawn(Dice& dice, const Dims& extent, Values values) {
  Tensor tensor = dice.packed(extent);
  if (values == Values::reals) return tensor;
  for (float& value : tensor.memory)
    value = value < 0.5F ? 0 : static_cast<float>(dice.between(1, values == Values::counts ? 256 : 1));
  if (values == Values::spikes_but_one) tensor.memory[dice.between(0, extent.count() - 1)] = 1000.0F / 3;
  return tensor;
}

Call correlation(Dice& dice, const Slide& slide, Values pre, Values post, Index groups = 1) {
  return {Correlate{Pairing::of(Conv{slide.window, groups})},
          {drawn(dice, slide.wide, pre), drawn(dice, slide.narrow, post)},
          {dice.packed(Dims::of(slide.narrow.f, slide.window.kernel(), slide.wide.f / groups))}};
}

Slide slide_to(const Dims& post, Index inputs) {
  return {{{WindowAxis{}, {3, 1, 1, 1}, {3, 1, 1, 1}}}, Dims::of(post.n, post.space(), inputs), post};
}

class LearningTest : public RouteTest {
 protected:
  Tensor result_of(const Call& call) { return run(backend(), route(), call).value()[0]; }

  // The largest error of any weight, as a share of the sum of its terms' sizes.
  double error_of(const Call& call) {
    Call sizes = call;
    for (Tensor& tensor : sizes.inputs) {
      for (float& value : tensor.memory) value = std::abs(value);
    }
    const std::vector<float> found = result_of(call).memory;
    const std::vector<float> expected = run_reference(call)[0].memory;
    const std::vector<float> bound = run_reference(sizes)[0].memory;
    double worst = 0;
    for (std::size_t i = 0; i < found.size(); ++i) {
      const double error = std::abs(double{found[i]} - expected[i]);
      if (error != 0) worst = std::isnan(error) ? INFINITY : std::max(worst, error / bound[i]);
    }
    return worst;
  }
};

class PairTest : public RouteTest {};
class FollowTest : public RouteTest {};

TEST_P(LearningTest, CorrelatesAnyGeometry) {
  for (int seed = 0; seed < 80; ++seed) {
    Dice dice(seed);
    const auto groups = dice.pick<Index>({1, 1, 1, 2});
    const Slide slide = random_slide(dice, groups * dice.pick<Index>({1, 3, 12, 32, 40}),
                                     groups * dice.pick<Index>({2, 7, 32, 136}), false);
    const auto any = [&dice] { return dice.pick({Values::spikes, Values::counts, Values::reals, Values::reals}); };
    Call call = correlation(dice, slide, any(), any(), groups);
    call.blend = dice.blend();
    if (dice.coin())
      call.inputs.insert(call.inputs.end(), {drawn(dice, slide.wide, any()), drawn(dice, slide.narrow, any())});
    const Correlate op{{.conv = {slide.window, groups}, .pre_is_wide = dice.coin()}, false, -0.3};
    call.op = op;
    for (std::size_t i = 0; !op.pairing.pre_is_wide && i < call.inputs.size(); i += 2)
      std::swap(call.inputs[i], call.inputs[i + 1]);
    SCOPED_TRACE(::testing::Message() << "seed " << seed << ": " << slide);
    expect_like_reference(call);
  }
}

TEST_P(LearningTest, CorrelatesDenseConnections) {
  Dice dice(1);
  for (const auto& [batch, inputs, outputs] : {std::array<Index, 3>{70, 301, 130}, {5, 500, 900}, {3000, 20, 10}}) {
    expect_like_reference(
        {Correlate{Pairing::of(Dense{})},
         {drawn(dice, {batch, 1, 1, 2, inputs}, Values::spikes), dice.packed({batch, 1, 1, 1, outputs})},
         {dice.packed({outputs, 1, 1, 1, 2 * inputs})},
         {-0.5, 1}});
  }
}

// The larger has too many weights for its pairs to share a launch.
TEST_P(PairTest, TwoPairsAreLikeOneAfterTheOther) {
  Dice dice(6);
  for (const Index features : {40, 1200}) {
    const Slide slide{{}, {65, 1, 1, 1, features}, {65, 1, 1, 1, features + 1}};
    Call both = correlation(dice, slide, Values::reals, Values::spikes);
    both.blend = {0.5, 1};
    Call second = correlation(dice, slide, Values::spikes, Values::reals);
    second.blend = {-0.25, 1};
    second.outputs = run_reference(both);
    both.op = Correlate{{}, false, second.blend.alpha};
    both.inputs.insert(both.inputs.end(), second.inputs.begin(), second.inputs.end());
    EXPECT_TRUE(agrees(run(backend(), route(), both).value()[0], run_reference(second)[0]));
  }
}

// Rounding towards zero would show most here. The wide side has enough tiles that each takes many cells.
TEST_P(LearningTest, SumsOfOneSignDoNotDrift) {
  Dice dice(2);
  for (const Values other : {Values::spikes, Values::reals}) {
    Call call = correlation(dice, {{}, {4000, 1, 1, 1, 8000}, {4000, 1, 1, 1, 3}}, Values::reals, other);
    for (Tensor& tensor : call.inputs) {
      for (float& value : tensor.memory) value = std::abs(value);
    }
    EXPECT_LT(error_of(call), 1e-6);
  }
}

// A trace is tiny where a neuron has long been silent, whatever its neighbours do.
TEST_P(LearningTest, TracesOfAnyMagnitudeAreAccurate) {
  Dice dice(3);
  for (const int traced : {0, 1}) {
    Call call = correlation(dice, slide_to({2, 1, 9, 11, 68}, 68), traced == 0 ? Values::reals : Values::spikes,
                            traced == 0 ? Values::spikes : Values::reals);
    Tensor& trace = call.inputs[traced];
    for_each_position(trace.layout.extent,
                      [&](const Dims& at) { trace[at] *= std::pow(10.0F, static_cast<float>(at.f - 31)); });
    EXPECT_LT(error_of(call), 3e-7);
  }
}

TEST_P(LearningTest, KeepsEveryBitOfASingleTerm) {
  Dice dice(4);
  Call call = correlation(dice, {{}, {64, 1, 1, 1, 64}, {64, 1, 1, 1, 50}}, Values::spikes, Values::reals);
  for_each_position(call.inputs[0].layout.extent, [&](const Dims& at) { call.inputs[0][at] = at.n == at.f ? 1 : 0; });
  for (float& value : call.inputs[1].memory) value = std::ldexp(value + 2, static_cast<int>(dice.between(-110, 126)));
  call.inputs[1].memory[7] = std::numeric_limits<float>::max();
  EXPECT_EQ(error_of(call), 0);
}

// The sample that chooses the side with spikes is unlikely to see it.
TEST_P(LearningTest, FindsOneRealValueAmongSpikes) {
  for (int seed = 0; seed < 6; ++seed) {
    Dice dice(seed);
    const Call call =
        correlation(dice, slide_to({3, 1, 20, 24, 24}, 16), seed % 3 == 0 ? Values::reals : Values::spikes_but_one,
                    seed % 3 == 1 ? Values::reals : Values::spikes_but_one);
    EXPECT_LT(error_of(call), 3e-7) << "seed " << seed;
  }
}

TEST_P(LearningTest, RepeatsBitForBit) {
  Dice dice(5);
  const Call call = correlation(dice, slide_to({16, 1, 32, 32, 128}, 128), Values::spikes, Values::reals);
  const Tensor first = result_of(call);
  for (int i = 0; i < 5; ++i) EXPECT_TRUE(identical(result_of(call), first));
}

TEST_P(LearningTest, GradientOfSpikesReadsOnlyItsViews) {
  for (int seed = 0; seed < 20; ++seed) {
    Dice dice(seed);
    const Slide slide = random_slide(dice, dice.pick<Index>({2, 8, 20}), dice.pick<Index>({5, 12, 64}), false);
    Call call{ConvWeightGradient{{slide.window}},
              {dice.activity(slide.wide), dice.activity(slide.narrow)},
              {dice.packed(Dims::of(slide.narrow.f, slide.window.kernel(), slide.wide.f))},
              dice.blend()};
    for_each_position(slide.wide, [&](const Dims& at) { call.inputs[0][at] = dice.coin() ? 1 : 0; });
    call.storage = Storage::spikes;
    SCOPED_TRACE(::testing::Message() << slide);
    expect_like_reference(call);
  }
}

TEST_P(FollowTest, FollowsActivityBitForBit) {
  for (int seed = 0; seed < 24; ++seed) {
    Dice dice(seed);
    const Dims extent = dice.extent(dice.pick<Index>({3, 8, 20}));
    Call call{FollowActivity{0.9F, dice.coin()}, {dice.activity(extent)}, {dice.packed(extent)}};
    if (seed % 3 > 0) call.outputs.push_back(dice.packed(extent));
    call.clock.live_batch = dice.between(1, extent.n);
    Call tested = call;
    if (seed % 2 == 1) {
      for (float& value : call.inputs[0].memory) value = dice.coin() ? 1 : 0;
      tested = call;
      tested.inputs[0] = as_bits(call.inputs[0]);
      tested.op = traits_of(call.op).on_bits(1);
    }
    const std::vector<Tensor> found = run(backend(), route(), tested).value();
    const std::vector<Tensor> expected = run_reference(call);
    for (std::size_t i = 0; i < found.size(); ++i) EXPECT_TRUE(identical(found[i], expected[i])) << "seed " << seed;
  }
}

TEST_P(LearningTest, ChangesWeightsBitForBit) {
  for (int seed = 0; seed < 8; ++seed) {
    Dice dice(seed);
    const Dims extent{5, 1, 3, 3, seed < 4 ? 12 : 7};
    Call call{ChangeWeights{0.5F, 0.01F, -0.9F, 0.8F, 0.001F}, {}, {dice.packed(extent), dice.packed(extent)}};
    for (const int bit : {1, 2}) call.outputs.push_back((seed & bit) != 0 ? dice.packed(extent) : Tensor{});
    const std::vector<Tensor> found = run(backend(), route(), call).value();
    const std::vector<Tensor> expected = run_reference(call);
    for (std::size_t i = 0; i < found.size(); ++i) EXPECT_EQ(found[i].memory, expected[i].memory) << "seed " << seed;
  }
}

GSYN_TEST_ROUTES(LearningTest, gpu_native);
GSYN_TEST_ROUTES(FollowTest, cpu_reference, gpu_native);
GSYN_TEST_ROUTES(PairTest, cpu_events, cpu_reference, gpu_native);

}  // namespace
}  // namespace gsyn::test
