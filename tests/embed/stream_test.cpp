#include "cudakernels/checks.hpp"
#include "gsyn/connection.hpp"
#include "tests/embed/helpers.hpp"

namespace gsyn::test {
namespace {

class HostStreamTest : public RouteTest {};

// A capture takes only the work on its stream, and breaks at any allocation or wait.
TEST_P(HostStreamTest, ADeliveryOnlyQueuesWorkOnTheHostsStream) {
  const cuda::Stream stream = cuda::make_stream();
  Context context(Device::cuda, stream.get());
  context.set_route(route());
  const embed::Layer layer{.name = "a", .shape = {2, 1}, .channels = {"excitatory"}};
  embed::Connection connection(context, layer, layer, {.text = "{type: conv, kernel: 1, weights: 3, delay: 2}"});
  const HostBuffer store(backend(), {1, 2});
  const HostBuffer gsyn(backend(), {0, 0});
  connection.deliver(store.data(), gsyn.data());

  GSYN_CHECK(cudaStreamBeginCapture(stream.get(), cudaStreamCaptureModeGlobal));
  connection.deliver(store.data(), gsyn.data());
  const auto graph = cuda::create<cuda::Owned<cudaGraph_t, cudaGraphDestroy>>(
      [&](auto* made) { GSYN_CHECK(cudaStreamEndCapture(stream.get(), made)); });
  const auto runnable = cuda::create<cuda::Owned<cudaGraphExec_t, cudaGraphExecDestroy>>(
      [&](auto* made) { GSYN_CHECK(cudaGraphInstantiate(made, graph.get(), 0)); });
  for (int step = 1; step < 4; ++step) GSYN_CHECK(cudaGraphLaunch(runnable.get(), stream.get()));
  context.synchronize();
  EXPECT_THAT(gsyn.values(), near({6, 12}));

  std::vector<float> on_host(2);
  EXPECT_THAT([&] { connection.deliver(on_host.data(), gsyn.data()); }, refuses("memory of the context's GPU"));
}

TEST_P(HostStreamTest, ASimulationWaitsForTheHostsStream) {
  const cuda::Stream stream = cuda::make_stream();
  embed::Simulation simulation({.text = "layers: {a: {type: input, shape: [2]}}"},
                               {.device = "cuda", .stream = stream.get()});
  const embed::Array input = simulation.view("a", "input");
  const HostBuffer values(backend(), {1, 2});
  constexpr Index busy_bytes = Index{1} << 28;
  const Memory busy = backend().allocate(busy_bytes);
  for (int i = 0; i < 200; ++i) GSYN_CHECK(cudaMemsetAsync(busy.get(), i, busy_bytes, stream.get()));
  GSYN_CHECK(cudaMemcpyAsync(input.data.get(), values.data(), float_bytes(2), cudaMemcpyDeviceToDevice, stream.get()));
  simulation.step();
  EXPECT_THAT(simulation.read("a").data, near({1, 2}));
}

GSYN_TEST_ROUTES(HostStreamTest, gpu_auto, gpu_native, gpu_events, gpu_cudnn, gpu_cudnn_nchw);

}  // namespace
}  // namespace gsyn::test
