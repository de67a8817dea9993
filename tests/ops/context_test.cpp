#include <future>

#include "random_cases.hpp"

namespace gsyn::test {
namespace {

using enum ElementType;

class ContextTest : public OpsTest {};

TEST_P(ContextTest, TheBatchMayChangeAndPlansAreKept) {
  Context context = make_context();
  Dice dice(0);
  const Array all = random_array(dice, {{5, 8, 6, 7}, Format::nchw}, float32);
  const Placed x(backend(), all);
  const Placed weights(backend(), random_array(dice, {{8, 8, 3, 3}, Format::nchw}, float32));
  const auto convolve = [&](Index batch) {
    TensorView part = x.view();
    part.shape.extents[0] = batch;
    const Placed y(backend(), {{{batch, 8, 4, 5}, Format::nchw}});
    ops::conv(context, part, weights.view(), {}, y.view());
    context.synchronize();
    return y.read();
  };
  const Array whole = convolve(5);
  for (const Index batch : {1, 3, 1, 5, 3}) {
    const Array found = convolve(batch);
    EXPECT_TRUE(agrees(found, {found.shape, {whole.values.begin(), whole.values.begin() + batch * 160}}, float32));
  }
  EXPECT_EQ(context.plan_count(), 3);
}

TEST_P(ContextTest, ThePlanCacheIsBounded) {
  Context context = make_context();
  const Placed bias(backend(), {{{1}}, {1}});
  const Placed y(backend(), {{{1}}, {0}});
  for (int i = 1; i <= 1100; ++i) ops::add_bias(context, bias.view(), y.view(), ops::accumulate(i));
  context.synchronize();
  EXPECT_EQ(y.read().values[0], 1100 * 1101 / 2);
  EXPECT_EQ(context.plan_count(), 1024);
}

TEST_P(ContextTest, SeparateContextsWorkFromSeparateThreads) {
  const auto work = [this](int seed) {
    const std::unique_ptr<Backend> own = make_backend();
    Context context = make_context();
    std::vector<std::vector<double>> results;
    for (int round = 0; round < 4; ++round) {
      for (const Family& of : families()) {
        Dice dice(seed + round);
        results.push_back(run(*own, context, of, of.passes[0], random_case(dice, of), {float32}).at("y").values);
      }
    }
    return results;
  };
  std::vector<std::future<std::vector<std::vector<double>>>> threads(4);
  for (int i = 0; i < std::ssize(threads); ++i) threads[i] = std::async(std::launch::async, work, i);
  for (int i = 0; i < std::ssize(threads); ++i) EXPECT_EQ(threads[i].get(), work(i));
}

GSYN_TEST_ROUTES(ContextTest, cpu_auto, gpu_auto, gpu_cudnn);

}  // namespace
}  // namespace gsyn::test
