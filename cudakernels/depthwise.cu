// Depthwise convolution on the `native` route: each feature has a few weights of its own, and no tile of a matrix
// product could be filled.

#include "compute/ops/linear.hpp"
#include "cudakernels/feature_sums.cuh"
#include "cudakernels/kernels.hpp"

namespace gsyn::cuda {
namespace {

// Neighbouring rows share the loads of their weights, and most of their inputs in the cache.
constexpr int thread_rows = 4;
// Beyond this, one float32 sum of all taps would lose accuracy.
constexpr Index most_taps = 512;

// The cell of the other side that a tap joins to `own`, or -1.
template <bool Transposed>
__device__ int partner(const WindowAxis& axis, int own, int tap, Index length) {
  const int shift = tap * static_cast<int>(axis.dilation) - static_cast<int>(axis.padding);
  const int stride = static_cast<int>(axis.stride);
  int cell = Transposed ? own - shift : own * stride + shift;
  if (Transposed && stride > 1) cell = cell % stride == 0 ? cell / stride : -1;
  return static_cast<unsigned>(cell) < static_cast<unsigned>(length) ? cell : -1;
}

// With a Width above 1, the multiplier is 1 and the weights have their features innermost.
template <bool Transposed, class T, int Width>
struct DepthwiseBody {
  using Values = LanesOf<T, Width>;

  Window window;
  int multiplier;
  View<const T> in;
  View<const T> weights;
  View<T> out;
  BlendIn<Wide<T>> blend;

  __device__ void add_taps(const Dims& at, Index source, Index filter, Values (&sums)[thread_rows]) const {
    const T* sample = &at_own_step(in)[{at.n, 0, 0, 0, source}];
#pragma unroll 1
    for (int kz = 0; kz < static_cast<int>(window.z().kernel); ++kz) {
      const int z = partner<Transposed>(window.z(), static_cast<int>(at.z), kz, in.extent().z);
#pragma unroll 1
      for (int ky = 0; z >= 0 && ky < static_cast<int>(window.y().kernel); ++ky) {
        int y[thread_rows];
        const T* lines[thread_rows];
#pragma unroll
        for (int r = 0; r < thread_rows; ++r) {
          y[r] = partner<Transposed>(window.y(), static_cast<int>(at.y) + r, ky, in.extent().y);
          lines[r] = sample + z * in.stride().z + y[r] * in.stride().y;
        }
        const T* line_weights = &weights[{filter, kz, ky, 0, 0}];
#pragma unroll 1
        for (int kx = 0; kx < static_cast<int>(window.x().kernel); ++kx) {
          const int x = partner<Transposed>(window.x(), static_cast<int>(at.x), kx, in.extent().x);
          if (x < 0) continue;
          const Values weight = Values::load(line_weights + kx * weights.stride().x);
          Values values[thread_rows];
#pragma unroll
          for (int r = 0; r < thread_rows; ++r)
            values[r] = y[r] < 0 ? Values::all(0) : Values::load(lines[r] + x * in.stride().x);
#pragma unroll
          for (int k = 0; k < thread_rows * Width; ++k)
            sums[k / Width].lane[k % Width] += values[k / Width].lane[k % Width] * weight.lane[k % Width];
        }
      }
    }
  }

  __device__ void operator()(Dims at) const {
    at.y *= thread_rows;
    Values sums[thread_rows] = {};
    if (Width > 1) {
      add_taps(at, at.f, at.f, sums);
    } else if (Transposed) {
      for (Index source = at.f * multiplier; source < (at.f + 1) * multiplier; ++source)
        add_taps(at, source, source, sums);
    } else {
      add_taps(at, static_cast<int>(at.f) / multiplier, at.f, sums);
    }
    T* target = &at_own_step(out)[at];
#pragma unroll
    for (int r = 0; r < thread_rows; ++r) {
      if (at.y + r < out.extent().y) sums[r].blend_into(target + r * out.stride().y, blend);
    }
  }
};

// A group of sums is a patch of the kernel: three rows and three columns of one plane.
constexpr int patch_side = 3;

Dims patches_of(const Window& window) {
  return {1, window.z().kernel, ceil_div(window.y().kernel, patch_side), ceil_div(window.x().kernel, patch_side), 1};
}

template <class T, int Width>
struct GradientBody {
  static constexpr int terms = patch_side * patch_side;
  static constexpr int cells = 1;
  static constexpr int resident_blocks = 2;
  using Sum = Wide<T>;

  struct Values {
    LanesOf<T, Width> gradient;
    LanesOf<T, Width> activity[terms];
  };

  Window window;
  Positions patches;
  int multiplier;
  View<const T> wide;
  View<const T> narrow;
  View<T> out;
  Blend blend;

  __device__ Values load(const Dims& at, int group) const {
    const Dims patch = patches[group];
    Values values;
    values.gradient = LanesOf<T, Width>::load(&narrow[at]);
    const int z = partner<false>(window.z(), static_cast<int>(at.z), static_cast<int>(patch.z), wide.extent().z);
    const T* plane = &wide[{at.n, z, 0, 0, Width > 1 ? at.f : static_cast<int>(at.f) / multiplier}];
#pragma unroll
    for (int k = 0; k < terms; ++k) {
      const int ky = static_cast<int>(patch.y) * patch_side + k / patch_side;
      const int kx = static_cast<int>(patch.x) * patch_side + k % patch_side;
      const int y = partner<false>(window.y(), static_cast<int>(at.y), ky, wide.extent().y);
      const int x = partner<false>(window.x(), static_cast<int>(at.x), kx, wide.extent().x);
      values.activity[k] = (z | y | x) < 0 ? LanesOf<T, Width>::all(0)
                                           : LanesOf<T, Width>::load(plane + y * wide.stride().y + x * wide.stride().x);
    }
    return values;
  }

  template <class Number>
  __device__ void add(const Values& values, const Dims& /*at*/, Number (&sums)[terms][Width]) const {
#pragma unroll
    for (int k = 0; k < terms * Width; ++k)
      sums[k / Width][k % Width] += values.activity[k / Width].lane[k % Width] * values.gradient.lane[k % Width];
  }

  __device__ void finish(Index feature, int group, const double (&totals)[terms]) const {
    const Dims patch = patches[group];
#pragma unroll
    for (int k = 0; k < terms; ++k) {
      const Dims tap{feature, patch.z, patch.y * patch_side + k / patch_side, patch.x * patch_side + k % patch_side, 0};
      if (out.extent().holds_cell(tap)) blend.store(out[tap], totals[k]);
    }
  }
};

// All of its window arithmetic is in 32 bits.
bool takes(const Conv& op, const Layout& weights, const Dims& wide, const Dims& narrow) {
  constexpr Index longest = Index{1} << 28;
  for (int axis = 0; axis < spatial_axes; ++axis) {
    const WindowAxis& along = op.window.axes[axis];
    if (std::max({along.span(narrow.space()[axis] + thread_rows), along.padding, wide.space()[axis], along.dilation}) >
        longest)
      return false;
  }
  return op.is_depthwise(weights.extent) && is_floating(weights.type) && narrow.f < longest &&
         op.window.taps() * (narrow.f / wide.f) <= most_taps;
}

template <bool Transposed>
std::optional<Kernel> plan(cudaStream_t stream, const Conv& op, const Signature& signature) {
  const Dims& wide = (Transposed ? signature.outputs : signature.inputs)[0].extent;
  const Dims& narrow = (Transposed ? signature.inputs : signature.outputs)[0].extent;
  if (!takes(op, signature.inputs[1], wide, narrow)) return std::nullopt;
  Kernel kernel;
  kernel.takes_blocks = true;
  const TransposedWeights weights(signature, mover(stream), kernel);
  kernel.launch = [=, multiplier = static_cast<int>(narrow.f / wide.f), blend = signature.blend](const Binding& io) {
    Domain threads(io.outputs[0].layout, io.steps);
    threads.extent.y = ceil_div(threads.extent.y, thread_rows);
    with_floating(io.inputs[0].layout.type, [&]<class T>(T) {
      const bool vectorise =
          weights.packed() && multiplier == 1 && have_vectors(widest<T>, io.inputs[0].layout, io.outputs[0].layout);
      with_width<T>(vectorise, [&]<int Width>(std::integral_constant<int, Width>) {
        for_each<Width>(stream, threads,
                        DepthwiseBody<Transposed, T, Width>{op.window, multiplier, io.input<T>(0),
                                                            weights.in(io).as<T>(), io.output<T>(0), blend});
      });
    });
  };
  return kernel;
}

std::optional<Kernel> plan_gradient(const Card& card, const ConvWeightGradient& op, const Signature& signature) {
  const Layout& wide = signature.inputs[0];
  const Layout& narrow = signature.inputs[1];
  if (!takes(op.forward, signature.outputs[0], wide.extent, narrow.extent)) return std::nullopt;
  const auto multiplier = static_cast<int>(narrow.extent.f / wide.extent.f);
  const Positions patches(patches_of(op.forward.window));
  Kernel kernel;
  const FeatureSums sums(std::type_identity<GradientBody<float, 1>>{}, card, narrow, static_cast<int>(patches.count()),
                         multiplier == 1 ? FeatureSums::width_for(wide, narrow) : 1, signature, kernel);
  kernel.launch = [=, window = op.forward.window, blend = signature.blend](const Binding& io) {
    with_floating(io.inputs[0].layout.type, [&]<class T>(T) {
      sums.launch<GradientBody, T>(io, io.inputs[1].extent(), window, patches, multiplier, io.input<T>(0),
                                   io.input<T>(1), io.output<T>(0), blend);
    });
  };
  return kernel;
}

}  // namespace

void add_depthwise_kernels(KernelTable& table, const Card& card) {
  table.add<Conv>(native_route, std::bind_front(plan<false>, card.stream));
  table.add<ConvTranspose>(native_route, [stream = card.stream](const ConvTranspose& op, const Signature& signature) {
    return plan<true>(stream, op.forward, signature);
  });
  table.add<ConvWeightGradient>(native_route, std::bind_front(plan_gradient, card));
}

}  // namespace gsyn::cuda
