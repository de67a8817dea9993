#pragma once

// What the benchmarks of single kernels share.

#include <benchmark/benchmark.h>

#include <chrono>
#include <span>
#include <string>
#include <vector>

#include "compute/ops/backend.hpp"

namespace gsyn {

inline constexpr int repetitions = 9;

template <class Action>
double seconds_of(const Action& action) {
  const auto start = std::chrono::steady_clock::now();
  action();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

/// Device memory that repeats `pattern`.
Memory filled_buffer(Backend& backend, Index bytes, std::span<const std::byte> pattern);
/// Floats in [-1, 1).
Memory random_buffer(Backend& backend, Index elements);

/// Times one kernel. Launches take turns on several sets of buffers, so that none finds its data in a cache.
class KernelTimer {
 public:
  /// `activity` makes the first input.
  KernelTimer(Backend& backend, const AnyOp& op, const Signature& signature, const std::string& route,
              const std::function<Memory()>& activity);

  /// Of one launch, averaged over a recording of many.
  double seconds() const;

 private:
  Backend& backend_;
  Kernel kernel_;
  int launches_;
  std::vector<Memory> buffers_;
  std::vector<Binding> bindings_;
  Backend::Action replay_;
};

/// The GPU, or else a note on why there is none, and the CPU.
std::vector<std::unique_ptr<Backend>> open_backends();

/// Registers a benchmark that sets its own time, and reports the median of its repetitions.
void add_benchmark(const std::string& name, const std::function<void(benchmark::State&)>& measure);

/// Each benchmark program defines it: it registers its benchmarks and runs them.
void run_benchmarks();

}  // namespace gsyn
