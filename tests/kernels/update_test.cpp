// The update kernels on each device, bit for bit against plain loops and against the interpreter.

#include <cstring>
#include <limits>

#include "compute/cpu/neurons/interpreter.hpp"
#include "compute/cpu/neurons/random_blocks.hpp"
#include "compute/cpu/vectors.hpp"
#include "compute/ops/monitor.hpp"
#include "compute/ops/update.hpp"
#include "core/random.hpp"
#include "equations/evaluate.hpp"
#include "harness.hpp"
#include "neurons/built_in.hpp"

namespace gsyn::test {
namespace {

Tensor blank_monitor() { return {std::vector<float>(sizeof(Monitor) / sizeof(float)), {}}; }

Monitor monitor_in(const Tensor& tensor) {
  Monitor monitor;
  std::memcpy(static_cast<void*>(&monitor), tensor.memory.data(), sizeof(monitor));
  return monitor;
}

// `parameters` end with dt.
Update update_of(const std::string& name, const equations::Choices& choices, const std::vector<double>& parameters) {
  equations::Hoisted hoisted = hoist(equations::built_in(name, choices)->step, {});
  equations::Evaluator evaluator(hoisted.parameters, hoisted.coefficients);
  evaluator.run([&](const equations::Node& leaf) { return parameters.at(leaf.index()); });
  Update update = Update::of(std::move(hoisted.step));
  for (const equations::Id id : hoisted.coefficients)
    update.coefficients.push_back({static_cast<float>(evaluator[id])});
  update.sites.key = RandomStream(7, "noise").key();
  return update;
}

Call update_call(Dice& dice, const Update& update, const Dims& extent) {
  Call call{update, {}, {dice.activity(extent), blank_monitor()}};
  for (std::size_t c = 0; c < update.general->channel_count; ++c)
    call.inputs.push_back(c == 0 ? dice.channel(extent, Blend::add()) : (dice.coin() ? dice.packed(extent) : Tensor{}));
  for (std::size_t s = 0; s < update.general->state_count(); ++s) call.outputs.push_back(dice.packed(extent));
  call.clock = {.step = 41, .live_batch = dice.between(1, extent.n), .first_sample = 12, .sample_step = 5};
  return call;
}

class UpdateTest : public RouteTest {
 protected:
  /// Takes the channels, the states and the site, and returns the activity.
  using Neuron = std::function<float(std::span<float>, std::span<float>, const maths::Site&)>;

  Monitor expect_update(const Call& call, const Neuron& neuron) {
    std::vector<Tensor> expected = call.outputs;
    const Dims& extent = expected[0].layout.extent;
    std::uint64_t active = 0;
    for_each_position(extent, [&](const Dims& at) {
      std::vector<float> channels;
      channels.reserve(call.inputs.size());
      std::vector<float> states;
      for (const Tensor& channel : call.inputs) channels.push_back(channel.memory.empty() ? 0 : channel[at]);
      for (const Tensor& state : std::span(expected).subspan(2)) states.push_back(state[at]);
      const Index number = Layout::nhwc(extent).at({0, at.z, at.y, at.x, at.f});
      expected[0][at] = neuron(channels, states, {5, 12 + at.n, number, call.op.as<Update>().sites.key, 41, 1});
      for (std::size_t s = 0; s < states.size(); ++s) expected[2 + s][at] = states[s];
      active += at.n < call.clock.live_batch && expected[0][at] != 0 ? 1 : 0;
    });
    std::vector<Tensor> found = run(backend(), route(), call).value();
    for (std::size_t i = 0; i < found.size(); ++i) {
      // The devices differ in the bits of a NaN.
      for (Tensor* each : {&found[i], &expected[i]})
        std::ranges::replace_if(
            each->memory, [](float value) { return std::isnan(value); }, -12345.0F);
      EXPECT_TRUE(i == 1 || identical(found[i], expected[i])) << "output " << i;
    }
    EXPECT_EQ(monitor_in(found[1]).active, active);
    return monitor_in(found[1]);
  }

  void expect_updates(const Update& update, const Neuron& neuron) {
    for (int seed = 0; seed < 16; ++seed) {
      SCOPED_TRACE(seed);
      Dice dice(seed);
      // The first case has more neurons than one pass of the GPU's grid.
      const Dims extent = seed == 0 ? Dims{3, 1, 101, 67, 55} : dice.extent(dice.pick<Index>({1, 2, 3, 4, 50, 64}));
      EXPECT_EQ(expect_update(update_call(dice, update, extent), neuron).first_nan_step, 0);
    }
  }
};

Update lif(double tau, double threshold, const std::string& reset = "zero") {
  return update_of("plain_lif", {{"plain_reset", reset}}, {tau, threshold, 0, 1});
}

TEST_P(UpdateTest, Linear) {
  expect_updates(update_of("linear", {}, {1}), [](auto channels, auto, auto) { return channels[0] - channels[1]; });
}

TEST_P(UpdateTest, Lif) {
  for (const bool subtracts : {false, true}) {
    expect_updates(lif(1 / 0.3, 0.2, subtracts ? "subtract" : "zero"), [=](auto channels, auto states, auto) {
      const float v = states[0] + 0.3F * ((channels[0] - channels[1]) - states[0]);
      states[0] = v < 0.2F ? v : (subtracts ? v - 0.2F : 0);
      return v < 0.2F ? 0.0F : 1.0F;
    });
  }
}

TEST_P(UpdateTest, Poisson) {
  expect_updates(update_of("poisson", {}, {0.5, 0.9}), [](auto channels, auto, const maths::Site& site) {
    const float chance = (0.5F + (channels[0] - channels[1])) * 0.9F;
    return RandomStream(7, "noise").chance(chance, site.step, site.sample, site.neuron) ? 1.0F : 0.0F;
  });
}

TEST_P(UpdateTest, EveryBuiltInNeuronGivesTheBitsOfTheInterpreter) {
  int seed = 0;
  for (const equations::Step& step : equations::built_in_steps()) {
    SCOPED_TRACE(++seed);
    Dice dice(seed);
    Update update = Update::of(step);
    std::vector<float> coefficients(step.coefficient_count * cpu::Run::longest);
    for (std::size_t k = 0; k < step.coefficient_count; ++k)
      update.coefficients.push_back({coefficients[k * cpu::Run::longest] = dice.between(0, 7) == 0 ? 0 : dice.value()});
    const cpu::Interpreter interpreter(step);
    const Call call = update_call(dice, update, {2, 1, 1, 3, 52});
    for (const int lanes : {4, 8, 16}) {
      cpu::limit_vector_lanes(lanes);
      unsigned flags = 0;
      const Monitor monitor = expect_update(call, [&](auto channels, auto states, const maths::Site& site) {
        std::vector<float*> places;
        for (const std::span<float> values : {channels, states}) {
          for (float& value : values) places.push_back(&value);
        }
        float activity = 0;
        flags |= interpreter(
            {places.data(), places.data() + channels.size(), coefficients.data(), &activity, 1, site, cpu::draw_blocks},
            4);
        return activity;
      });
      EXPECT_EQ(monitor.first_nan_step, (flags & cpu::Run::not_finite) != 0 ? 42 : 0);
      EXPECT_EQ(monitor.first_breach_step, (flags & cpu::Run::breach) != 0 ? 42 : 0);
    }
  }
}

TEST(RandomBlocks, HaveTheWordsOfPhiloxAtAnyWidth) {
  // The blocks cross 2^32, and the step and the sample lie beyond it.
  const maths::Site first{(Index{7} << 32) + 5, (Index{3} << 32) + 1, (Index{1} << 32) - 20, 0xFEDCBA9876543210, 0, 1};
  constexpr int count = 37;
  for (const int lanes : {4, 8, 16}) {
    cpu::limit_vector_lanes(lanes);
    std::vector<unsigned> words(4 * (count + cpu::Run::spare_blocks));
    cpu::draw_blocks(first, count, words.data());
    for (int i = 0; i < 4 * count; ++i)
      ASSERT_EQ(words[i], random_words(first.key, first.step, first.sample, first.neuron + i / 4)[i % 4]) << i;
  }
}

TEST_P(UpdateTest, NotesTheFirstNan) {
  Dice dice(1);
  const Dims extent{3, 1, 5, 7, 4};
  Call call = update_call(dice, lif(1, 1), extent);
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
  Call call = update_call(dice, lif(1, 1), {3, 1, 5, 7, 4});
  call.inputs[0][{2, 0, 4, 6, 3}] = std::numeric_limits<float>::max();
  EXPECT_EQ(monitor_in(run(backend(), route(), call).value()[1]).first_nan_step, 0);
  call.inputs[0][{2, 0, 4, 6, 3}] = std::numeric_limits<float>::infinity();
  EXPECT_EQ(monitor_in(run(backend(), route(), call).value()[1]).first_nan_step, 42);
}

GSYN_TEST_ROUTES(UpdateTest, cpu_reference, gpu_native);

}  // namespace
}  // namespace gsyn::test
