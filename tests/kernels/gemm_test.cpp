// gsyn's own kernels against `reference`: spikes, sparse values, blocks of steps, and awkward numbers.

#include <cmath>
#include <numeric>

#include "cases.hpp"
#include "compute/cpu/vectors.hpp"
#include "compute/ops/linear.hpp"
#include "compute/ops/packed.hpp"

namespace gsyn::test {
namespace {

const Conv three_by_three{{{WindowAxis{}, {3}, {3}}}};

Tensor repeated(Tensor tensor, Index steps) {
  tensor.layout.frame = round_up(std::ssize(tensor.memory), 64);
  tensor.memory.resize(tensor.layout.frame);
  const std::vector<float> frame = tensor.memory;
  for (Index step = 1; step < steps; ++step) tensor.memory.insert(tensor.memory.end(), frame.begin(), frame.end());
  return tensor;
}

float active_value(Dice& dice, Storage storage) {
  if (storage == Storage::counts) return static_cast<float>(dice.between(1, ValueType::largest_count));
  return storage == Storage::real ? dice.value() : 1;
}

// Redraws the activity of each step, so that about `share` of it is active.
Call thinned(Call call, Dice& dice, Storage storage, double share, Index steps = 1) {
  call.storage = storage;
  call.steps = steps;
  Tensor& activity = call.inputs[0] = repeated(call.inputs[0], steps);
  call.outputs[0] = repeated(call.outputs[0], steps);
  for (Index step = 0; step < steps; ++step) {
    for_each_position(activity.layout.extent, [&](const Dims& at) {
      const bool active = static_cast<double>(dice.between(0, 9999)) < share * 10000;
      activity.memory[activity.layout.at_step(step).at(at)] = active ? active_value(dice, storage) : 0;
    });
  }
  return call;
}

Call conv_call(Dice& dice, const Dims& out, Index inputs) {
  return {three_by_three,
          {dice.packed({out.n, 1, out.y + 2, out.x + 2, inputs}), dice.packed({out.f, 1, 3, 3, inputs})},
          {dice.packed(out)}};
}

Call dense_call(Dice& dice, Index batch, Index inputs, Index outputs) {
  return {Dense{},
          {dice.packed({batch, 1, 1, 1, inputs}), dice.packed({outputs, 1, 1, 1, inputs})},
          {dice.packed({batch, 1, 1, 1, outputs})}};
}

void make_positive(Tensor& tensor) {
  for (float& value : tensor.memory) value = std::abs(value);
}

// The largest error of any output, as a share of the sum of its terms' sizes. Unlike a comparison with the largest
// output, it sees the small ones too.
double worst_error(const Call& call, const Tensor& found) {
  Call sizes = call;
  for (Tensor& tensor : sizes.inputs) make_positive(tensor);
  const Tensor expected = run_reference(call)[0];
  const Tensor bound = run_reference(sizes)[0];
  double worst = 0;
  for_each_position(found.layout.extent, [&](const Dims& at) {
    const double error = std::abs(double{found[at]} - expected[at]);
    if (error != 0) worst = std::isnan(error) ? INFINITY : std::max(worst, error / bound[at]);
  });
  return worst;
}

class GemmTest : public RouteTest {
 protected:
  double error_of(const Call& call) { return worst_error(call, run(backend(), route(), call).value()[0]); }

  void expect_thinned_cases(Case (*make)(int), Call Case::*direction, int count) {
    for (int seed = 0; seed < count; ++seed) {
      Dice dice(seed);
      const Case both = make(seed);
      const auto storage = dice.pick({Storage::real, Storage::spikes, Storage::bits, Storage::counts});
      const auto share = dice.pick({0.0, 0.003, 0.05, 0.5, 1.0});
      Call call = thinned(both.*direction, dice, storage, share, dice.pick<Index>({1, 1, 3}));
      SCOPED_TRACE(both.text + " storage " + std::to_string(static_cast<int>(storage)) + " share " +
                   std::to_string(share));
      // Counts cannot be read in narrow groups, nor by the GPU's events.
      if (storage == Storage::counts && !run(backend(), route(), call)) call.storage = Storage::real;
      expect_like_reference(call);
    }
  }
};

class AdaptiveTest : public GemmTest {};
class PrecisionTest : public GemmTest {};
class VectorTest : public GemmTest {
  void TearDown() override { cpu::limit_vector_lanes(16); }
};

Case wide_conv_case(int seed) {
  Dice dice(~seed);
  const auto groups = dice.pick<Index>({1, 1, 2});
  Slide slide =
      random_slide(dice, groups * dice.pick<Index>({16, 33, 64}), groups * dice.pick<Index>({24, 64, 70}), false);
  slide.wide.n = slide.narrow.n = 1;
  return conv_case_on(seed, slide, groups);
}

Case narrow_groups_case(int seed) {
  Dice dice(~seed);
  const auto groups = dice.pick<Index>({5, 16, 24, 32, 70});
  Slide slide =
      random_slide(dice, groups * dice.pick<Index>({1, 1, 2, 4}), groups * dice.pick<Index>({1, 2, 4}), false);
  slide.wide.n = slide.narrow.n = 1;
  return conv_case_on(seed, slide, groups);
}

TEST_P(GemmTest, Conv) { expect_thinned_cases(conv_case, &Case::forward, 80); }
TEST_P(GemmTest, ConvTranspose) { expect_thinned_cases(conv_case, &Case::adjoint, 60); }
TEST_P(GemmTest, WideConv) { expect_thinned_cases(wide_conv_case, &Case::forward, 12); }
TEST_P(GemmTest, WideConvTranspose) { expect_thinned_cases(wide_conv_case, &Case::adjoint, 8); }
TEST_P(GemmTest, NarrowGroups) { expect_thinned_cases(narrow_groups_case, &Case::forward, 30); }
TEST_P(GemmTest, NarrowGroupsTranspose) { expect_thinned_cases(narrow_groups_case, &Case::adjoint, 20); }
TEST_P(GemmTest, Dense) { expect_thinned_cases(dense_case, &Case::forward, 40); }
TEST_P(GemmTest, DenseTranspose) { expect_thinned_cases(dense_case, &Case::adjoint, 40); }

// The first has rows too long for one slice, and the second few rows for its many weights.
TEST_P(GemmTest, LongRows) {
  Dice dice(1);
  for (const Call& plain : {conv_call(dice, {1, 1, 9, 8, 40}, 300), dense_call(dice, 3, 7001, 150)}) {
    for (const Storage storage : {Storage::real, Storage::bits}) {
      for (const double share : {0.0, 0.01, 1.0}) expect_like_reference(thinned(plain, dice, storage, share, 2));
    }
  }
}

// With rows enough to fill the card, the weights that do not fit shared memory are streamed.
TEST_P(GemmTest, ManyLongRows) {
  Dice dice(10);
  const Index rows = GetParam().device == Device::cuda ? 9000 : 9;
  for (const Index inputs : {1800, 17000}) {
    Call plain = dense_call(dice, rows / 9, inputs, 130);
    make_positive(plain.inputs[1]);
    for (const auto& [storage, share] : {std::pair(Storage::bits, 0.001), {Storage::bits, 1}, {Storage::counts, 0.3}}) {
      if (storage == Storage::counts && route() == "events") continue;
      Call call = thinned(plain, dice, storage, share, 9);
      const Tensor found = run(backend(), route(), call).value()[0];
      for (int i = 0; i < 3000; ++i) {
        const Index step = dice.between(0, 8);
        const Dims at{dice.between(0, rows / 9 - 1), 0, 0, 0, dice.between(0, 129)};
        const float* row = &call.inputs[0].memory[call.inputs[0].layout.at_step(step).at({at.n})];
        const double expected =
            std::inner_product(row, row + inputs, &call.inputs[1][{at.f}], 0.0, std::plus(), std::multiplies<double>());
        ASSERT_NEAR(found.memory[found.layout.at_step(step).at(at)], expected, 2e-6 * expected)
            << inputs << " inputs at " << share;
      }
    }
  }
}

TEST_P(GemmTest, CountsOnWeightsOfAnySizeAreAccurate) {
  if (route() == "events" && GetParam().device == Device::cuda) GTEST_SKIP() << "it takes no counts";
  for (const Index decades : {0, 30}) {
    Dice dice(11);
    Call call = thinned(conv_call(dice, {2, 1, 6, 7, 40}, 45), dice, Storage::counts, 0.02);
    Tensor& weights = call.inputs[1];
    for_each_position(weights.layout.extent, [&](const Dims& at) {
      weights[at] *= std::pow(10.0F, static_cast<float>(-decades * at.f) / 44);
    });
    EXPECT_LT(error_of(call), 1e-6) << decades << " decades";
  }
}

// Rounding towards zero would show most here.
TEST_P(GemmTest, SumsOfOneSignDoNotDrift) {
  Dice dice(2);
  for (const Storage storage : {Storage::real, Storage::bits}) {
    Call call = thinned(dense_call(dice, 4, 30000, 20), dice, storage, 1);
    for (Tensor& tensor : call.inputs) make_positive(tensor);
    EXPECT_LT(error_of(call), 2e-6);
  }
}

TEST_P(GemmTest, OutputsOfAnyMagnitudeAreAccurate) {
  Dice dice(3);
  for (const Storage storage : {Storage::real, Storage::bits}) {
    Call call = thinned(conv_call(dice, {2, 1, 6, 7, 61}, 32), dice, storage, 0.3);
    Tensor& weights = call.inputs[1];
    for_each_position(weights.layout.extent,
                      [&](const Dims& at) { weights[at] *= std::pow(10.0F, static_cast<float>(at.n - 30)); });
    EXPECT_LT(error_of(call), 1e-6);
  }
}

// Sample n has only input n active, so each output is a single weight, however small beside the others of its column.
TEST_P(GemmTest, SmallWeightsBesideLargeOnesAreAccurate) {
  for (const Index decades : {4, 8, 9, 10, 12, 30}) {
    Dice dice(4);
    Call call = thinned(dense_call(dice, 64, 64, 40), dice, Storage::bits, 0);
    Tensor& weights = call.inputs[1];
    for (Index n = 0; n < 64; ++n) call.inputs[0][{n, 0, 0, 0, n}] = 1;
    for_each_position(weights.layout.extent, [&](const Dims& at) {
      weights[at] = (weights[at] + 2) * std::pow(10.0F, static_cast<float>(-decades * at.f) / 63);
    });
    MethodTally tally;
    call.tally = &tally;
    EXPECT_LT(error_of(call), 1e-6) << decades << " decades";
    if (route() != "native") continue;
    EXPECT_EQ(tally.event_steps, decades > 8 ? 1 : 0) << decades << " decades";
    EXPECT_EQ(tally.weights_too_wide, decades > 8);
  }
}

TEST_P(GemmTest, ActivityOfAnyMagnitudeIsAccurate) {
  Dice dice(5);
  Call call = thinned(conv_call(dice, {1, 1, 59, 5, 24}, 16), dice, Storage::real, 0.5);
  Tensor& activity = call.inputs[0];
  for_each_position(activity.layout.extent,
                    [&](const Dims& at) { activity[at] *= std::pow(10.0F, static_cast<float>(at.y - 30)); });
  EXPECT_LT(error_of(call), 1e-6);
}

TEST_P(GemmTest, NanActivityReachesOnlyItsOwnOutputs) {
  Dice dice(6);
  Call call = thinned(conv_call(dice, {1, 1, 8, 9, 5}, 3), dice, Storage::real, 0.01);
  call.inputs[0][{0, 0, 0, 0, 2}] = NAN;
  const Tensor found = run(backend(), route(), call).value()[0];
  for_each_position(found.layout.extent, [&](const Dims& at) { EXPECT_EQ(std::isnan(found[at]), at.y + at.x == 0); });
}

TEST_P(AdaptiveTest, FollowsTheActivity) {
  Dice dice(7);
  for (const Call& plain : {conv_call(dice, {2, 1, 12, 14, 64}, 64), dense_call(dice, 8, 7001, 150)}) {
    for (const Storage storage : {Storage::real, Storage::spikes, Storage::bits}) {
      for (const double share : {0.001, 0.97}) {
        MethodTally tally{99};
        Call call = thinned(plain, dice, storage, share, 3);
        call.tally = &tally;
        expect_like_reference(call);
        EXPECT_EQ(tally.event_steps, share < 0.5 ? 3 : 0);
      }
    }
  }
}

// The halo is another connection's, and holds zeros.
TEST_P(AdaptiveTest, CountsOnlyWhatItReads) {
  Dice dice(9);
  const Dims extent{3, 1, 2, 3, 64};
  const DataStore store(extent, {{0, 20, 20}, {0, 20, 20}});
  Call call = thinned({Conv{},
                       {{std::vector<float>(store.elements()), store.interior()}, dice.packed({256, 1, 1, 1, 64})},
                       {dice.packed({3, 1, 2, 3, 256})}},
                      dice, Storage::bits, 1);
  MethodTally tally{99};
  call.tally = &tally;
  expect_like_reference(call);
  EXPECT_EQ(tally.event_steps, 0);
}

// Each operand keeps 11 bits. The lower bound shows that the setting is heeded.
TEST_P(PrecisionTest, ReducedPrecisionIsAsGoodAsItsName) {
  Dice dice(8);
  for (const Precision precision : {Precision::tf32, Precision::float16}) {
    for (const Storage storage : {Storage::real, Storage::spikes}) {
      Call call = thinned(conv_call(dice, {4, 1, 16, 32, 72}, 64), dice, storage, 0.4);
      call.precision = precision;
      const double error = error_of(call);
      EXPECT_LT(error, 0x1p-10);
      EXPECT_GT(error, 1e-5);
      EXPECT_LT(error_of(thinned(call, dice, storage, 0.0005)), 0x1p-10);
    }
  }
}

TEST_P(VectorTest, EveryWidthGivesTheSameBits) {
  for (int seed = 0; seed < 12; ++seed) {
    Dice dice(seed);
    const Call call = thinned(conv_call(dice, {2, 1, 5, 6, 7 * seed + 3}, 19), dice,
                              seed % 2 == 0 ? Storage::real : Storage::bits, 0.3);
    cpu::limit_vector_lanes(4);
    const Tensor narrowest = run(backend(), route(), call).value()[0];
    EXPECT_TRUE(agrees(narrowest, run_reference(call)[0]));
    for (const int lanes : {8, 16}) {
      cpu::limit_vector_lanes(lanes);
      EXPECT_TRUE(identical(run(backend(), route(), call).value()[0], narrowest));
    }
  }
}

GSYN_TEST_ROUTES(GemmTest, cpu_adaptive, cpu_events, gpu_adaptive, gpu_events, gpu_native);
GSYN_TEST_ROUTES(AdaptiveTest, cpu_adaptive, gpu_adaptive);
GSYN_TEST_ROUTES(PrecisionTest, gpu_adaptive, gpu_cudnn, gpu_native);
GSYN_TEST_ROUTES(VectorTest, cpu_events);

}  // namespace
}  // namespace gsyn::test
