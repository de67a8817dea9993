#include "gsyn/connection.hpp"

#include <fmt/core.h>

#include "core/text.hpp"
#include "interfaces/jobs/request.hpp"
#include "tests/embed/helpers.hpp"

namespace gsyn::test {
namespace {

using ::testing::HasSubstr;

constexpr Index batch = 3;

class HostTest : public RouteTest {
 protected:
  Context make_context() const {
    Context context(GetParam().device);
    context.set_route(route());
    return context;
  }

  std::vector<float> deliver(Context& context, embed::Connection& connection, const std::vector<float>& store,
                             const std::vector<float>& gsyn) {
    const HostBuffer pre(backend(), store);
    const HostBuffer post(backend(), gsyn);
    connection.deliver(pre.data(), post.data());
    context.synchronize();
    return post.values();
  }
};

// The halo is wider than needed and differs at the two ends, and the second channel starts off alignment.
TEST_P(HostTest, AConvolutionReadsTheHostsHaloAndAddsToItsChannel) {
  for (const bool binary : {false, true}) {
    const embed::Layer pre{"a", {5, 7, 3}, batch, {2, 1}, {1, 3}, {}, binary};
    const embed::Layer post{.name = "b", .shape = {5, 7, 1}, .batch = batch, .channels = {"fast", "slow", "other"}};
    Context context = make_context();
    embed::Connection connection(context, pre, post, {.text = "{type: conv, kernel: 3, weights: 0, channel: slow}"});
    Dice dice(1);
    for (int round = 0; round < 2; ++round) {
      const std::vector<float> weights = random_values(dice, 27);
      connection.set_weights(HostBuffer(backend(), weights).view({1, 3, 3, 3}));
      EXPECT_EQ(connection.weights().data, weights);
      const std::vector<float> store = random_values(dice, pre.store_size(), binary);
      const std::vector<float> gsyn = random_values(dice, post.gsyn_size());
      std::vector<float> expected = gsyn;
      for_each_position({batch, 1, 5, 7, 1}, [&](const Dims& at) {
        for_each_position({1, 1, 3, 3, 3}, [&](const Dims& tap) {
          const float activity = store.at(((at.n * 8 + at.y + 1 + tap.y) * 11 + at.x + tap.x) * 3 + tap.f);
          expected.at(((batch + at.n) * 5 + at.y) * 7 + at.x) += weights.at((tap.f * 3 + tap.y) * 3 + tap.x) * activity;
        });
      });
      EXPECT_THAT(deliver(context, connection, store, gsyn), near(expected));
    }
    // So few real inputs are cuDNN's on a GPU.
    const bool is_small = !binary && GetParam().device == Device::cuda;
    EXPECT_THAT(connection.route(), HasSubstr(route() != "auto" ? route() : is_small ? "cudnn" : "events"));
  }
}

struct Example {
  std::string keys;
  Extents post;
  /// For a clone or a transpose: the keys of an original from the post layer back to the pre layer, or forwards.
  std::string original{};
};

// Each is from a layer of [6, 5, 8].
const std::multimap<std::string, Example>& examples() {
  const std::string weights = "weights: {type: normal, std: 0.2}";
  static const std::multimap<std::string, Example> all{
      {"conv", {"kernel: 3, bias: 0.5, " + weights, {6, 5, 4}}},
      {"conv", {"kernel: [4, 2], delay: [2, 0, 3], normalise: {type: l2}, " + weights, {3, 5, 8}}},
      {"conv", {"kernel: 3, release: 0.5, " + weights, {6, 5, 2}}},
      {"conv_transpose", {"kernel: 3, " + weights, {12, 10, 2}}},
      {"local", {"kernel: 3, delay: 1, " + weights, {3, 5, 2}}},
      {"dense", {"bias: 0.25, " + weights, {7}}},
      {"identity", {"scale: 2, delay: 2", {6, 5, 8}}},
      {"pool", {"kernel: 3, include_border: true", {3, 5, 8}}},
      {"slice", {"pre_features: [1, 4], post_features: [2, 5], delay: 1", {6, 5, 6}}},
      {"sparse", {"probability: 0.1, delay_range: [0, 3], " + weights, {9}}},
      {"lrn", {"alpha: 1", {6, 5, 8}}},
      {"lp_pool", {"width: 2, stride: 2", {6, 5, 4}}},
      {"batch_norm", {"statistics: running", {6, 5, 8}}},
      {"patch", {"size: [2, 4], delay: [1, 0], " + weights, {3, 10, 2}}},
      {"patch", {"size: [6, 3], shared: false, " + weights, {12, 5, 2}}},
      {"patch", {"size: 3, release: 0.5, " + weights, {6, 5, 2}}},
      {"patch", {"size: 3, mode: sum", {2, 5, 8}}},
      {"patch", {"size: [2, 4], mode: max, delay: 1", {3, 10, 8}}},
      {"patch", {"size: 3, mode: winner, numbered_halo: 1", {3, 5, 8}}},
      {"rescale", {"method: standard, spread: 2, offset: 0.5, delay: 1", {6, 5, 8}}},
      {"rescale", {"method: l2, per: cell", {6, 5, 8}}},
      {"rescale", {"method: max", {6, 5, 1}}},
      {"total", {"of_each: square, weighting: 0.125", {1}}},
      {"total", {"of_each: count, level: 0.25, delay: 2", {1}}},
      {"depressing", {"kernel: 3, tau: 4, delay: 1, " + weights, {6, 5, 2}}},
      {"clone", {"of: original", {6, 5, 4}, "type: conv, pre: a, post: b, kernel: 3, " + weights}},
      {"transpose", {"of: original", {6, 10, 2}, "type: conv, pre: b, post: a, kernel: 3, " + weights}},
      {"transpose", {"of: original", {12, 5, 2}, "type: patch, pre: b, post: a, size: [2, 3], " + weights}},
  };
  return all;
}

std::vector<float> with_wrapped_halo(const embed::Layer& layer, const std::vector<float>& activity) {
  const Layout interior = Layout::nhwc(Shape::of(layer.shape).batched(batch));
  const Halo halo{{0, layer.halo_before.front(), layer.halo_before.back()},
                  {0, layer.halo_after.front(), layer.halo_after.back()}};
  std::vector<float> store;
  for_each_position(halo.around(interior.extent), [&](Dims at) {
    at.y = floor_mod(at.y - halo.before[1], interior.extent.y);
    at.x = floor_mod(at.x - halo.before[2], interior.extent.x);
    store.push_back(activity[interior.at(at)]);
  });
  return store;
}

// The command line's tests hold a whole model to NumPy's answers.
TEST_P(HostTest, EveryTypeDeliversAsItDoesInAModel) {
  ModelOptions with_plugin;
  with_plugin.plugins = {DEPRESSING};
  const Types types({}, with_plugin);
  for (const ConnectionType& type : types.registry.connections.types)
    EXPECT_TRUE(examples().contains(type.name) || type.name == "product") << type.name;
  for (const auto& [type, example] : examples()) {
    SCOPED_TRACE(type + ": " + example.keys);
    const bool binary = type == "conv" || type == "dense";
    const std::string original = example.original.empty() ? "" : ", original: {" + example.original + "}";
    const std::string tested =
        fmt::format("tested: {{type: {}, pre: a, post: b, channel: inhibitory, {}}}", type, example.keys);
    const embed::Params params{
        .text = fmt::format("{{simulation: {{seed: 5}}, connections: {{{}{}}}}}", tested, original),
        .plugins = {DEPRESSING}};
    std::vector<embed::Layer> layers{
        {.name = "a", .shape = {6, 5, 8}, .batch = batch, .binary = binary, .border = "wrap"},
        {.name = "b", .shape = example.post, .batch = batch, .border = "wrap"}};
    embed::fit_halos(layers, params);
    Context context = make_context();
    std::map<std::string, embed::Connection> connections = embed::connect(context, layers, params);

    embed::Params model = params;
    const std::string post = fmt::format("{{type: linear, shape: {}, border: wrap}}", format_list(example.post));
    model.set = {"simulation.batch=3", "layers.a={type: input, shape: [6, 5, 8], border: wrap, hold: 100}",
                 "layers.b=" + post, "layers.c=" + post, "layers.d={type: linear, shape: [6, 5, 8]}"};
    if (!original.empty())
      model.set.emplace_back(type == "clone" ? "connections.original.post=c" : "connections.original.post=d");
    embed::Simulation simulation(model, {.device = "cpu"});

    Dice dice(2);
    const Index neurons = layers[1].gsyn_size() / 2;
    for (int step = 0; step < 6; ++step) {
      const std::vector<float> activity = random_values(dice, batch * 6 * 5 * 8, binary);
      simulation.feed("a", {activity.data(), {{batch, 6, 5, 8}}});
      simulation.step();
      std::vector<float> expected(neurons, 1);
      for (const float value : simulation.read("b").data) expected.push_back(1 - value);
      ASSERT_THAT(deliver(context, connections.at("tested"), with_wrapped_halo(layers[0], activity),
                          std::vector<float>(2 * neurons, 1)),
                  near(expected))
          << "step " << step;
    }
  }
}

// As that of a tile does, which holds its neighbours' cells.
TEST_P(HostTest, AProductIsRefusedSinceADeliveryTakesOneStore) {
  const std::vector<embed::Layer> layers{{.name = "a", .shape = {4, 4}}, {.name = "b", .shape = {4, 4}}};
  Context context = make_context();
  const auto connect = [&] {
    embed::connect(context, layers, {.text = "connections: {both: {type: product, pre: a, by: a, post: b}}"});
  };
  EXPECT_THAT(connect, testing::ThrowsMessage<std::invalid_argument>(testing::HasSubstr("one pre layer")));
}

TEST_P(HostTest, EveryWindowReadsAHaloThatNoBorderDescribes) {
  const embed::Layer layer{.name = "a", .shape = {4, 1}, .halo_before = {1}, .channels = {"excitatory"}};
  Context context = make_context();
  for (const std::string keys : {"conv, weights: 1", "conv_transpose, weights: 1", "local, weights: 1",
                                 "pool, mode: sum, include_border: true"}) {
    embed::Connection connection(context, layer, layer, {.text = "{kernel: 3, type: " + keys + "}"});
    EXPECT_THAT(deliver(context, connection, {100, 1, 1, 1, 1, 200}, {0, 0, 0, 0}), near({102, 3, 3, 202})) << keys;
  }
}

TEST_P(HostTest, ATransposeFollowsItsOriginal) {
  Context context = make_context();
  auto connections = embed::connect(context,
                                    {{.name = "a", .shape = {4, 1}, .channels = {"excitatory"}},
                                     {.name = "b", .shape = {2, 1}, .channels = {"excitatory"}}},
                                    {.text = R"(connections:
          pool: {type: pool, pre: a, post: b}
          unpool: {type: transpose, of: pool, pre: b, post: a}
          up: {type: dense, pre: a, post: b, weights: 0}
          down: {type: transpose, of: up, pre: b, post: a})"});
  EXPECT_THAT(deliver(context, connections.at("pool"), {1, 5, 7, 2}, {0, 0}), near({5, 7}));
  EXPECT_THAT(deliver(context, connections.at("unpool"), {2, 3}, {0, 0, 0, 0}), near({0, 2, 3, 0}));
  const std::vector<float> weights{1, 2, 3, 4, 5, 6, 7, 8};
  connections.at("up").set_weights({weights.data(), {{2, 4}}});
  EXPECT_THAT(deliver(context, connections.at("down"), {1, -1}, {0, 0, 0, 0}), near({-4, -4, -4, -4}));
}

TEST_P(HostTest, ARestartForgetsThePastAndAConnectionOutlastsItsContext) {
  const embed::Layer layer{.name = "a", .shape = {1, 1}, .channels = {"excitatory"}};
  std::optional<Context> first = make_context();
  embed::Connection connection(
      *first, layer, layer,
      {.text = "{type: depressing, kernel: 1, weights: 8, delay: 1, tau: 1e30}", .plugins = {DEPRESSING}});
  first.reset();
  Context context = make_context();
  for (int sample = 0; sample < 2; ++sample) {
    for (const float expected : {0.0F, 4.0F, 2.0F, 1.0F})
      EXPECT_THAT(deliver(context, connection, {1}, {0}), near({expected}));
    connection.restart();
  }
}

GSYN_TEST_ROUTES(HostTest, cpu_reference, cpu_onednn, cpu_events, cpu_auto, gpu_native, gpu_events, gpu_cudnn,
                 gpu_cudnn_nchw, gpu_auto);

TEST(HostErrorsTest, BadLayersAndParamsAreNamed) {
  Context context;
  const embed::Layer good{.name = "a", .shape = {4, 4, 2}, .halo_before = {1}};
  const auto with = [&](const embed::Layer& pre, const std::string& keys) {
    return [&context, &good, pre, keys] { embed::Connection(context, pre, good, {.text = keys}); };
  };
  const std::string conv = "{type: conv, kernel: 3, weights: 1}";
  EXPECT_THAT(
      with(good, "{type: conv, kernel: [5, 3], weights: 1}"),
      refuses("has a halo of [1, 1] before and [1, 1] after, expected at least [2, 1] before and [2, 1] after"));
  EXPECT_THAT(with(good, "type: conv\nkernal: 3"), refuses("params:2:1: connection 'a_a': unknown key 'kernal'"));
  EXPECT_THAT(with(good, "{type: identity, channel: gap}"), refuses("there is no channel 'gap'"));
  EXPECT_THAT(with(good, "{type: identity, pre: b}"), refuses("the layers are arguments"));
  EXPECT_THAT(with(good, "{type: dense, weights: 1, learn: {type: hebbian, rate: 1}}"), refuses("does not learn"));
  EXPECT_THAT(with(good, "conv"), refuses("expected a mapping"));
  EXPECT_THAT(with({"b", {4, 0, 2}}, conv), refuses("layer 'b': shape: found shape [4, 0, 2]"));
  EXPECT_THAT(with({"b", {4, 4, 2}, 2}, conv), refuses("layer 'a': batch: found 1, expected 2"));
  EXPECT_THAT(with({"b", {4, 4, 2}, 1, {1, 1, 1}}, conv), refuses("layer 'b': halo_before: found [1, 1, 1]"));
  EXPECT_THAT(with({"b", {4, 4, 2}, 1, {-1}}, conv), refuses("halo_before: found -1"));
  EXPECT_THAT(with({"a", {4, 4, 3}}, conv), refuses("names of their own"));
  EXPECT_THAT([&] { embed::connect(context, {good}, {.text = "layers: {}"}); }, refuses("the host owns the layers"));
}

TEST(HostErrorsTest, BadBuffersAreRefusedBeforeAnythingIsWritten) {
  Context context;
  const embed::Layer layer{"a", {4}};
  embed::Connection connection(context, layer, layer, {.text = "{type: dense, weights: 1}", .precision = "tf32"});
  EXPECT_THAT(connection.warnings(), ::testing::ElementsAre(HasSubstr("the CPU computes in float32")));
  std::vector<float> store(8, 1);
  std::vector<float> gsyn(12, 1);
  EXPECT_THAT([&] { connection.deliver(nullptr, gsyn.data()); }, refuses("deliver: pre_store"));
  EXPECT_THAT([&] { connection.deliver(store.data(), &gsyn[1]); }, refuses("a multiple of 16"));
  EXPECT_THAT([&] { connection.deliver(&gsyn[4], gsyn.data()); }, refuses("does not overlap pre_store"));
  EXPECT_THAT(
      [&] {
        connection.set_weights({store.data(), {{2, 4}}});
      },
      refuses("found shape [2, 4], expected [4, 4]"));
  EXPECT_THAT([&] { connection.weights("bias"); }, refuses("has no 'bias'"));
  EXPECT_THAT(gsyn, ::testing::Each(1));
}

}  // namespace
}  // namespace gsyn::test
