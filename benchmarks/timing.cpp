#include "benchmarks/timing.hpp"

#include <algorithm>
#include <iostream>
#include <random>

#include "compute/cpu/cpu_backend.hpp"
#include "cudakernels/cuda_backend.hpp"

namespace gsyn {
namespace {

constexpr int buffer_sets = 4;

}  // namespace

Memory filled_buffer(Backend& backend, Index bytes, std::span<const std::byte> pattern) {
  Memory memory = backend.allocate(bytes);
  for (Index at = 0; at < bytes; at += std::ssize(pattern))
    backend.upload(memory.get() + at, pattern.data(), std::min(std::ssize(pattern), bytes - at));
  backend.finish();
  return memory;
}

Memory random_buffer(Backend& backend, Index elements) {
  static const std::vector<float> block = [] {
    std::vector<float> values(Index{1} << 22);
    std::mt19937 engine(1);
    std::ranges::generate(values, [&engine] { return std::uniform_real_distribution<float>(-1, 1)(engine); });
    return values;
  }();
  return filled_buffer(backend, float_bytes(elements), std::as_bytes(std::span(block)));
}

KernelTimer::KernelTimer(Backend& backend, const AnyOp& op, const Signature& signature, const std::string& route,
                         const std::function<Memory()>& activity)
    : backend_(backend),
      kernel_(backend.kernels().plan(op, signature, route).value()),
      launches_(backend.device() == Device::cuda ? 25 * buffer_sets : buffer_sets) {
  const auto buffer = [&](Index elements) { return buffers_.emplace_back(random_buffer(backend, elements)).get(); };
  const Layout& out = signature.outputs[0];
  Binding binding{{{nullptr, signature.inputs[0]}},
                  {{nullptr, out}},
                  buffer(kernel_.scratch_bytes / float_bytes(1) + 1),
                  buffer(kernel_.packed_bytes / float_bytes(1) + 1)};
  if (signature.inputs.size() > 1) binding.inputs.push_back({buffer(signature.inputs[1].span()), signature.inputs[1]});
  if (kernel_.pack) kernel_.pack(binding);
  for (int i = 0; i < buffer_sets; ++i) {
    binding.inputs[0].buffer = buffers_.emplace_back(activity()).get();
    binding.outputs[0].buffer = buffer(out.offset + out.span());
    kernel_.launch(bindings_.emplace_back(binding));
  }
  replay_ = backend.record([this] {
    for (int i = 0; i < launches_; ++i) kernel_.launch(bindings_[i % buffer_sets]);
  });
  seconds();
}

double KernelTimer::seconds() const {
  const auto replay = [this] {
    replay_();
    backend_.finish();
  };
  return seconds_of(replay) / launches_;
}

std::vector<std::unique_ptr<Backend>> open_backends() {
  std::vector<std::unique_ptr<Backend>> backends;
  try {
    backends.push_back(make_cuda_backend());
  } catch (const DeviceUnavailable& error) {
    std::cerr << "The GPU is left out: " << error.what() << '\n';
  }
  backends.push_back(make_cpu_backend());
  return backends;
}

void add_benchmark(const std::string& name, const std::function<void(benchmark::State&)>& measure) {
  // NOLINTNEXTLINE(clang-analyzer-cplusplus.NewDeleteLeaks): the library owns what it registers
  benchmark::RegisterBenchmark(name.c_str(), measure)
      ->UseManualTime()
      ->Iterations(1)
      ->Repetitions(repetitions)
      ->ReportAggregatesOnly()
      ->Unit(benchmark::kMicrosecond);
}

}  // namespace gsyn

int main(int argc, char** argv) {
  benchmark::Initialize(&argc, argv);
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) return 2;
  try {
    gsyn::run_benchmarks();
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
