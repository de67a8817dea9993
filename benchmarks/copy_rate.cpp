#include "benchmarks/copy_rate.hpp"

#include "benchmarks/timing.hpp"
#include "cudakernels/checks.hpp"

namespace gsyn {

double report_copy_rate(Backend& backend) {
  constexpr Index elements = Index{1} << 28;
  constexpr int copies = 20;
  const Memory from = random_buffer(backend, elements);
  const Memory to = random_buffer(backend, elements);
  double best = 0;
  for (int i = 0; i < repetitions; ++i) {
    const double seconds = seconds_of([&] {
      for (int copy = 0; copy < copies; ++copy) {
        GSYN_CHECK(cudaMemcpyAsync(to.get(), from.get(), float_bytes(elements), cudaMemcpyDeviceToDevice));
      }
      GSYN_CHECK(cudaDeviceSynchronize());
    });
    best = std::max(best, static_cast<double>(float_bytes(elements) * 2 * copies) / seconds);
  }
  benchmark::AddCustomContext("card", backend.description());
  benchmark::AddCustomContext("copy rate in TB/s", std::to_string(best / 1e12));
  return best;
}

}  // namespace gsyn
