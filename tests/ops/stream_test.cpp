#include "cudakernels/checks.hpp"
#include "random_cases.hpp"

namespace gsyn::test {
namespace {

using Graph = cuda::Owned<cudaGraph_t, cudaGraphDestroy>;
using GraphExec = cuda::Owned<cudaGraphExec_t, cudaGraphExecDestroy>;

class StreamTest : public OpsTest {};

// A capture takes only the work on its stream, and breaks at any allocation or wait. So the replay gives the result
// only if a planned call does nothing but queue work there.
TEST_P(StreamTest, APlannedCallOnlyQueuesWorkOnTheCallersStream) {
  const cuda::Stream stream = cuda::make_stream();
  Context context = make_context();
  context.set_stream(stream.get());
  for (const Family& of : families()) {
    Dice dice(2);
    Case problem = random_case(dice, of, ElementType::float32);
    for (const Pass& pass : of.passes) {
      SCOPED_TRACE(pass.function);
      const Arrays direct = run(backend(), context, of, pass, problem, {ElementType::float32});
      Pass captured = pass;
      bool replays = false;
      captured.call = [&](const Arguments& arguments) {
        GSYN_CHECK(cudaStreamBeginCapture(stream.get(), cudaStreamCaptureModeGlobal));
        pass.call(arguments);
        const auto graph =
            cuda::create<Graph>([&](auto* made) { GSYN_CHECK(cudaStreamEndCapture(stream.get(), made)); });
        const auto runnable =
            cuda::create<GraphExec>([&](auto* made) { GSYN_CHECK(cudaGraphInstantiate(made, graph.get(), 0)); });
        if (replays) GSYN_CHECK(cudaGraphLaunch(runnable.get(), stream.get()));
        GSYN_CHECK(cudaDeviceSynchronize());
      };
      const std::string& first = pass.outputs[0];
      EXPECT_TRUE(
          std::isnan(run(backend(), context, of, captured, problem, {ElementType::float32}).at(first).values[0]));
      replays = true;
      for (const auto& [name, array] : run(backend(), context, of, captured, problem, {ElementType::float32}))
        EXPECT_EQ(array.values, direct.at(name).values) << name;
      if (direct.contains("winners")) problem.arrays["winners"] = direct.at("winners");
    }
  }
}

TEST_P(StreamTest, HostMemoryIsRefused) {
  Context context = make_context();
  const Placed y(backend(), {{{1}}, {0}});
  const float on_host = 1;
  EXPECT_THROW(ops::add_bias(context, {&on_host, {{1}}, ElementType::float32, Device::cuda}, y.view()),
               std::invalid_argument);
}

GSYN_TEST_ROUTES(StreamTest, gpu_auto, gpu_native, gpu_cudnn, gpu_cudnn_nchw);

}  // namespace
}  // namespace gsyn::test
