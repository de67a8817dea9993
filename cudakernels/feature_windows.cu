// Local response normalisation and Lp pooling on the `native` route, for any layout and any number of features. A
// thread takes one feature of several cells, so that rows of any length are read and written in whole lines.

#include "cudakernels/feature_rules.cuh"
#include "cudakernels/kernels.hpp"

namespace gsyn::cuda {
namespace {

constexpr int thread_cells = 4;

// A thread's cells in one tensor.
template <class T>
struct Cells {
  using Number = Wide<std::remove_const_t<T>>;
  static constexpr int count = thread_cells;
  T* first[count];
  Index stride;

  __device__ Cells(const View<T>& view, const Spread<thread_cells>& spread, Dims at) : stride(view.stride().f) {
    at.f = 0;
    T* origin = &view[at];
#pragma unroll
    for (int c = 0; c < thread_cells; ++c) first[c] = origin + spread.step(at, c) * view.stride().x;
  }

  __device__ T& operator()(int cell, int feature) const { return first[cell][feature * stride]; }

  // Calls take(cell, value) for each feature of the window.
  template <class Take>
  __device__ void for_window(const Across& across, int window, const Take& take) const {
    const int end = across.end_feature(window);
#pragma unroll 1
    for (int f = across.first_feature(window); f < end; f += 3) {
      Number values[3][thread_cells];
#pragma unroll
      for (int k = 0; k < 3 * thread_cells; ++k)
        values[k / thread_cells][k % thread_cells] =
            f + k / thread_cells < end ? static_cast<Number>((*this)(k % thread_cells, f + k / thread_cells)) : 0;
#pragma unroll
      for (int k = 0; k < 3 * thread_cells; ++k) take(k % thread_cells, values[k / thread_cells][k % thread_cells]);
    }
  }
};

template <class Number>
using PerCell = Number[thread_cells];

template <class Rule, class T>
struct ForwardBody {
  Rule rule;
  Across across;
  Spread<thread_cells> spread;
  View<const T> in;
  View<T> out;
  BlendIn<Wide<T>> blend;

  __device__ void operator()(const Dims& at) const {
    const int window = static_cast<int>(at.f);
    PerCell<Wide<T>> result;
    rule.forward(Cells(at_own_step(in), spread, at), across, window, result);
    const Cells target(at_own_step(out), spread, at);
#pragma unroll
    for (int c = 0; c < thread_cells; ++c) {
      if (spread.has(at, c)) blend.store(target(c, window), result[c]);
    }
  }
};

// A thread block has `lanes` neighbouring features of several cells. Its threads work out as many windows at a time,
// and pass them on through shared memory.
template <class Rule, class T>
struct Backward {
  Rule rule;
  Across across;
  Spread<thread_cells> spread;
  View<const T> gradient;
  View<const T> in;
  View<T> out;
  BlendIn<Wide<T>> blend;
  Positions firsts;
  int lanes;
  int slots;
  bool planar;
  Divisor inner;  // the threads along the axis that is contiguous in memory
  Divisor bands;  // of `lanes` features
};

template <class Rule, class T>
__global__ void __launch_bounds__(block_threads) backward_kernel(const __grid_constant__ Backward<Rule, T> work) {
  using Number = Wide<T>;
  __shared__ Terms<Number> passed[thread_cells][block_threads];
  unsigned outer = threadIdx.x;
  const int inner = work.inner.take(outer);
  const int lane = work.planar ? static_cast<int>(outer) : inner;
  const int slot = work.planar ? inner : static_cast<int>(outer);
  unsigned block = blockIdx.x;
  const int band = work.bands.take(block) * work.lanes;
  const Index first = Index{block} * work.slots + slot;
  const Dims at = work.firsts[min(first, work.firsts.count() - 1)];
  const Across& across = work.across;
  const int feature = min(band + lane, across.features - 1);

  const Cells x(work.in, work.spread, at);
  const Cells dy(work.gradient, work.spread, at);
  PerCell<Number> own;
  PerCell<Number> sums = {};
#pragma unroll
  for (int c = 0; c < thread_cells; ++c) own[c] = x(c, feature);
  const int lane_pitch = work.planar ? work.slots : 1;
  const int begin = across.first_window(band);
  const int end = across.end_window(min(band + work.lanes, across.features) - 1);
#pragma unroll 1
  for (int piece = begin; piece < end; piece += work.lanes) {
    if (piece > begin) __syncthreads();
    if (const int window = piece + lane; window < end) {
      PerCell<Number> gradient;
      PerCell<Terms<Number>> terms;
#pragma unroll
      for (int c = 0; c < thread_cells; ++c) gradient[c] = dy(c, window);
      work.rule.terms(x, across, window, gradient, terms);
#pragma unroll
      for (int c = 0; c < thread_cells; ++c) passed[c][threadIdx.x] = terms[c];
    }
    __syncthreads();
    const int last = min(across.end_window(feature), piece + work.lanes);
#pragma unroll 1
    for (int window = max(across.first_window(feature), piece); window < last; ++window) {
      const int source = static_cast<int>(threadIdx.x) + (window - piece - lane) * lane_pitch;
#pragma unroll
      for (int c = 0; c < thread_cells; ++c) sums[c] += work.rule.share(own[c], passed[c][source], window == feature);
    }
  }
  if (first >= work.firsts.count() || band + lane >= across.features) return;
  const Cells dx(work.out, work.spread, at);
#pragma unroll
  for (int c = 0; c < thread_cells; ++c) {
    if (work.spread.has(at, c)) work.blend.store(dx(c, feature), sums[c]);
  }
}

template <class Op>
void forward(cudaStream_t stream, const Op& op, const Binding& io, Blend blend) {
  if (try_feature_tiles(stream, op, io, blend)) return;
  View<const void> in = io.inputs[0];
  View<void> out = io.outputs[0];
  merge_cells({&in.layout, &out.layout});
  const Across across(op.window(), in.extent().f, out.extent().f);
  const Spread<thread_cells> spread(out.extent());
  const Domain threads(spread.firsts(out.extent()), io.steps, in.layout.is_planar());
  with_floating(in.layout.type, [&]<class T>(T) {
    with_rule<Wide<T>>(op, [&]<class Rule>(const Rule& rule) {
      for_each(stream, threads, ForwardBody<Rule, T>{rule, across, spread, in.as<T>(), out.as<T>(), blend});
    });
  });
}

template <class Op>
void backward(cudaStream_t stream, const Op& op, const Binding& io, Blend blend) {
  if (try_feature_tiles_backward(stream, op, io, blend)) return;
  View<const void> gradient = io.inputs[0];
  View<const void> in = io.inputs[1];
  View<void> out = io.outputs[0];
  merge_cells({&gradient.layout, &in.layout, &out.layout});
  const Index features = in.extent().f;
  const Across across(op.forward.window(), features, gradient.extent().f);
  const Spread<thread_cells> spread(out.extent());
  const Positions firsts(spread.firsts(Dims::of(out.extent().n, out.extent().space(), 1)));
  const bool planar = in.layout.is_planar();
  constexpr Index planar_lanes = 16;
  const Index bands = ceil_div(features, planar ? planar_lanes : block_threads);
  const int lanes = static_cast<int>(ceil_div(features, bands));
  const int slots = block_threads / lanes;
  with_floating(in.layout.type, [&]<class T>(T) {
    with_rule<Wide<T>>(op.forward, [&]<class Rule>(const Rule& rule) {
      backward_kernel<<<grid_blocks(bands * ceil_div(firsts.count(), slots)), lanes * slots, 0, stream>>>(
          Backward<Rule, T>{rule, across, spread, gradient.as<T>(), in.as<T>(), out.as<T>(), blend, firsts, lanes,
                            slots, planar, Divisor(planar ? slots : lanes), Divisor(bands)});
    });
  });
  GSYN_CHECK(cudaGetLastError());
}

}  // namespace

void add_feature_window_kernels(KernelTable& table, cudaStream_t stream) {
  table.add_blocked<Lrn>(native_route, std::bind_front(forward<Lrn>, stream));
  table.add_blocked<LpPool>(native_route, std::bind_front(forward<LpPool>, stream));
  table.add_direct<LrnBackward>(native_route, std::bind_front(backward<LrnBackward>, stream));
  table.add_direct<LpPoolBackward>(native_route, std::bind_front(backward<LpPoolBackward>, stream));
}

}  // namespace gsyn::cuda
