// The update kernels on each device, bit for bit against the neuron functions called one by one.

#include <cstring>
#include <limits>

#include "compute/neurons/neurons.hpp"
#include "harness.hpp"

namespace gsyn::test {
namespace {

Tensor blank_monitor() { return {std::vector<float>(sizeof(Monitor) / sizeof(float)), {}}; }

Monitor monitor_in(const Tensor& tensor) {
  Monitor monitor;
  std::memcpy(static_cast<void*>(&monitor), tensor.memory.data(), sizeof(monitor));
  return monitor;
}

template <class Neuron>
Call update_call(Dice& dice, const Neuron& neuron, const Dims& extent) {
  Call call{Update<Neuron>{neuron}, {dice.channel(extent, Blend::add()), {}}, {dice.activity(extent), blank_monitor()}};
  if (dice.coin()) call.inputs[1] = dice.packed(extent);
  for (std::size_t s = 0; s != Neuron::state_count; ++s) call.outputs.push_back(dice.packed(extent));
  call.clock = {.step = 41, .live_batch = dice.between(1, extent.n), .first_sample = 12, .sample_step = 5};
  return call;
}

class UpdateTest : public RouteTest {
 protected:
  template <class Neuron>
  void expect_updates(const Neuron& neuron) {
    for (int seed = 0; seed < 16; ++seed) {
      SCOPED_TRACE(seed);
      Dice dice(seed);
      // The first case has more neurons than one pass of the GPU's grid.
      const Dims extent = seed == 0 ? Dims{3, 1, 101, 67, 55} : dice.extent(dice.pick<Index>({1, 2, 3, 4, 50, 64}));
      const Call call = update_call(dice, neuron, extent);
      std::vector<Tensor> expected = call.outputs;
      std::uint64_t active = 0;
      for_each_position(extent, [&](const Dims& at) {
        typename Neuron::State state;
        for (std::size_t s = 0; s != state.size(); ++s) state[s] = expected[2 + s][at];
        const Site site{5, 12 + at.n, Layout::nhwc(extent).at({0, at.z, at.y, at.x, at.f})};
        const float inhibition = call.inputs[1].memory.empty() ? 0 : call.inputs[1][at];
        expected[0][at] = neuron.step({call.inputs[0][at], inhibition}, state, site);
        for (std::size_t s = 0; s != state.size(); ++s) expected[2 + s][at] = state[s];
        active += at.n < call.clock.live_batch && expected[0][at] != 0 ? 1 : 0;
      });
      const std::vector<Tensor> found = run(backend(), route(), call).value();
      EXPECT_TRUE(identical(found[0], expected[0]));
      for (std::size_t i = 2; i < found.size(); ++i) EXPECT_TRUE(identical(found[i], expected[i]));
      EXPECT_EQ(monitor_in(found[1]).active, active);
      EXPECT_EQ(monitor_in(found[1]).first_nan_step, 0);
    }
  }
};

TEST_P(UpdateTest, Linear) { expect_updates(LinearNeuron{}); }
TEST_P(UpdateTest, Integrator) { expect_updates(IntegratorNeuron{{}, 0.3F}); }
TEST_P(UpdateTest, LifWithResetToZero) { expect_updates(LifNeuron{{}, 0.3F, 0.2F, false}); }
TEST_P(UpdateTest, LifWithSubtraction) { expect_updates(LifNeuron{{}, 0.7F, 0.4F, true}); }
TEST_P(UpdateTest, GeneralLif) {
  expect_updates(GeneralLifNeuron<false, true>{{}, 0.3F, 0.1F, 0.7F, 0, 1, -0.4F, 0.2F, 0, 0, 0.2F, 1, true});
  expect_updates(
      GeneralLifNeuron<true, false>{{}, 0.3F, 0.1F, 0.7F, 0.6F, 0.4F, -1, 0.2F, 0, 0.2F, 0, 0.2F, true, true});
}
TEST_P(UpdateTest, Poisson) { expect_updates(PoissonNeuron{{}, RandomStream(7, "noise"), 0.5F, 0.9F}); }

TEST_P(UpdateTest, NotesTheFirstNan) {
  Dice dice(1);
  const Dims extent{3, 1, 5, 7, 4};
  Call call = update_call(dice, LifNeuron{}, extent);
  const auto nan_step_after = [&](Index step) {
    call.clock = {step, 1};
    call.outputs[1] = run(backend(), route(), call).value()[1];
    return monitor_in(call.outputs[1]).first_nan_step;
  };
  EXPECT_EQ(nan_step_after(6), 0);
  // A LIF neuron with a NaN potential gives no NaN activity: it just never fires.
  call.outputs[2][{2, 0, 4, 6, 3}] = std::numeric_limits<float>::quiet_NaN();
  EXPECT_EQ(nan_step_after(7), 8);
  EXPECT_EQ(nan_step_after(8), 8);
}

TEST_P(UpdateTest, NotesAnInfiniteDriveThatTheResetHides) {
  Dice dice(1);
  Call call = update_call(dice, LifNeuron{}, {3, 1, 5, 7, 4});
  call.inputs[0][{2, 0, 4, 6, 3}] = std::numeric_limits<float>::max();
  EXPECT_EQ(monitor_in(run(backend(), route(), call).value()[1]).first_nan_step, 0);
  call.inputs[0][{2, 0, 4, 6, 3}] = std::numeric_limits<float>::infinity();
  EXPECT_EQ(monitor_in(run(backend(), route(), call).value()[1]).first_nan_step, 42);
}

GSYN_TEST_ROUTES(UpdateTest, cpu_reference, gpu_native);

}  // namespace
}  // namespace gsyn::test
