// What embedding costs: the host's time for a delivery beyond its kernel's launch, and the memory that simulations
// leave behind. docs/performance.md has the method and the figures. Run it from the root of the project.

#include <malloc.h>

#include "benchmarks/timing.hpp"
#include "compute/ops/linear.hpp"
#include "core/stores.hpp"
#include "gsyn/connection.hpp"
#include "gsyn/simulation.hpp"

namespace gsyn {
namespace {

// Few enough that the GPU's queue never fills, which would make the host wait.
constexpr int calls = 200;
constexpr int rounds = 501;

// A 3×3 convolution of spikes, so small that its own time hides nothing. Calls take turns on two data stores.
void time_delivery(Backend& backend, benchmark::State& state) {
  const embed::Layer layer{.name = "a", .shape = {2, 2, 8}, .halo_before = {1}, .binary = true};
  Context context(backend.device());
  embed::Connection connection(context, layer, layer, {.text = "{type: conv, kernel: 3, weights: 1}"});
  const std::array stores{backend.allocate(float_bytes(layer.store_size())),
                          backend.allocate(float_bytes(layer.store_size()))};
  const Memory gsyn = backend.allocate(float_bytes(layer.gsyn_size()));

  const Dims extent{1, 1, 2, 2, 8};
  const Layout taps = Layout::nhwc({8, 1, 3, 3, 8});
  const Memory weights = random_buffer(backend, taps.extent.count());
  Binding io{{{stores[0].get(), DataStore(extent, {{0, 1, 1}, {0, 1, 1}}).whole()}, {weights.get(), taps}},
             {{gsyn.get(), Layout::nhwc(extent)}}};
  Signature signature = io.signature(Blend::add());
  signature.storage = Storage::spikes;
  const Kernel kernel = backend.kernels().plan(Conv{{{WindowAxis{}, {3}, {3}}}}, signature, connection.route()).value();
  const Memory scratch = backend.allocate(kernel.scratch_bytes + 1);
  const Memory packed = backend.allocate(kernel.packed_bytes + 1);
  io.scratch = scratch.get();
  io.packed = packed.get();
  if (kernel.pack) kernel.pack(io);

  const auto each = [&](const auto& call) {
    backend.finish();
    context.synchronize();
    return seconds_of([&] {
             for (int i = 0; i < calls; ++i) call(i);
           }) /
           calls;
  };
  for ([[maybe_unused]] auto iteration : state) {
    std::array<std::vector<double>, 2> seconds;
    for (int round = 0; round < rounds; ++round) {
      seconds[0].push_back(each([&](int /*call*/) { kernel.launch(io); }));
      seconds[1].push_back(each([&](int call) {
        connection.deliver(reinterpret_cast<float*>(stores[call % 2].get()), reinterpret_cast<float*>(gsyn.get()));
      }));
    }
    for (std::vector<double>& all : seconds) std::ranges::sort(all);
    state.SetIterationTime(seconds[1][rounds / 2]);
    state.counters["launch_us"] = 1e6 * seconds[0][rounds / 2];
    state.counters["added_us"] = 1e6 * (seconds[1][rounds / 2] - seconds[0][rounds / 2]);
  }
  context.synchronize();
}

Index heap_bytes() {
  const struct mallinfo2 heap = mallinfo2();
  return static_cast<Index>(heap.uordblks + heap.hblkhd);
}

void count_leaks(Backend& backend, benchmark::State& state) {
  const auto build = [&backend](int times) {
    for (int i = 0; i < times; ++i) {
      embed::Simulation({.file = "params/fashion/model.yaml", .set = {"simulation.batch=10"}},
                        {.device = device_name(backend.device())})
          .step(16);
    }
  };
  // Libraries keep what their first calls load.
  build(10);
  for ([[maybe_unused]] auto iteration : state) {
    const Index heap = heap_bytes();
    const Index free = backend.available_bytes();
    state.SetIterationTime(seconds_of([&] { build(100); }) / 100);
    const Index heap_after = heap_bytes();
    state.counters["host_bytes"] = static_cast<double>(heap_after - heap);
    if (backend.device() == Device::cuda)
      state.counters["device_bytes"] = static_cast<double>(free - backend.available_bytes());
  }
}

}  // namespace

void run_benchmarks() {
  const std::vector<std::unique_ptr<Backend>> backends = open_backends();
  for (const auto& backend : backends) {
    const std::string device = device_name(backend->device());
    add_benchmark("deliver/" + device, std::bind_front(time_delivery, std::ref(*backend)));
    add_benchmark("100_simulations/" + device, std::bind_front(count_leaks, std::ref(*backend)));
  }
  benchmark::RunSpecifiedBenchmarks();
}

}  // namespace gsyn
