// The `pool` workload on each GPU route, and the permutes of `cudnn_nchw`, as shares of the card's copy rate.
// docs/performance.md has the method and the figures.

#include <algorithm>
#include <vector>

#include "benchmarks/copy_rate.hpp"
#include "benchmarks/timing.hpp"
#include "compute/ops/movement.hpp"
#include "compute/ops/pool.hpp"
#include "core/stores.hpp"
#include "cudakernels/cuda_backend.hpp"

namespace gsyn {
namespace {

constexpr Dims pre{32, 1, 128, 128, 128};
constexpr Dims post{32, 1, 64, 64, 128};

struct Workload {
  std::string name;
  AnyOp op;
  std::string route;
  Signature signature;
  double target = 0;  ///< the share of the copy rate that it is meant to reach

  /// Each element is read or written once, and an output that is added to is both.
  double least_bytes() const {
    const Index passes = signature.blend.beta == 0 ? 1 : 2;
    return static_cast<double>(
        float_bytes(signature.inputs[0].extent.count() + passes * signature.outputs[0].extent.count()));
  }
};

std::vector<Workload> workloads() {
  const Layout store = DataStore(pre, {{0, 1, 1}, {0, 1, 1}}).interior();
  const Layout channel = GSynStore(post, 1).channel(0);
  const Pool pool{{{WindowAxis{}, {2, 2}, {2, 2}}}};
  const Signature delivery{{store}, {channel}, Blend::add()};
  return {{"pool/native", pool, "native", delivery, 0.9},
          {"pool/cudnn", pool, "cudnn", delivery},
          {"pool/cudnn_nchw", pool, "cudnn_nchw", delivery},
          {"permute/store_to_nchw", Copy{}, "native", {{store}, {Layout::nchw(pre)}, {}}, 0.8},
          {"permute/gsyn_to_nchw", Copy{}, "native", {{channel}, {Layout::nchw(post)}, {}}, 0.8},
          {"permute/gsyn_from_nchw", Copy{}, "native", {{Layout::nchw(post)}, {channel}, {}}, 0.8}};
}

void measure(benchmark::State& state, Backend& backend, const Workload& workload, double rate_of_copy) {
  const Layout& in = workload.signature.inputs[0];
  const KernelTimer timer(backend, workload.op, workload.signature, workload.route,
                          [&] { return random_buffer(backend, in.offset + in.span()); });
  for ([[maybe_unused]] auto iteration : state) {
    const double seconds = timer.seconds();
    state.SetIterationTime(seconds);
    state.counters["TB/s"] = workload.least_bytes() / seconds / 1e12;
    state.counters["of_copy"] = workload.least_bytes() / seconds / rate_of_copy;
  }
  if (workload.target > 0) state.SetLabel("target " + std::to_string(workload.target).substr(0, 4));
}

}  // namespace

void run_benchmarks() {
  const std::unique_ptr<Backend> backend = make_cuda_backend();
  const double rate_of_copy = report_copy_rate(*backend);
  for (const Workload& workload : workloads()) {
    add_benchmark(workload.name,
                  [&, workload](benchmark::State& state) { measure(state, *backend, workload, rate_of_copy); });
  }
  benchmark::RunSpecifiedBenchmarks();
}

}  // namespace gsyn
