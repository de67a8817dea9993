#pragma once

// A first layer's product and its weight gradient, within the kernel of an UpdateGradient. Its channel, which is the
// largest array of most networks, then never reaches memory. A warp multiplies TF32 parts, for twice 16 features of a
// cell on all steps. The bias is the weight of one more input, which is 1.

#include "cudakernels/lanes.cuh"
#include "cudakernels/mma.cuh"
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

/// The inputs of one cell of each of a thread block's windows, on all steps.
template <class Form>
class ThinInputs {
 public:
  static constexpr int step_tiles = ceil_div(Form::steps, 8);
  static constexpr int input_tiles = ceil_div(Form::fan_in + 1, 8);
  static constexpr int pitch = 8 * input_tiles + 2;
  static constexpr int windows = Form::block_units / Form::f;

  __device__ explicit ThinInputs(const ThinOperands& io) : io_(io) {
    __shared__ alignas(8) float buffers[2 * windows * window_floats];
    buffers_ = buffers;
    for (int i = threadIdx.x; i < 2 * windows * window_floats; i += Form::threads)
      buffers[i] = i % pitch == Form::fan_in;
#pragma unroll
    for (int round = 0; round < rounds; ++round) {
      const int i = (round * Form::threads + threadIdx.x) % window_inputs;
      offsets_[round] = i / Form::fan_in * static_cast<int>(io.frame) + io.offsets[i % Form::fan_in];
    }
    __syncthreads();
  }

  /// The whole thread block starts to load them.
  __device__ void fetch(Index first_window, int cell) {
    using Shape = WindowShape<Form>;
#pragma unroll
    for (int round = 0; round < rounds; ++round) {
      const Index window = first_window + (windows > 1 ? (round * Form::threads + threadIdx.x) / window_inputs : 0);
      const Dims at = Shape::cell(Shape::window(window), cell);
      const auto along = [](Index count, Index stride) { return static_cast<int>(count) * static_cast<int>(stride); };
      const int place = io_.first + offsets_[round] + along(at.n, io_.row_stride.n) + along(at.z, io_.row_stride.z) +
                        along(at.y, io_.row_stride.y) + along(at.x, io_.row_stride.x);
      fetched_[round] =
          window < Shape::windows && Shape::holds(at) ? io_.source[Form::reads_bits ? place >> 5 : place] : 0;
      shifts_[round] = place;
    }
  }

  /// They take turns on two buffers, so one barrier is enough.
  __device__ void share() {
    turn_ ^= 1;
#pragma unroll
    for (int round = 0; round < rounds; ++round) {
      const int i = round * Form::threads + threadIdx.x;
      const int place = i / window_inputs * window_floats + i % window_inputs / Form::fan_in * pitch + i % Form::fan_in;
      const std::uint32_t bit = __funnelshift_r(fetched_[round], 0, shifts_[round]) & 1U;
      if (i < windows * window_inputs)
        buffers_[turn_ * windows * window_floats + place] =
            __uint_as_float(Form::reads_bits ? bit * 0x3F800000U : fetched_[round]);
    }
    __syncthreads();
  }

  /// As [step, input].
  __device__ const float* of_unit(int unit) const {
    return buffers_ + (turn_ * windows + min(unit / static_cast<int>(Form::f), windows - 1)) * window_floats;
  }

 private:
  static constexpr int window_inputs = Form::steps * Form::fan_in;
  static constexpr int window_floats = 8 * step_tiles * pitch;
  static constexpr int rounds = ceil_div(windows * window_inputs, Form::threads);

  const ThinOperands& io_;
  float* buffers_;
  int turn_ = 0;
  int offsets_[rounds];
  std::uint32_t fetched_[rounds];
  int shifts_[rounds];
};

template <class Form, bool IsThere = (Form::fan_in > 0)>
struct ThinProduct {
  __device__ explicit ThinProduct(const ThinOperands& /*io*/) {}
};

/// In a product, lane 4g + q has features g and g + 8, and a quarter of the steps. Shared memory turns that into one
/// feature on all steps, and back.
template <class Form>
class ThinProduct<Form, true> : public ThinInputs<Form> {
 public:
  __device__ explicit ThinProduct(const ThinOperands& io) : Inputs(io), partial_sums_(io.partial_sums) {
    __shared__ Steps exchange[Form::threads][5];
    exchange_ = exchange;
#pragma unroll
    for (int i = 0; i < 2 * input_tiles * 4; ++i) {
      const int feature = unit(i / 4 / input_tiles, i % 2) % Form::f;
      const int k = i / 4 % input_tiles * 8 + 2 * quarter() + i % 4 / 2;
      const float bias = k == Form::fan_in && io.bias != nullptr ? io.bias[feature] : 0;
      weights_[i / 4 / input_tiles][i / 4 % input_tiles][i % 4] =
          k < Form::fan_in ? io.gain * io.weights[feature * Form::fan_in + k] : bias;
    }
  }

  /// The whole warp must call these two.
  __device__ void multiply(float (&channel)[Form::steps]) const {
#pragma unroll
    for (int m = 0; m < 2; ++m) {
      const float* inputs = this->of_unit(unit(m, 0)) + (line() / 2 * own_steps + line() % 2) * pitch + 2 * quarter();
      Steps of_rows[2];
#pragma unroll
      for (int s = 0; s < step_tiles; ++s) {
        float sums[4] = {};
#pragma unroll
        for (int j = 0; j < input_tiles; ++j) {
          const auto two = Lanes<2>::load(inputs + 2 * s * pitch + 8 * j);
          add_product(sums, weights_[m][j], two.lane[0], two.lane[1]);
        }
#pragma unroll
        for (int i = 0; i < 4; ++i) of_rows[i / 2].lane[2 * s + i % 2] = sums[i];
      }
#pragma unroll
      for (int r = 0; r < 2; ++r) exchange_[unit(m, r)][quarter()] = of_rows[r];
    }
    __syncwarp();
#pragma unroll
    for (int q = 0; q * own_steps < Form::steps; ++q) {
      const Steps own = exchange_[threadIdx.x][q];
#pragma unroll
      for (int i = 0; i < own_steps && q * own_steps + i < Form::steps; ++i) channel[q * own_steps + i] = own.lane[i];
    }
  }

  __device__ void add_gradients(const float (&channel)[Form::steps]) {
#pragma unroll
    for (int q = 0; q < 4; ++q) {
      Steps own{};
#pragma unroll
      for (int i = 0; i < own_steps && q * own_steps + i < Form::steps; ++i) own.lane[i] = channel[q * own_steps + i];
      exchange_[threadIdx.x][q] = own;
    }
    __syncwarp();
#pragma unroll
    for (int m = 0; m < 2; ++m) {
      const float* inputs = this->of_unit(unit(m, 0)) + quarter() * own_steps * pitch + line();
      const Steps upper = exchange_[unit(m, 0)][quarter()];
      const Steps lower = exchange_[unit(m, 1)][quarter()];
#pragma unroll
      for (int j = 0; j < input_tiles; ++j) {
        // The tensor cores round towards zero, which would add up over the cells.
        float sums[4] = {};
#pragma unroll
        for (int t = 0; t < own_steps; t += 2) {
          add_product(sums, {upper.lane[t], lower.lane[t], upper.lane[t + 1], lower.lane[t + 1]},
                      inputs[t * pitch + 8 * j], inputs[(t + 1) * pitch + 8 * j]);
        }
#pragma unroll
        for (int i = 0; i < 4; ++i) gradients_[m][j][i] += sums[i];
      }
    }
  }

  __device__ void finish() const {
#pragma unroll
    for (int i = 0; i < 2 * input_tiles * 4; ++i) {
      const int own = unit(i / 4 / input_tiles, i % 4 / 2);
      const int k = i / 4 % input_tiles * 8 + 2 * quarter() + i % 2;
      if (own < Form::block_units && k <= Form::fan_in)
        partial_sums_[(Index{blockIdx.x} * Form::block_units + own) * (Form::fan_in + 1) + k] =
            gradients_[i / 4 / input_tiles][i / 4 % input_tiles][i % 4];
    }
  }

 private:
  using Inputs = ThinInputs<Form>;
  using Inputs::input_tiles;
  using Inputs::pitch;
  using Inputs::step_tiles;
  static constexpr int own_steps = 2 * step_tiles;
  using Steps = Lanes<own_steps>;

  __device__ static int line() { return lane_index() / 4; }
  __device__ static int quarter() { return lane_index() % 4; }
  __device__ static int unit(int m, int r) { return threadIdx.x / warp_size * warp_size + 16 * m + 8 * r + line(); }

  __device__ static void add_product(float (&sums)[4], const float (&rows)[4], float first, float second) {
    std::uint32_t parts[2][4];
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      parts[0][i] = Tf32Parts::of(rows[i]).high;
      parts[1][i] = Tf32Parts::of(rows[i]).low;
    }
    const auto part = [](float input, bool is_low) {
      return Form::reads_bits ? __float_as_uint(input)
                              : (is_low ? Tf32Parts::of(input).low : Tf32Parts::of(input).high);
    };
    for_each_part_product([&](bool row_is_low, bool input_is_low) {
      if (!Form::reads_bits || !input_is_low)
        mma<Operand::tf32>(sums, parts[row_is_low], part(first, input_is_low), part(second, input_is_low));
    });
  }

  float* partial_sums_;
  Steps (*exchange_)[5];  // for each thread; the fifth keeps the banks apart
  float weights_[2][input_tiles][4];
  float gradients_[2][input_tiles][4] = {};
};

}  // namespace gsyn::cuda
