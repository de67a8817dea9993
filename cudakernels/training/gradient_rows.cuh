#pragma once

// What the kernels of a WeightGradient share: its rows through all steps, and the slices that they are cut into.

#include "compute/ops/product_gradients.hpp"
#include "cudakernels/launch.cuh"
#include "cudakernels/window_sites.cuh"

namespace gsyn::cuda {

struct GradientRows {
  Unraveller cells;
  Divisor batch;
  Site row_steps;
  Index first;
  Index frame;

  GradientRows(const ImplicitGemm& gemm, const Layout& activity)
      : cells(gemm.rows.space()),
        batch(gemm.rows.n),
        row_steps(Windows::site(gemm.row_stride.n, gemm.row_stride.space())),
        first(activity.offset + gemm.origin),
        frame(activity.frame) {}

  /// Whether its numbers fit an int, and the gradient is aligned and has no gaps.
  static bool suit(const ImplicitGemm& gemm, const Signature& signature) {
    constexpr Index largest = Index{1} << 30;
    const Layout& given = signature.inputs[1];
    return gemm.rows.f % vector_width == 0 && given.is_aligned() && signature.outputs[0].is_nhwc() &&
           (signature.steps == 1 || given.frame == given.extent.count()) && signature.inputs[0].span() <= largest &&
           std::max(signature.steps * gemm.row_count(), 8 * gemm.rows.f) <= largest;
  }

  /// The place of a row's first input in the activity's buffer.
  __device__ Index start(int row) const {
    const Site cell = cells(row);
    auto step = static_cast<unsigned>(cell.offset);
    const int element = batch.take(step);
    return first + step * frame + offset_of({element, cell.z, cell.y, cell.x}, row_steps);
  }
};

/// A warp adds up each weight's slices where they are many, in a fixed order.
template <int Width>
struct AddSlices {
  const float* sums;
  Index count;
  int slices;
  float* out;
  Blend blend;

  __device__ void operator()(const Dims& at) const {
    double total = 0;
#pragma unroll 8
    for (auto slice = static_cast<int>(at.f); slice < slices; slice += Width) total += sums[slice * count + at.x];
    for (int distance = Width / 2; distance > 0; distance /= 2) total += __shfl_xor_sync(whole_warp, total, distance);
    if (at.f == 0) blend.store(out[at.x], total);
  }
};

inline void add_slices(cudaStream_t stream, const float* sums, Index count, Index slices, float* out, Blend blend) {
  constexpr Index many = 128;
  if (slices < many)
    return for_each(stream, Dims{1, 1, 1, count, 1}, AddSlices<1>{sums, count, whole(slices), out, blend});
  for_each(stream, Dims{1, 1, 1, count, warp_size}, AddSlices<warp_size>{sums, count, whole(slices), out, blend});
}

}  // namespace gsyn::cuda
