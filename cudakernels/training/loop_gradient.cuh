#pragma once

// The kernel of an UpdateGradient that closes a dense loop. A thread block keeps the loop's weights for 32 neurons, and
// takes those neurons of 32 batch elements back through the steps. After each step it meets the others that have the
// same elements.

#include "cudakernels/training/small_tiles.cuh"
#include "cudakernels/training/update_gradient.cuh"

namespace gsyn::cuda::adjoint {

/// One step's channel gradients of one tile, in the parts and the order in which the lanes multiply them.
struct SentTile {
  uint4 parts[2][stage_panels][2][warp_size];  ///< by half of the rows; the high part comes first
  float2 factors[2][8];

  /// The whole thread block sends what its threads have.
  template <int Parts>
  __device__ void send(const Lanes<4>& four) {
    float largest =
        fmaxf(fmaxf(fabsf(four.lane[0]), fabsf(four.lane[1])), fmaxf(fabsf(four.lane[2]), fabsf(four.lane[3])));
#pragma unroll
    for (int distance = 1; distance < 8; distance *= 2)
      largest = fmaxf(largest, __shfl_xor_sync(whole_warp, largest, distance));
    const HalfScale scale(largest);
    const int row = SmallTile<Parts>::row();
    const int r = row / 8 % 2;
    if (threadIdx.x % 8 == 0) (&factors[row / warp_rows][row % 8].x)[r] = scale.inverse();
#pragma unroll
    for (int k = 0; k < 2 * Parts; ++k) {
      const HalfParts two =
          HalfParts::of(four.lane[k % 2 * 2] * scale.factor(), four.lane[k % 2 * 2 + 1] * scale.factor());
      (&parts[row / warp_rows][threadIdx.x % 8 / quad_size][k / 2][row % 8 * quad_size + quad_lane()]
            .x)[k % 2 * 2 + r] = k < 2 ? two.high : two.low;
    }
  }
};

/// A lane's share of half a SentTile. Other thread blocks have written it, so it passes the first cache by.
template <int Parts>
struct SentRows {
  uint4 words[2][stage_panels] = {};
  float2 of_rows{};

  __device__ static SentRows of(const SentTile& tile, int m) {
    SentRows rows;
#pragma unroll
    for (int k = 0; k < Parts * stage_panels; ++k)
      rows.words[k / stage_panels][k % stage_panels] =
          __ldcg(&tile.parts[m][k % stage_panels][k / stage_panels][lane_index()]);
    rows.of_rows = __ldcg(&tile.factors[m][lane_index() / quad_size]);
    return rows;
  }

  __device__ void split(RowWords (&high)[stage_panels], RowWords (&low)[stage_panels], float (&factors)[2]) const {
#pragma unroll
    for (int k = 0; k < 4 * stage_panels; ++k) {
      high[k / 4][k % 4] = (&words[0][k / 4].x)[k % 4];
      low[k / 4][k % 4] = (&words[1][k / 4].x)[k % 4];
    }
    factors[0] = of_rows.x;
    factors[1] = of_rows.y;
  }
};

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
  SentTile* sent;      ///< by step, tile of rows and tile of neurons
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

  /// Returns the gradient of the loop's channel.
  __device__ Lanes<4> go_back(int t, const Lanes<4>& through_loop, const Lanes<4>& factors) {
#pragma unroll
    for (int i = 0; i < 4; ++i) inputs_[last].lane[i] += through_loop.lane[i] * factors.lane[i];
    for_each_neuron<last + 1, Form::sums>(t, inputs_, sums_, Form::backward);
    return sums_[Form::states + Form::product_channel];
  }

  __device__ void store(int t) const {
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
      const auto sent = [&](int step) { return loop.sent + (step * row_tiles + row_tile) * gridDim.x; };
      if (t + loop.lag < Form::steps) {
        through_loop = tile.multiply([&](int stage, int m) {
          return stage < loop.shape.stages ? SentRows<Parts>::of(sent(t + loop.lag)[stage], m) : SentRows<Parts>{};
        });
      }
      sent(t)[blockIdx.x].template send<Parts>(neurons.exist() ? neurons.go_back(t, through_loop, factors)
                                                               : Lanes<4>{});
      __syncthreads();
      if (threadIdx.x == 0)
        asm volatile("red.release.gpu.global.add.u32 [%0], 1;" : : "l"(loop.arrivals + row_tile) : "memory");
      if (neurons.exist()) neurons.store(t);
    }
  }
  asm volatile("cp.async.wait_all;" ::: "memory");
}

}  // namespace gsyn::cuda::adjoint
