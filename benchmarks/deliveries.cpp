// Single deliveries against the share of active inputs, on each route. docs/performance.md has the method and the
// figures. Names are workload/device/activity's coding/route/percent active.

#include <fmt/core.h>

#include <optional>
#include <random>
#include <utility>

#include "benchmarks/timing.hpp"
#include "compute/ops/linear.hpp"
#include "core/stores.hpp"

namespace gsyn {
namespace {

constexpr std::array percentages{0.1, 0.2, 0.5, 1.0, 2.0, 3.0, 5.0, 10.0, 15.0, 20.0, 50.0};

constexpr std::array storage_names{"reals", "spikes", "bits"};

struct Workload {
  std::string name;
  AnyOp op;
  DataStore store;
  Signature signature;
};

// 3×3, 128 to 128 features on 64×64 cells, added into a GSyn channel.
Workload conv(Index batch) {
  const Dims extent{batch, 1, 64, 64, 128};
  const DataStore store(extent, {{0, 1, 1}, {0, 1, 1}});
  return {"conv",
          Conv{{{WindowAxis{}, {3}, {3}}}},
          store,
          {{store.whole(), Layout::nhwc({128, 1, 3, 3, 128})}, {Layout::nhwc(extent)}, Blend::add()}};
}

// A few samples through a matrix that no cache holds.
Workload dense(Index batch) {
  const Dims extent{batch, 1, 1, 1, 8192};
  const DataStore store(extent, {});
  return {fmt::format("dense{}", batch),
          Dense{},
          store,
          {{store.whole(), Layout::nhwc({extent.f, 1, 1, 1, extent.f})}, {Layout::nhwc(extent)}, Blend::add()}};
}

Memory activity(Backend& backend, const DataStore& store, Storage storage, double share, std::mt19937& engine) {
  const Layout interior = store.interior();
  std::vector<float> values(storage == Storage::bits ? 0 : store.elements());
  std::vector<std::uint32_t> bits(bit_bytes(store.elements()) / sizeof(std::uint32_t));
  std::geometric_distribution<Index> gap(share);
  for (Index i = gap(engine); i < interior.extent.count(); i += 1 + gap(engine)) {
    const Index at = interior.at(unravel(i, interior.extent));
    bits[at / 32] |= 1U << (at % 32);
    if (!values.empty())
      values[at] = storage == Storage::spikes ? 1 : std::uniform_real_distribution<float>(0.1F, 1)(engine);
  }
  const auto bytes = storage == Storage::bits ? std::as_bytes(std::span(bits)) : std::as_bytes(std::span(values));
  return filled_buffer(backend, std::ssize(bytes), bytes);
}

// Repetitions follow each other, so keeping the latest timer spares them the set-up.
struct LatestTimer {
  std::string name;
  std::optional<KernelTimer> timer;
};

void add_sweep(Backend& backend, LatestTimer& latest, Workload workload, Storage storage, const std::string& route) {
  workload.signature.storage = storage;
  const std::string taken = route == "auto" ? backend.kernels().best(workload.op, workload.signature).route : route;
  if (!backend.kernels().has_route(taken)) return;
  for (const double percent : percentages) {
    const std::string name = fmt::format("{}/{}/{}/{}/{}", workload.name, device_name(backend.device()),
                                         storage_names.at(static_cast<std::size_t>(storage)), route, percent);
    add_benchmark(name, [=, &backend, &latest](benchmark::State& state) {
      if (std::exchange(latest.name, name) != name) {
        std::mt19937 engine(1);
        latest.timer.emplace(backend, workload.op, workload.signature, taken,
                             [&] { return activity(backend, workload.store, storage, percent / 100, engine); });
      }
      for ([[maybe_unused]] auto iteration : state) state.SetIterationTime(latest.timer.value().seconds());
    });
  }
}

void add_sweeps(Backend& backend, LatestTimer& latest) {
  const bool on_gpu = backend.device() == Device::cuda;
  benchmark::AddCustomContext(device_name(backend.device()), backend.description());
  for (const Workload& workload : {conv(on_gpu ? 16 : 1), dense(1), dense(16)}) {
    for (const Storage storage : {Storage::bits, Storage::spikes, Storage::real}) {
      for (const char* route : {"auto", "events", "native"}) add_sweep(backend, latest, workload, storage, route);
    }
    add_sweep(backend, latest, workload, Storage::real,
              !on_gpu                  ? "onednn"
              : workload.op.is<Conv>() ? "cudnn"
                                       : "cublas");
  }
}

}  // namespace

void run_benchmarks() {
  const std::vector<std::unique_ptr<Backend>> backends = open_backends();
  LatestTimer latest;
  for (const auto& backend : backends) add_sweeps(*backend, latest);
  benchmark::RunSpecifiedBenchmarks();
}

}  // namespace gsyn
