// Local response normalisation and Lp pooling on the `native` route. A thread takes one feature of several cells, so
// that windows and rows of any length are read and written in whole lines.

#include <cfloat>

#include "cudakernels/kernels.hpp"
#include "cudakernels/launch.cuh"
#include "ops/feature_windows.hpp"

namespace gsyn::cuda {
namespace {

constexpr int thread_cells = 4;

__device__ double power_of(double base, double exponent) { return pow(base, exponent); }
__device__ __noinline__ float rare_power(float base, float exponent) { return powf(base, exponent); }

// A third of powf's instructions. The base's exponent is kept out of the approximate logarithm, so the error is
// about (2 + |exponent|) · 2^-23 at any size of the base.
__device__ float power_of(float base, float exponent) {
  const int octave = (__float_as_int(base) - 0x3F3504F3) & static_cast<int>(0xFF800000U);
  const float whole = static_cast<float>(octave) * 0x1p-23F;
  float logarithm;
  asm("lg2.approx.ftz.f32 %0, %1;" : "=f"(logarithm) : "f"(__int_as_float(__float_as_int(base) - octave)));
  const float rough = exponent * (whole + logarithm);
  if (!(base >= FLT_MIN && base <= FLT_MAX && fabsf(rough) < 120))
    return base == 0 && exponent > 0 ? 0 : rare_power(base, exponent);
  const float shifted = rough + 0x1.8p23F;
  float fraction;
  asm("ex2.approx.ftz.f32 %0, %1;"
      : "=f"(fraction)
      : "f"(fmaf(exponent, logarithm, fmaf(exponent, whole, 0x1.8p23F - shifted))));
  return __int_as_float(__float_as_int(fraction) + (__float_as_int(shifted) << 23));
}

// A window across the features. With most_windowed_features, all of its arithmetic fits an int.
struct Across {
  int kernel;
  int stride;
  int padding;
  int features;
  int windows;
  Divisor by_stride;

  Across(const WindowAxis& axis, Index inputs, Index outputs)
      : kernel(static_cast<int>(std::min(axis.kernel - axis.padding, inputs) + std::min(axis.padding, inputs))),
        stride(static_cast<int>(std::min(axis.stride, inputs))),
        padding(static_cast<int>(std::min(axis.padding, inputs))),
        features(static_cast<int>(inputs)),
        windows(static_cast<int>(outputs)),
        by_stride(stride) {}

  __device__ int first_feature(int window) const { return max(window * stride - padding, 0); }
  __device__ int end_feature(int window) const { return min(window * stride - padding + kernel, features); }
  __device__ int first_window(int feature) const { return quotient(max(feature + padding - kernel + stride, 0)); }
  __device__ int end_window(int feature) const { return min(quotient(feature + padding) + 1, windows); }

 private:
  __device__ int quotient(int number) const {
    auto rest = static_cast<unsigned>(number);
    by_stride.take(rest);
    return static_cast<int>(rest);
  }
};

// A thread's cells in one tensor.
template <class T>
struct Cells {
  using Number = Wide<std::remove_const_t<T>>;
  T* first[thread_cells];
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

// What a window hands to each of its features in a backward pass.
template <class Number>
struct alignas(2 * sizeof(Number)) Terms {
  Number first;
  Number second;
};

template <class Number>
struct LrnRule {
  Number k;
  Number gain;
  Number beta;

  explicit LrnRule(const Lrn& op) : k(op.k), gain(op.alpha / static_cast<double>(op.size)), beta(op.beta) {}

  template <class In>
  __device__ void bases(const In& x, const Across& across, int window, PerCell<Number>& base) const {
    PerCell<Number> squares = {};
    x.for_window(across, window, [&](int c, Number value) { squares[c] += value * value; });
#pragma unroll
    for (int c = 0; c < thread_cells; ++c) base[c] = k + gain * squares[c];
  }

  template <class In>
  __device__ void forward(const In& x, const Across& across, int window, PerCell<Number>& result) const {
    bases(x, across, window, result);
#pragma unroll
    for (int c = 0; c < thread_cells; ++c) result[c] = static_cast<Number>(x(c, window)) * power_of(result[c], -beta);
  }

  template <class In>
  __device__ void terms(const In& x, const Across& across, int window, const PerCell<Number>& gradient,
                        PerCell<Terms<Number>>& terms) const {
    PerCell<Number> base;
    bases(x, across, window, base);
#pragma unroll
    for (int c = 0; c < thread_cells; ++c) {
      const Number direct = gradient[c] * power_of(base[c], -beta);
      terms[c] = {direct, -2 * beta * gain * static_cast<Number>(x(c, window)) / base[c] * direct};
    }
  }

  __device__ Number share(Number x, const Terms<Number>& terms, bool own_window) const {
    return terms.second * x + (own_window ? terms.first : 0);
  }
};

// With `Square`, the power is 2.
template <class Number, bool Square>
struct LpRule {
  Number power;
  Number root;

  explicit LpRule(const LpPool& op) : power(op.power), root(1 / op.power) {}

  __device__ Number raised(Number size) const {
    return Square ? size * size : (power == 1 ? size : power_of(size, power));
  }
  __device__ Number rooted(Number sum) const { return Square ? sqrt(sum) : (power == 1 ? sum : power_of(sum, root)); }

  // Relative to the largest value, no power overflows or vanishes. Squares seldom need that.
  template <class In>
  __device__ void forward(const In& x, const Across& across, int window, PerCell<Number>& result) const {
    PerCell<Number> unit = {};
    PerCell<Number> sum = {};
    x.for_window(across, window, [&](int c, Number value) {
      unit[c] = fmax(unit[c], fabs(value));
      sum[c] += value * value;
    });
    bool plain = Square;
#pragma unroll
    for (int c = 0; c < thread_cells; ++c) {
      plain = plain && (unit[c] == 0 || (unit[c] > Number{1e-14} && unit[c] < Number{1e14}));
      result[c] = sqrt(sum[c]);
    }
    if (plain) return;
#pragma unroll
    for (int c = 0; c < thread_cells; ++c) {
      sum[c] = 0;
      if (unit[c] == 0 || isinf(unit[c])) unit[c] = 1;
    }
    x.for_window(across, window, [&](int c, Number value) { sum[c] += raised(fabs(value) / unit[c]); });
#pragma unroll
    for (int c = 0; c < thread_cells; ++c) result[c] = unit[c] * rooted(sum[c]);
  }

  template <class In>
  __device__ void terms(const In& x, const Across& across, int window, const PerCell<Number>& gradient,
                        PerCell<Terms<Number>>& terms) const {
    constexpr Number least = std::numeric_limits<Number>::min();
    PerCell<Number> norm;
    forward(x, across, window, norm);
#pragma unroll
    for (int c = 0; c < thread_cells; ++c)
      terms[c] = {gradient[c], Square ? 1 / (norm[c] < least ? least : norm[c]) : norm[c]};
  }

  __device__ Number share(Number x, const Terms<Number>& terms, bool /*own_window*/) const {
    if (Square) return x * terms.second * terms.first;
    if (x == 0) return 0;
    return terms.first * copysign(power == 1 ? 1 : power_of(fabs(x) / terms.second, power - 1), x);
  }
};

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

template <class Number, class Action>
void with_rule(const Lrn& op, const Action& action) {
  action(LrnRule<Number>(op));
}

template <class Number, class Action>
void with_rule(const LpPool& op, const Action& action) {
  if (op.power == 2) return action(LpRule<Number, true>(op));
  action(LpRule<Number, false>(op));
}

template <class Op>
void forward(cudaStream_t stream, const Op& op, const Binding& io, Blend blend) {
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
