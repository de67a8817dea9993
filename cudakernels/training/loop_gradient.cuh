#pragma once

// The kernel of an UpdateGradient that closes a dense loop. A thread block keeps the loop's weights for 32 neurons, and
// takes those neurons of 32 batch elements back through the steps. After each step it meets the others that have the
// same elements.

#include "cudakernels/training/small_tiles.cuh"
#include "cudakernels/training/update_gradient.cuh"

namespace gsyn::cuda::adjoint {

struct LoopOperands {
  Shape shape;
  const std::byte* panels;
  float gain;
  int lag;
  /// A grid that is not resident takes one step in each launch.
  int first_step;
  int end_step;
  unsigned* arrivals;  ///< for each tile of rows; they start at 0
  float* kept;         ///< frames: the sums of the step backwards, and then the states from before each step
};

template <class Form>
class LoopNeurons {
 public:
  __device__ LoopNeurons(const GradientLaunch<Form>& launch, const LoopOperands& loop, int element, int neuron)
      : launch_(launch),
        kept_(loop.kept),
        element_(element),
        neuron_(neuron),
        place_(Index{element} * Form::neurons + neuron) {}

  __device__ bool exist() const { return element_ < Form::n && neuron_ < Form::neurons; }

  __device__ void go_forwards() const {
    Four states[Form::states + 1];
#pragma unroll
    for (int s = 0; s < Form::states; ++s)
      states[s] = load_or(launch_.state(s), launch_.numbers[Form::coefficients + s]);
#pragma unroll
    for (int j = 0; j < Form::sums; ++j) load_or(launch_.carried(j), 0).store(kept(j));
    Four channels[Form::steps][Form::channels + 1];
#pragma unroll
    for (int k = 0; k < Form::steps * Form::channels; ++k)
      channels[k / Form::channels][k % Form::channels] = channel(k % Form::channels, k / Form::channels);
#pragma unroll
    for (int t = 0; t < Form::steps; ++t) {
#pragma unroll
      for (int s = 0; s < Form::states; ++s) states[s].store(kept(Form::sums + t * Form::states + s));
      for_each_neuron<Form::channels, Form::states>(t, channels[t], states, Form::forward);
    }
  }

  /// What does not depend on the other thread blocks.
  __device__ void load(int t) {
#pragma unroll
    for (int c = 0; c < Form::channels; ++c) inputs_[c] = channel(c, t);
#pragma unroll
    for (int s = 0; s < Form::states; ++s)
      inputs_[Form::channels + s] = Four::load(kept(Form::sums + t * Form::states + s));
    inputs_[last] = Four::load(launch_.io.gradient.data() + t * Form::gradient_frame + place_);
#pragma unroll
    for (int j = 0; j < Form::sums; ++j) sums_[j] = Four::load(kept(j));
  }

  __device__ void go_back(int t, const Lanes<4>& through_loop, const Lanes<4>& factors) {
#pragma unroll
    for (int i = 0; i < 4; ++i) inputs_[last].lane[i] += through_loop.lane[i] * factors.lane[i];
    for_each_neuron<last + 1, Form::sums>(t, inputs_, sums_, Form::backward);
#pragma unroll
    for (int j = 0; j < Form::sums; ++j) {
      if (Form::has_frames(j) || (t == 0 && launch_.output(j) != nullptr))
        sums_[j].store(launch_.output(j) + place_ + (Form::has_frames(j) ? t * Form::frame : 0));
      sums_[j].store(kept(j));
    }
  }

 private:
  using Four = Lanes<4>;
  static constexpr int last = Form::channels + Form::states;

  __device__ float* kept(int frame) const { return kept_ + frame * Form::frame + place_; }
  __device__ Four load_or(const float* array, float value) const {
    return array != nullptr ? Four::load(array + place_) : Four::all(value);
  }
  __device__ Four channel(int c, int t) const {
    if ((Form::stored_channels >> c & 1) == 0) return {};
    return Four::load(launch_.channel(c) + place_ + ((Form::held_channels >> c & 1) != 0 ? 0 : t * Form::frame));
  }

  template <int Inputs, int States, class Step>
  __device__ void for_each_neuron(int t, const Four* inputs, Four* states, const Step& step) const {
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      float coefficients[Form::coefficients + 1];
      float own_inputs[Inputs + 1];
      float own_states[States + 1];
      Form::load_coefficients(launch_, element_, neuron_ + i, coefficients);
#pragma unroll
      for (int k = 0; k < Inputs; ++k) own_inputs[k] = inputs[k].lane[i];
#pragma unroll
      for (int k = 0; k < States; ++k) own_states[k] = states[k].lane[i];
      step(own_inputs, own_states, coefficients,
           Form::reads_site ? launch_.io.sites.at(launch_.io.clock[t], element_, neuron_ + i) : maths::Site{});
#pragma unroll
      for (int k = 0; k < States; ++k) states[k].lane[i] = own_states[k];
    }
  }

  const GradientLaunch<Form>& launch_;
  float* kept_;
  int element_;
  int neuron_;
  Index place_;
  Four inputs_[last + 1];
  Four sums_[Form::sums];
};

/// Other thread blocks have written them, so they pass the first cache by.
template <class Form>
__device__ RowValues load_gradients(const float* frame, int first_row, int stage) {
  RowValues values;
#pragma unroll
  for (int k = 0; k < 2 * stage_panels; ++k) {
    const int row = first_row + lane_index() / quad_size + k / stage_panels * 8;
    const int neuron = stage * stage_terms + k % stage_panels * panel_terms + quad_lane() * 4;
    values.of[k / stage_panels][k % stage_panels] =
        row < Form::n && neuron < Form::neurons
            ? __ldcg(reinterpret_cast<const float4*>(frame + row * Form::neurons + neuron))
            : float4{};
  }
  return values;
}

template <class Form, int Parts>
__global__ void __launch_bounds__(small_threads, 1)
    loop_gradient_kernel(const __grid_constant__ GradientLaunch<Form> launch,
                         const __grid_constant__ LoopOperands loop) {
  extern __shared__ __align__(128) std::byte slots[];
  constexpr int row_tiles = ceil_div(Form::n, small_side);
  const SmallTile<Parts> tile(loop.shape, loop.panels, slots);
  auto factors =
      Lanes<4>::load(reinterpret_cast<const float*>(loop.panels + loop.shape.panels_bytes()) + tile.column());
#pragma unroll
  for (float& factor : factors.lane) factor *= loop.gain;
  const auto neurons_of = [&](int row_tile) {
    return LoopNeurons<Form>(launch, loop, row_tile * small_side + tile.row(), tile.column());
  };
#pragma unroll 1
  for (int row_tile = blockIdx.y; loop.end_step == Form::steps && row_tile < row_tiles; row_tile += gridDim.y) {
    if (const LoopNeurons<Form> neurons = neurons_of(row_tile); neurons.exist()) neurons.go_forwards();
  }
#pragma unroll 1
  for (int t = loop.end_step - 1; t >= loop.first_step; --t) {
#pragma unroll 1
    for (int row_tile = blockIdx.y; row_tile < row_tiles; row_tile += gridDim.y) {
      LoopNeurons<Form> neurons = neurons_of(row_tile);
      if (neurons.exist()) neurons.load(t);
      for (unsigned seen = 0; threadIdx.x == 0 && seen < (Form::steps - 1 - t) * gridDim.x;)
        asm volatile("ld.acquire.gpu.global.u32 %0, [%1];" : "=r"(seen) : "l"(loop.arrivals + row_tile) : "memory");
      __syncthreads();
      Lanes<4> through_loop{};
      if (t + loop.lag < Form::steps) {
        const float* later = launch.output(Form::states + Form::product_channel) + (t + loop.lag) * Form::frame;
        through_loop = tile.multiply([&](int stage, int m) {
          return load_gradients<Form>(later, row_tile * small_side + m * warp_rows, stage);
        });
      }
      if (neurons.exist()) neurons.go_back(t, through_loop, factors);
      __syncthreads();
      if (threadIdx.x == 0)
        asm volatile("red.release.gpu.global.add.u32 [%0], 1;" : : "l"(loop.arrivals + row_tile) : "memory");
    }
  }
  asm volatile("cp.async.wait_all;" ::: "memory");
}

}  // namespace gsyn::cuda::adjoint
