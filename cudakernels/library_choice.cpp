// Times are in microseconds, and were fitted on an H100 and an H200 to benchmarks/against_libraries.cpp.

#include "cudakernels/library_choice.hpp"

#include <algorithm>

namespace gsyn::cuda {
namespace {

// What gsyn's kernels may lose on dense activity, since they win so much on sparse activity.
constexpr double tolerated = 1.15;

struct Product {
  double weights;
  double rows;

  double reading() const { return weights / 0.72e6; }
  double multiplying(double teraflops) const { return 2 * weights * rows / (teraflops * 1e6); }
};

double cublas_time(const Product& step) {
  return step.rows == 1 ? 4 + step.reading() : 7 + std::max(1.5 * step.reading(), step.multiplying(50));
}

// Most of it is the several launches that a choice between events and arithmetic takes.
double own_time(const Product& block, Storage storage, bool has_product) {
  if (storage == Storage::spikes) return block.rows > 4 ? 27 : std::min(27 + block.reading(), 60.0);
  if (has_product) return 17 + std::max(block.reading(), block.multiplying(55));
  return 18 + 5 * block.reading() + block.multiplying(45);
}

}  // namespace

bool library_is_faster(const ImplicitGemm& gemm, const Signature& signature, bool has_product) {
  if (is_packed(signature.storage)) return false;
  if (!gemm.flattens_output) {
    // So short a sum costs less than finding its active inputs.
    return gemm.kind == ImplicitGemm::Kind::forward && signature.storage == Storage::real && signature.steps < 4 &&
           gemm.depth() <= 64 && gemm.rows.f <= 16;
  }
  const Product step{static_cast<double>(gemm.depth() * gemm.rows.f), static_cast<double>(gemm.rows.n)};
  const auto steps = static_cast<double>(signature.steps);
  return tolerated * steps * cublas_time(step) <
         own_time({step.weights, steps * step.rows}, signature.storage, has_product);
}

}  // namespace gsyn::cuda
