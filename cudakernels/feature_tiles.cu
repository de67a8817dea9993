// Local response normalisation and Lp pooling on whole cells in shared memory. They arrive in wide copies, and then a
// thread takes one feature of several cells.

#include <cuda_pipeline_primitives.h>

#include "cudakernels/feature_rules.cuh"

namespace gsyn::cuda {
namespace {

// A line of a tile has as many whole cells as fit.
constexpr int line_length = 512;
// A multiprocessor of Ada or Blackwell may hold only 1,536 threads.
#if __CUDA_ARCH__ == 900
constexpr int resident_lines = 4;
#else
constexpr int resident_lines = 3;
#endif
constexpr int lines = 8;

template <class T>
struct alignas(Layout::vector_bytes) Tile {
  T element[lines][line_length];
};

// A thread's cells in a tile.
template <class T>
struct Cells {
  static constexpr int count = lines;
  const T* first;

  __device__ T operator()(int cell, int feature) const { return first[cell * line_length + feature]; }

  template <class Take>
  __device__ void for_window(const Across& across, int window, const Take& take) const {
    const T* end = first + across.end_feature(window);
#pragma unroll 1
    for (const T* feature = first + across.first_feature(window); feature < end; ++feature) {
#pragma unroll
      for (int c = 0; c < count; ++c) take(c, static_cast<float>(feature[c * line_length]));
    }
  }
};

// Rows of cells whose features are contiguous. A thread block stays within one row.
template <class T>
struct CellRows {
  View<T> view;

  // A feature of the thread block's cell in that slot of the first line.
  __device__ T* at(const Dims& corner, int slot, int feature) const {
    return kept(&at_own_step(view)[corner] + (slot * static_cast<int>(view.stride().x) + feature));
  }
  __device__ int line_step(int slots) const { return slots * static_cast<int>(view.stride().x); }
};

// The threads of a block as features of the cells of one line.
struct Slots {
  Divisor features;

  struct Own {
    int slot;
    int feature;
  };
  __device__ Own of(unsigned element) const {
    const int feature = features.take(element);
    return {static_cast<int>(element), feature};
  }
};

template <class Rule, class T>
struct Work {
  Rule rule;
  Across across;
  int slots;  // the cells of a line
  Positions corners;
  Slots inputs;
  Slots windows;
  bool wide;
  CellRows<const T> in;
  CellRows<const T> gradient;
  CellRows<T> out;
  BlendIn<float> blend;

  __device__ Dims own_corner() const {
    Dims corner = corners[blockIdx.x];
    corner.x *= slots * lines;
    return corner;
  }
  __device__ int cells_from(const Dims& corner) const {
    return static_cast<int>(min(in.view.extent().x - corner.x, Index{slots * lines}));
  }

  // Cells past the end of the row repeat its last.
  template <int Width>
  __device__ void fetch(const Dims& corner, Tile<T>& tile) const {
    constexpr int line_threads = line_length / Width;
    const unsigned element = threadIdx.x % line_threads * Width;
    const Slots::Own own = inputs.of(element);
    if (own.slot >= slots) return;
    const T* first = in.at(corner, 0, own.feature);
    const int last = cells_from(corner) - 1;
#pragma unroll
    for (int i = 0; i < lines / Width; ++i) {
      const int line = i * Width + static_cast<int>(threadIdx.x) / line_threads;
      const T* source = first + min(line * slots + own.slot, last) * static_cast<int>(in.view.stride().x);
      if constexpr (Width * sizeof(T) >= sizeof(float)) {
        __pipeline_memcpy_async(&tile.element[line][element], source, Width * sizeof(T));
      } else {
        tile.element[line][element] = *source;
      }
    }
  }
  __device__ void fetch(const Dims& corner, Tile<T>& tile) const {
    await_earlier_kernels();
    wide ? fetch<widest<T>>(corner, tile) : fetch<1>(corner, tile);
    __pipeline_commit();
  }

  __device__ void store(const Dims& corner, const Slots::Own& own, const float (&values)[lines]) const {
    T* target = out.at(corner, own.slot, own.feature);
    const int left = cells_from(corner) - own.slot;
    if (blend.beta == 0 && left > (lines - 1) * slots) {
#pragma unroll
      for (int c = 0; c < lines; ++c) target[c * out.line_step(slots)] = narrow<T>(blend.alpha * values[c]);
      return;
    }
    float old[lines];
#pragma unroll
    for (int c = 0; c < lines; ++c)
      old[c] = blend.beta != 0 && c * slots < left ? static_cast<float>(target[c * out.line_step(slots)]) : 0;
#pragma unroll
    for (int c = 0; c < lines; ++c) {
      if (c * slots < left) target[c * out.line_step(slots)] = narrow<T>(blend.mix(values[c], old[c]));
    }
  }
};

__device__ void await_tile() {
  __pipeline_wait_prior(0);
  __syncthreads();
}

template <class Rule, class T>
__global__ void __launch_bounds__(line_length, resident_lines)
    forward_kernel(const __grid_constant__ Work<Rule, T> work) {
  __shared__ Tile<T> tile;
  const Dims corner = work.own_corner();
  work.fetch(corner, tile);
  const Slots::Own own = work.windows.of(threadIdx.x);
  await_tile();
  if (own.slot >= work.slots) return;
  float result[lines];
  work.rule.forward(Cells<T>{&tile.element[0][own.slot * work.across.features]}, work.across, own.feature, result);
  work.store(corner, own, result);
}

template <class Rule, class T>
__global__ void __launch_bounds__(line_length, 3) backward_kernel(const __grid_constant__ Work<Rule, T> work) {
  __shared__ Tile<T> tile;
  __shared__ Terms<float> passed[lines][line_length];
  const Across& across = work.across;
  const Dims corner = work.own_corner();
  work.fetch(corner, tile);
  const Slots::Own window = work.windows.of(threadIdx.x);
  const T* first = work.gradient.at(corner, window.slot, window.feature);
  const int left = window.slot < work.slots ? work.cells_from(corner) - window.slot : 0;
  float values[lines];
#pragma unroll
  for (int c = 0; c < lines; ++c)
    values[c] = c * work.slots < left ? static_cast<float>(first[c * work.gradient.line_step(work.slots)]) : 0;
  await_tile();
  if (window.slot < work.slots) {
    Terms<float> terms[lines];
    work.rule.terms(Cells<T>{&tile.element[0][window.slot * across.features]}, across, window.feature, values, terms);
#pragma unroll
    for (int c = 0; c < lines; ++c) passed[c][threadIdx.x] = terms[c];
  }
  __syncthreads();

  const Slots::Own own = work.inputs.of(threadIdx.x);
  if (own.slot >= work.slots) return;
  float x[lines];
#pragma unroll
  for (int c = 0; c < lines; ++c) {
    x[c] = tile.element[c][threadIdx.x];
    values[c] = 0;
  }
  const int end = across.end_window(own.feature);
#pragma unroll 1
  for (int w = across.first_window(own.feature); w < end; ++w) {
#pragma unroll
    for (int c = 0; c < lines; ++c)
      values[c] += work.rule.share(x[c], passed[c][own.slot * across.windows + w], w == own.feature);
  }
  work.store(corner, own, values);
}

template <bool Backward, class Op>
bool try_tiles(cudaStream_t stream, const Op& op, const Binding& io, Blend blend) {
  View<const void> in = io.inputs[Backward ? 1 : 0];
  View<const void> gradient = Backward ? io.inputs[0] : View<const void>{};
  View<void> out = io.outputs[0];
  merge_cells({&in.layout, &gradient.layout, &out.layout});
  const Dims& extent = in.extent();
  const auto suits = [](const Layout& layout) {
    return !layout.present() || (!layout.is_planar() && layout.has_feature_vectors(1) && layout.stride.x < (1 << 18));
  };
  if (extent.f > line_length || !suits(in.layout) || !suits(gradient.layout) || !suits(out.layout)) return false;
  const Index slots = line_length / extent.f;
  // Short rows would leave most of a tile empty.
  if (extent.x * 2 < slots * lines && extent.x < extent.n * extent.cells()) return false;
  const Across across(op.window(), extent.f, (Backward ? gradient.extent() : out.extent()).f);
  const Positions corners({extent.n, extent.z, extent.y, ceil_div(extent.x, slots * lines), 1});
  return with_float_sums(in.layout.type, [&]<class T>(T) {
    with_rule<float>(op, [&]<class Rule>(const Rule& rule) {
      const Work<Rule, T> work{rule,
                               across,
                               static_cast<int>(slots),
                               corners,
                               {Divisor(across.features)},
                               {Divisor(across.windows)},
                               have_vectors(widest<T>, in.layout),
                               {in.as<T>()},
                               {gradient.as<T>()},
                               {out.as<T>()},
                               blend};
      const Grid grid{{grid_blocks(corners.count()), static_cast<unsigned>(io.steps)}, line_length};
      launch(stream, grid, Backward ? backward_kernel<Rule, T> : forward_kernel<Rule, T>, work);
    });
    return true;
  });
}

}  // namespace

template <class Op>
bool try_feature_tiles(cudaStream_t stream, const Op& op, const Binding& io, Blend blend) {
  return try_tiles<false>(stream, op, io, blend);
}

template <class Op>
bool try_feature_tiles_backward(cudaStream_t stream, const Op& op, const Binding& io, Blend blend) {
  return try_tiles<true>(stream, op.forward, io, blend);
}

template bool try_feature_tiles(cudaStream_t, const Lrn&, const Binding&, Blend);
template bool try_feature_tiles(cudaStream_t, const LpPool&, const Binding&, Blend);
template bool try_feature_tiles_backward(cudaStream_t, const LrnBackward&, const Binding&, Blend);
template bool try_feature_tiles_backward(cudaStream_t, const LpPoolBackward&, const Binding&, Blend);

}  // namespace gsyn::cuda
