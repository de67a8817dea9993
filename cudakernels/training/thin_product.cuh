#pragma once

// A first layer's product and its weight gradient, within the kernel of an UpdateGradient. Its channel, which is the
// largest array of most networks, then never reaches memory.

#include "cudakernels/threads.cuh"
#include "cudakernels/training/gradient_operands.hpp"

namespace gsyn::cuda {

/// The pooling windows of a Form, which may overhang its layer.
template <class Form>
struct WindowShape {
  static constexpr int cells = Form::pool_z * Form::pool_y * Form::pool_x;
  static constexpr Index z = ceil_div(Form::z, Form::pool_z);
  static constexpr Index y = ceil_div(Form::y, Form::pool_y);
  static constexpr Index x = ceil_div(Form::x, Form::pool_x);
  static constexpr Index windows = Form::n * z * y * x;

  __device__ static Dims window(Index number) {
    const auto own = static_cast<typename Form::Count>(number);
    using Count = typename Form::Count;
    return {static_cast<Index>(own / Count{z * y * x}), static_cast<Index>(own / Count{y * x} % Count{z}),
            static_cast<Index>(own / Count{x} % Count{y}), static_cast<Index>(own % Count{x}), 0};
  }
  __device__ static Dims cell(const Dims& window, int number) {
    return {window.n, window.z * Form::pool_z + number / (Form::pool_y * Form::pool_x),
            window.y * Form::pool_y + number / Form::pool_x % Form::pool_y,
            window.x * Form::pool_x + number % Form::pool_x, window.f};
  }
  __device__ static bool holds(const Dims& at) {
    return (Form::z % Form::pool_z == 0 || at.z < Form::z) && (Form::y % Form::pool_y == 0 || at.y < Form::y) &&
           (Form::x % Form::pool_x == 0 || at.x < Form::x);
  }
};

template <class Form, bool IsThere = (Form::fan_in > 0)>
struct ThinProduct {
  __device__ explicit ThinProduct(const GradientOperands& /*io*/) {}
  __device__ void fetch(Index /*first_window*/, int /*cell*/) {}
  __device__ void share() {}
  __device__ void finish() {}
};

template <class Form>
class ThinProduct<Form, true> {
 public:
  __device__ explicit ThinProduct(const GradientOperands& io) : io_(io) {
    const ThinOperands& own = io.product;
    const int feature = threadIdx.x % Form::f;
#pragma unroll
    for (int k = 0; k < fan_in; ++k) weights_[k] = own.gain * own.weights[feature * fan_in + k];
    bias_ = own.bias != nullptr ? own.bias[feature] : 0;
    __shared__ alignas(16) Inputs inputs[2][windows];
    all_ = inputs[0];
#pragma unroll
    for (int round = 0; round < rounds; ++round) {
      const int i = round * Form::threads + threadIdx.x;
      const int step = i % values / pitch;
      const int k = i % values % pitch;
      const bool exists = i < windows * values && step < Form::steps && k < fan_in;
      offsets_[round] = exists ? step * static_cast<int>(own.frame) + own.offsets[k] : -1;
    }
  }

  /// The whole thread block starts to load the inputs of one cell of each of its windows.
  __device__ void fetch(Index first_window, int cell) {
    using Shape = WindowShape<Form>;
    const ThinOperands& own = io_.product;
#pragma unroll
    for (int round = 0; round < rounds; ++round) {
      const Index window = first_window + (windows > 1 ? (round * Form::threads + threadIdx.x) / values : 0);
      const Dims at = Shape::cell(Shape::window(window), cell);
      const auto along = [](Index count, Index stride) { return static_cast<int>(count) * static_cast<int>(stride); };
      const int place = own.first + offsets_[round] + along(at.n, own.row_stride.n) + along(at.z, own.row_stride.z) +
                        along(at.y, own.row_stride.y) + along(at.x, own.row_stride.x);
      const bool exists = offsets_[round] >= 0 && window < Shape::windows && Shape::holds(at);
      fetched_[round] = exists ? own.source[Form::reads_bits ? place >> 5 : place] : 0;
      shifts_[round] = place & 31;
    }
  }

  /// Those inputs take turns on two buffers, so one barrier is enough.
  __device__ void share() {
    Inputs* inputs = all_ + (turn_ ^= 1) * windows;
#pragma unroll
    for (int round = 0; round < rounds; ++round) {
      const int i = round * Form::threads + threadIdx.x;
      const float value = Form::reads_bits ? static_cast<float>(fetched_[round] >> shifts_[round] & 1U)
                                           : __uint_as_float(fetched_[round]);
      const unsigned flags = __ballot_sync(whole_warp, value != 0);
      if (i >= windows * values) continue;
      inputs[i / values].of[i % values] = value;
      if (lane_index() == 0) inputs[i / values].flags[i % values / warp_size] = flags;
    }
    __syncthreads();
    own_ = inputs + min(static_cast<int>(threadIdx.x / Form::f), windows - 1);
#pragma unroll
    for (int word = 0; word < values / warp_size; ++word) flags_[word] = own_->flags[word];
  }

  __device__ float sum(int step) const {
    float total = bias_;
    for_each_input(step, [&](int k, float value) { total = fmaf(value, weights_[k], total); });
    return total;
  }

  __device__ void add_gradient(int step, float gradient) {
    bias_gradient_ += gradient;
    for_each_input(step, [&](int k, float value) { gradients_[k] = fmaf(value, gradient, gradients_[k]); });
  }

  __device__ void finish() const {
    if (threadIdx.x >= Form::block_units) return;
    float* out = io_.product.partial_sums + (Index{blockIdx.x} * Form::block_units + threadIdx.x) * (fan_in + 1);
#pragma unroll
    for (int k = 0; k < fan_in; ++k) out[k] = gradients_[k];
    out[fan_in] = bias_gradient_;
  }

 private:
  static constexpr int fan_in = Form::fan_in;
  static constexpr int windows = Form::block_units / Form::f;
  // Inputs are skipped in groups that are all 0.
  static constexpr int group = 8;
  static constexpr int pitch = round_up(fan_in, group);
  static constexpr int values = round_up(Form::steps * pitch, warp_size);
  static constexpr int rounds = ceil_div(windows * values, Form::threads);

  struct alignas(16) Inputs {
    float of[values];
    unsigned flags[values / warp_size];
  };

  template <class Visit>
  __device__ void for_each_input(int step, const Visit& visit) const {
#pragma unroll
    for (int first = 0; first < fan_in; first += group) {
      const int place = step * pitch + first;
      if ((flags_[place / warp_size] >> place % warp_size & 0xFFU) == 0) continue;
#pragma unroll
      for (int k = first; k < first + group && k < fan_in; k += 4) {
        // Volatile, so that the group is a branch, and its values are not kept from one pass to the other.
        float four[4];
        asm volatile("ld.shared.v4.f32 {%0, %1, %2, %3}, [%4];"
                     : "=f"(four[0]), "=f"(four[1]), "=f"(four[2]), "=f"(four[3])
                     : "r"(shared_address(own_->of + step * pitch + k)));
#pragma unroll
        for (int i = 0; i < 4 && k + i < fan_in; ++i) visit(k + i, four[i]);
      }
    }
  }

  const GradientOperands& io_;
  float weights_[fan_in];
  float gradients_[fan_in] = {};
  float bias_;
  float bias_gradient_ = 0;
  int offsets_[rounds];
  std::uint32_t fetched_[rounds];
  int shifts_[rounds];
  Inputs* all_;
  const Inputs* own_ = nullptr;
  unsigned flags_[values / warp_size];
  int turn_ = 0;
};

}  // namespace gsyn::cuda
