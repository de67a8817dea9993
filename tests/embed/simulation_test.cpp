#include "compute/cpu/cpu_backend.hpp"
#include "tests/embed/helpers.hpp"

namespace gsyn::test {
namespace {

const char* const summing = R"(
simulation: {batch: 2}
layers:
  in: {type: input, shape: [2], hold: 4, scale: 2}
  sum: {type: integrator, shape: [1], restart_on: in}
connections:
  weigh: {type: dense, pre: in, post: sum, weights: 1, bias: 0}
)";

class SimulationTest : public RouteTest {
 protected:
  embed::Simulation make(const embed::Params& params) const {
    return embed::Simulation(params, {.device = device_name(GetParam().device), .route = route()});
  }
};

TEST_P(SimulationTest, ValuesThatAreNotFiniteAreRefusedAndChangeNothing) {
  constexpr float infinity = std::numeric_limits<float>::infinity();
  embed::Simulation simulation = make({.text = summing});
  simulation.feed("in", HostBuffer(backend(), {1, 2, 3, 4}).view({2, 2}));
  simulation.step();
  const HostBuffer fed(backend(), {1, 2, -infinity, 4});
  EXPECT_THAT([&] { simulation.feed("in", fed.view({2, 2})); }, refuses("too large for float32, at [1, 0]"));
  const HostBuffer state(backend(), {0, std::numeric_limits<float>::quiet_NaN()});
  EXPECT_THAT([&] { simulation.write("sum", "v", state.view({2, 1})); }, refuses("v: found NaN at [1, 0]"));
  const std::vector<float> weights{1, infinity};
  EXPECT_THAT([&] { simulation.write("weigh", "weights", {weights.data(), {{1, 2}}}); }, refuses("at [0, 1]"));
  simulation.write("weigh", "bias", HostBuffer(backend(), {1}).view({1}));
  simulation.step();
  EXPECT_THAT(simulation.read("sum").data, near({13, 29}));
}

TEST_P(SimulationTest, ACallTakesAnyNumberOfSamplesFromRestAndAResetKeepsTheWeights) {
  embed::Simulation simulation = make({.text = summing, .set = {"layers.in.hold=1", "layers.in.fed_steps=4"}});
  const std::vector<float> weights{1, 10};
  simulation.write("weigh", "weights", {weights.data(), {{1, 2}}});
  const std::vector<float> frames{1, 0, 2, 0, 3, 0, 0, 1, 0, 2, 0, 3};
  const embed::Values sums = simulation({{frames.data(), {2, 3, 2}}})[0];
  EXPECT_EQ(sums.shape, (Extents{2, 3, 1}));
  EXPECT_THAT(sums.data, near({2, 4, 6, 22, 44, 66}));
  const std::vector<std::uint8_t> spikes{1, 0, 0, 1, 1, 1, 0, 0};
  EXPECT_THAT(simulation({{spikes.data(), {2, 2, 2}}}, {.batch_first = true})[0].data, near({2, 22, 22, 22}));
  EXPECT_EQ(simulation.steps_done(), 0);
  simulation({{spikes.data(), {2, 2, 2}}}, {.reset = false});
  EXPECT_THAT(simulation.read("sum", "v").data, near({24, 20}));
  simulation.reset();
  EXPECT_THAT(simulation.read("sum", "v").data, near({0, 0}));
  EXPECT_THAT(simulation.read("weigh", "weights").data, near({1, 10}));
}

TEST_P(SimulationTest, ABinaryInputTakesOnlySpikes) {
  embed::Simulation simulation = make({.text = summing, .set = {"layers.in.binary=true"}});
  simulation.feed("in", HostBuffer(backend(), {1, 0, 1, 1}).view({2, 2}));
  const HostBuffer others(backend(), {0, 0, 2, 0});
  EXPECT_THAT([&] { simulation.feed("in", others.view({2, 2})); }, refuses("found 2 at [1, 0], expected 0 or 1"));
  simulation.step(2);
  EXPECT_THAT(simulation.read("sum").data, near({4, 8}));
  EXPECT_THAT(
      [&] {
        make({.text = summing, .set = {"layers.in.binary=true", "layers.in.scale=-1"}});
      },
      refuses("expected a positive height"));
}

// The drive is held for a sample, and the steps fall across time blocks.
TEST_P(SimulationTest, WhatIsFedOrWrittenCountsFromTheNextStep) {
  embed::Simulation simulation = make({.text = summing});
  EXPECT_FALSE(simulation.steps_planned());
  simulation.feed("in", HostBuffer(backend(), {1, 2, 3, 4}).view({2, 2}));
  simulation.step();
  EXPECT_THAT(simulation.read("sum").data, near({6, 14}));
  const std::vector<float> weights{1, -1};
  simulation.write("weigh", "weights", {weights.data(), {{1, 2}}});
  simulation.step();
  EXPECT_THAT(simulation.read("sum").data, near({4, 12}));
  simulation.feed("in", HostBuffer(backend(), {1, 0, 0, 1}).view({2, 2}));
  simulation.write("sum", "v", HostBuffer(backend(), {10, 20}).view({2, 1}));
  simulation.step();
  EXPECT_THAT(simulation.read("sum").data, near({12, 18}));
  simulation.step(4);
  EXPECT_THAT(simulation.read("sum").data, near({6, -6}));
  EXPECT_EQ(simulation.steps_done(), 7);
}

TEST_P(SimulationTest, AViewIsTheMemoryItselfAndOutlastsTheSimulation) {
  std::optional<embed::Simulation> simulation = make({.text = summing});
  const embed::Array input = simulation->view("in", "input");
  const embed::Array weights = simulation->view("weigh", "weights");
  const embed::Array v = simulation->view("sum", "v");
  EXPECT_EQ(v.device, GetParam().device);
  const auto overwrite = [this](const embed::Array& array, const std::vector<float>& values) {
    backend().upload(array.data.get(), values.data(), float_bytes(std::ssize(values)));
    backend().finish();
  };
  simulation->step();
  overwrite(input, {1, 2, 3, 4});
  simulation->step();
  overwrite(weights, {0, 1});
  simulation->step();
  simulation.reset();
  std::vector<float> found(2);
  backend().download(found.data(), v.data.get(), float_bytes(2));
  backend().finish();
  EXPECT_THAT(found, near({6 + 4, 14 + 8}));
}

TEST_P(SimulationTest, WrittenWeightsReachTheSpikesThatACircuitHasUnderWay) {
  const char* const text = R"(
layers:
  x: {type: poisson, shape: [5], rate: 1}
  y: {type: lif, shape: [2], tau: 1}
connections:
  c: {type: sparse, pre: x, post: y, indegree: 2, weights: 0.25, delay_range: [3, 3]}
)";
  embed::Simulation simulation({.text = text}, {.device = device_name(GetParam().device)});
  simulation.step(5);
  EXPECT_THAT(simulation.read("y", "v").data, near({0.5, 0.5}));
  const std::vector<float> weights{0, 0.125, 0.25, 0.5};
  simulation.write("c", "weights", {weights.data(), {{4}}});
  simulation.step();
  EXPECT_THAT(simulation.read("y", "v").data, near({0.125, 0.75}));
  using testing::_;
  EXPECT_THAT(simulation.synapses("c"), testing::ElementsAre(_, 0, 0, 3, _, 0, 0.125, 3, _, 1, 0.25, 3, _, 1, 0.5, 3));
}

GSYN_TEST_ROUTES(SimulationTest, cpu_reference, cpu_onednn, cpu_events, cpu_auto, gpu_native, gpu_events, gpu_auto);

class SteppingTest : public SimulationTest {};

TEST_P(SteppingTest, StepsInPiecesGiveWhatOneCallDoes) {
  for (const auto& [file, layer] :
       std::vector<std::pair<std::string, std::string>>{{"params/sheet.yaml", "sheet"},
                                                        {"params/dictionary.yaml", "code"},
                                                        {"params/fashion/model.yaml", "pool2"}}) {
    SCOPED_TRACE(file);
    const embed::Params params{.file = file, .set = {"simulation.batch=2"}};
    embed::Simulation whole = make(params);
    embed::Simulation pieces = make(params);
    whole.step(21);
    for (const Index count : {1, 0, 7, 10, 3}) pieces.step(count);
    const std::vector<float> expected = whole.read(layer).data;
    EXPECT_THAT(expected, ::testing::Contains(::testing::Ne(0)));
    EXPECT_THAT(pieces.read(layer).data, near(expected));
  }
}

GSYN_TEST_ROUTES(SteppingTest, cpu_auto, gpu_auto);

TEST(EmbeddedTest, AHostCanStopAndGoOnAndKeepsItsThreads) {
  const int threads = cpu_threads();
  embed::Simulation simulation({.text = summing, .set = {"layers.sum.restart_on=null", "connections.weigh.bias=1"}},
                               {.device = "cpu", .threads = threads + 1});
  simulation.step(1'000'000, [] { return true; });
  EXPECT_THROW(simulation.step(1'000'000, []() -> bool { throw std::range_error("the host's own"); }),
               std::range_error);
  simulation.step(5);
  const auto steps = static_cast<float>(simulation.steps_done());
  EXPECT_LT(steps, 1000);
  EXPECT_THAT(simulation.read("sum").data, near({steps, steps}));
  EXPECT_EQ(cpu_threads(), threads);
}

TEST(EmbeddedTest, TheStatesOfAPluginsConnectionCanBeReadAndWritten) {
  embed::Simulation simulation({.text = R"(
      layers: {a: {type: input, shape: [2, 1]}, b: {type: linear, shape: [2, 1]}}
      connections: {c: {type: depressing, pre: a, post: b, kernel: 1, weights: 1, tau: 1e30}})",
                                .plugins = {DEPRESSING}},
                               {.device = "cpu"});
  const std::vector<float> values{1, 0.5};
  simulation.feed("a", {values.data(), {{1, 2}}});
  simulation.write("c", "resources", {values.data(), {{1, 2, 1}}});
  simulation.step();
  EXPECT_THAT(simulation.read("b").data, near({0.5, 0.125}));
  EXPECT_THAT(simulation.read("c", "resources").data, near({0.5, 0.375}));
}

TEST(EmbeddedTest, AStateThatALaterLayersRestartWouldEraseIsRefused) {
  embed::Simulation simulation({.text = R"(
      layers:
        in: {type: input, shape: [1], hold: 2}
        kept: {type: rate, shape: [1], v: difference, every: 2}
        sum: {type: integrator, shape: [1], restart_on: in}
      connections: {c: {type: identity, pre: kept, post: sum}})"},
                               {.device = "cpu"});
  const std::vector<float> values{1};
  EXPECT_THAT([&] { simulation.write("kept", "v", {values.data(), {{1, 1}}}); }, refuses("that it leads to"));
}

TEST(EmbeddedTest, AFailedSimulationSaysWhyOnEveryStep) {
  embed::Simulation simulation({.text = summing}, {.device = "cpu"});
  // The layer's scale makes them infinite.
  const std::vector<float> values(4, std::numeric_limits<float>::max());
  simulation.step(2);
  simulation.feed("in", {values.data(), {{2, 2}}});
  for (int attempt = 0; attempt < 2; ++attempt) {
    EXPECT_THAT([&] { simulation.step(9); }, ::testing::ThrowsMessage<std::runtime_error>(
                                                 ::testing::ContainsRegex("layer 'in' holds NaN.* at step 3")));
  }
}

}  // namespace
}  // namespace gsyn::test
