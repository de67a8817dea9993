#pragma once

// The kernel of an UpdateGradient. A thread takes one feature of a pooling window, or one neuron, and keeps the
// channels and the states of each step in registers.
//
// A Form is written at run time. Beside the constants used here, it has `load_coefficients`, a `forward` step that
// returns whether the neuron is active, and a `backward` step.

#include "cudakernels/training/gradient_operands.hpp"
#include "cudakernels/training/thin_product.cuh"

namespace gsyn::cuda {

template <class Form>
struct GradientLaunch {
  GradientOperands io;
  /// The channels, the coefficients, the states, the carried sums, and the outputs.
  float* arrays[Form::channels + Form::coefficients + Form::states + 2 * Form::sums];
  float numbers[Form::coefficients + Form::states + 1];

  __device__ const float* channel(int c) const { return arrays[c]; }
  __device__ const float* coefficient(int k) const { return channel(Form::channels + k); }
  __device__ const float* state(int s) const { return coefficient(Form::coefficients + s); }
  __device__ const float* carried(int j) const { return state(Form::states + j); }
  __device__ float* output(int j) const {
    return arrays[Form::channels + Form::coefficients + Form::states + Form::sums + j];
  }
};

template <class Form>
class WindowGradient {
 public:
  static constexpr int steps = Form::steps;
  static constexpr bool pools = Form::pool_z * Form::pool_y * Form::pool_x > 1;

  __device__ WindowGradient(const GradientLaunch<Form>& launch, const Dims& window, bool is_there)
      : launch_(launch), io_(launch.io), element_(window.n) {
    const bool has_gradient = is_there && Form::has_gradient && io_.gradient.extent().holds_cell(window);
    const float* first = &io_.gradient[window];
#pragma unroll
    for (int t = 0; t < steps; ++t) gradients_[t] = has_gradient ? first[t * Form::gradient_frame] : 0;
    const Index bit = io_.pooled_bits.layout.at(window);
#pragma unroll
    for (int t = 0; pools && t < steps; ++t) {
      if (has_gradient)
        any_ |= (io_.pooled_bits.buffer[(bit >> 3) + t * (Form::pooled_frame / 8)] >> (bit & 7) & 1U) << t;
    }
  }

  /// `product` has the channel of a ThinProduct, and gets its gradient.
  __device__ void take(Index neuron, bool is_first, float (&product)[steps]) {
    const Index place = element_ * Form::neurons + neuron;
    float coefficients[Form::coefficients + 1];
    Form::load_coefficients(launch_, element_, neuron, coefficients);
    const auto site = [&](int t) {
      return Form::reads_site ? io_.sites.at(io_.clock[t], element_, neuron) : maths::Site{};
    };

    float kept[steps][Form::channels + Form::states + 1];
#pragma unroll
    for (int t = 0; t < steps; ++t) {
#pragma unroll
      for (int c = 0; c < Form::channels; ++c) {
        const bool is_held = (Form::held_channels >> c & 1) != 0;
        kept[t][c] = is_held && t > 0
                         ? kept[0][c]
                         : ((Form::stored_channels >> c & 1) != 0 ? launch_.channel(c)[place + t * Form::frame] : 0);
      }
    }
    float states[Form::states + 1];
#pragma unroll
    for (int s = 0; s < Form::states; ++s)
      states[s] = launch_.state(s) != nullptr ? launch_.state(s)[place] : launch_.numbers[Form::coefficients + s];
    float sums[Form::sums];
#pragma unroll
    for (int j = 0; j < Form::sums; ++j) sums[j] = launch_.carried(j) != nullptr ? launch_.carried(j)[place] : 0;

    unsigned active = 0;
#pragma unroll
    for (int t = 0; t < steps; ++t) {
      if constexpr (Form::fan_in > 0) kept[t][Form::product_channel] = product[t];
#pragma unroll
      for (int s = 0; s < Form::states; ++s) kept[t][Form::channels + s] = states[s];
      active |= Form::forward(kept[t], states, coefficients, site(t)) ? 1U << t : 0;
    }
    // The first spike of a window takes its gradient, and without one the first cell does.
    const unsigned wins = pools ? (is_first ? active | ~any_ : active & ~taken_) : ~0U;
    taken_ |= wins;

#pragma unroll
    for (int t = steps - 1; t >= 0; --t) {
      kept[t][Form::channels + Form::states] = (wins >> t & 1U) != 0 ? gradients_[t] : 0;
      Form::backward(kept[t], sums, coefficients, site(t));
      if constexpr (Form::fan_in > 0) product[t] = sums[Form::states + Form::product_channel];
#pragma unroll
      for (int j = 0; j < Form::sums; ++j) {
        if (Form::has_frames(j)) launch_.output(j)[place + t * Form::frame] = sums[j];
      }
    }
#pragma unroll
    for (int j = 0; j < Form::sums; ++j) {
      if (!Form::has_frames(j) && launch_.output(j) != nullptr) launch_.output(j)[place] = sums[j];
    }
  }

 private:
  const GradientLaunch<Form>& launch_;
  const GradientOperands& io_;
  Index element_;
  float gradients_[steps];
  unsigned any_ = 0;
  unsigned taken_ = 0;
};

/// With a thin product, a thread block takes several groups of windows in turn, and each thread keeps its feature.
template <class Form>
__global__ void __launch_bounds__(Form::threads, Form::resident_blocks)
    update_gradient_kernel(const __grid_constant__ GradientLaunch<Form> launch) {
  using Shape = WindowShape<Form>;
  constexpr bool is_thin = Form::fan_in > 0;
  await_earlier_kernels(!is_thin);
  ThinProduct<Form> product(launch.io.product);
  if constexpr (is_thin) product.fetch(Index{blockIdx.x} * Form::block_units / Form::f, 0);
  const Index units = Shape::windows * Form::f;
  const Index pitch = Index{gridDim.x} * Form::block_units;
  for (Index first = Index{blockIdx.x} * Form::block_units; first < units; first += pitch) {
    const Index unit = first + threadIdx.x;
    const bool is_there = threadIdx.x < Form::block_units && unit < units;
    Dims window = Shape::window(unit / Form::f);
    window.f = unit % Form::f;
    WindowGradient<Form> gradient(launch, window, is_there);
#pragma unroll 1
    for (int cell = 0; cell < Shape::cells; ++cell) {
      float channel[Form::steps];
      if constexpr (is_thin) {
        product.share();
        const bool is_last = cell + 1 == Shape::cells;
        product.fetch((first + (is_last ? pitch : 0)) / Form::f, is_last ? 0 : cell + 1);
        product.multiply(channel);
      }
      const Dims at = Shape::cell(window, cell);
      if (is_there && Shape::holds(at)) {
        gradient.take(((at.z * Form::y + at.y) * Form::x + at.x) * Form::f + at.f, cell == 0, channel);
      } else {
#pragma unroll
        for (float& value : channel) value = 0;
      }
      if constexpr (is_thin) product.add_gradients(channel);
    }
    if (!is_thin) return;
  }
  if constexpr (is_thin) product.finish();
}

}  // namespace gsyn::cuda
