#pragma once

// The arithmetic of local response normalisation and Lp pooling. A thread takes one window of several cells, which an
// `In` gives it: `count` cells, in(cell, feature), and for_window(across, window, take).

#include "compute/ops/feature_windows.hpp"
#include "compute/ops/kernel.hpp"
#include "cudakernels/launch.cuh"
#include "cudakernels/quick_maths.cuh"

namespace gsyn::cuda {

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

  __device__ Number damping(Number base) const {
    if (beta != Number{0.75}) return power_of(base, -beta);
    const Number root = rsqrt(base);
    return root * square_root(root);
  }

  template <class In>
  __device__ void bases(const In& x, const Across& across, int window, Number (&base)[In::count]) const {
    Number squares[In::count] = {};
    x.for_window(across, window, [&](int c, Number value) { squares[c] += value * value; });
#pragma unroll
    for (int c = 0; c < In::count; ++c) base[c] = k + gain * squares[c];
  }

  template <class In>
  __device__ void forward(const In& x, const Across& across, int window, Number (&result)[In::count]) const {
    bases(x, across, window, result);
#pragma unroll
    for (int c = 0; c < In::count; ++c) result[c] = static_cast<Number>(x(c, window)) * damping(result[c]);
  }

  template <class In>
  __device__ void terms(const In& x, const Across& across, int window, const Number (&gradient)[In::count],
                        Terms<Number> (&terms)[In::count]) const {
    Number base[In::count];
    bases(x, across, window, base);
#pragma unroll
    for (int c = 0; c < In::count; ++c) {
      const Number direct = gradient[c] * damping(base[c]);
      terms[c] = {direct, -2 * beta * gain * static_cast<Number>(x(c, window)) * reciprocal(base[c]) * direct};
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
  __device__ Number rooted(Number sum) const {
    return Square ? square_root(sum) : (power == 1 ? sum : power_of(sum, root));
  }

  // The norm is unit · root(sum). Relative to the largest value, no power overflows or vanishes. Squares seldom need
  // that, and where none does it returns false, with the plain sums.
  template <class In>
  __device__ bool measure(const In& x, const Across& across, int window, Number (&unit)[In::count],
                          Number (&sum)[In::count]) const {
    x.for_window(across, window, [&](int c, Number value) {
      unit[c] = fmax(unit[c], fabs(value));
      sum[c] += value * value;
    });
    bool plain = Square;
#pragma unroll
    for (const Number size : unit) plain = plain && (size == 0 || (size > Number{1e-14} && size < Number{1e14}));
    if (plain) return false;
#pragma unroll
    for (int c = 0; c < In::count; ++c) {
      sum[c] = 0;
      if (unit[c] == 0 || isinf(unit[c])) unit[c] = 1;
    }
    x.for_window(across, window, [&](int c, Number value) { sum[c] += raised(fabs(value) / unit[c]); });
    return true;
  }

  template <class In>
  __device__ void forward(const In& x, const Across& across, int window, Number (&result)[In::count]) const {
    Number unit[In::count] = {};
    Number sum[In::count] = {};
    const bool scaled = measure(x, across, window, unit, sum);
#pragma unroll
    for (int c = 0; c < In::count; ++c) result[c] = (scaled ? unit[c] : 1) * rooted(sum[c]);
  }

  template <class In>
  __device__ void terms(const In& x, const Across& across, int window, const Number (&gradient)[In::count],
                        Terms<Number> (&terms)[In::count]) const {
    constexpr Number least = std::numeric_limits<Number>::min();
    Number unit[In::count] = {};
    Number sum[In::count] = {};
    const bool scaled = measure(x, across, window, unit, sum);
#pragma unroll
    for (int c = 0; c < In::count; ++c) {
      const Number norm = (scaled ? unit[c] : 1) * rooted(sum[c]);
      terms[c] = Square ? Terms<Number>{gradient[c], reciprocal(norm < least ? least : norm)}
                        : Terms<Number>{gradient[c] * rooted(sum[c]) / sum[c], unit[c]};
    }
  }

  __device__ Number share(Number x, const Terms<Number>& terms, bool /*own_window*/) const {
    if (Square) return x * terms.second * terms.first;
    if (x == 0) return 0;
    return terms.first * copysign(power == 1 ? 1 : power_of(fabs(x) / terms.second, power - 1), x);
  }
};

template <class Number, class Action>
void with_rule(const Lrn& op, const Action& action) {
  action(LrnRule<Number>(op));
}

template <class Number, class Action>
void with_rule(const LpPool& op, const Action& action) {
  if (op.power == 2) return action(LpRule<Number, true>(op));
  action(LpRule<Number, false>(op));
}

// For cells with up to 512 contiguous features. Each returns whether it took the work.

template <class Op>
bool try_feature_tiles(cudaStream_t stream, const Op& op, const Binding& io, Blend blend);
template <class Op>
bool try_feature_tiles_backward(cudaStream_t stream, const Op& op, const Binding& io, Blend blend);

}  // namespace gsyn::cuda
