// Depthwise convolution of flat layers, with a multiplier of 1 and up to 3×3 weights, which stay in registers.

#include "compute/ops/linear.hpp"
#include "cudakernels/kernels.hpp"
#include "cudakernels/small_windows.cuh"
#include "cudakernels/weight_slices.hpp"

namespace gsyn::cuda {
namespace {

constexpr int width = 4;
constexpr int resident = 3;
constexpr int taps = small_window * small_window;
using Values = Lanes<width>;

__device__ int own_thread() { return static_cast<int>(threadIdx.y * blockDim.x + threadIdx.x); }
__device__ int all_threads() { return static_cast<int>(blockDim.y * blockDim.x); }

__device__ void add_product(Values& sum, const Values& a, const Values& b) {
#pragma unroll
  for (int l = 0; l < width; ++l) sum.lane[l] += a.lane[l] * b.lane[l];
}

// The wide side under one thread's windows.
template <class T>
class Rows {
 public:
  __device__ Rows(const Planes<const T>& wide, const March& march, const Marcher& own)
      : first(max(march.along.start(own.first), 0)),
        left_(kept(wide.origin(own) + march.columns.start(own.x) * wide.x)),
        row_step_(wide.z),
        cell_step_(wide.x),
        end_(own.exists ? max(min(march.along.start(own.end - 1) + march.along.kernel, march.along.cells), 0) : 0) {
#pragma unroll
    for (int i = 0; i < small_window; ++i) has_[i] = march.columns.has(own.x, i);
#pragma unroll 1
    for (int row = first; row < first + lead; ++row) ask_for(row);
  }

  __device__ void load(int row, Values (&cells)[small_window]) const {
    ask_for(row + lead);
    const bool exists = static_cast<unsigned>(row) < static_cast<unsigned>(end_);
#pragma unroll
    for (int i = 0; i < small_window; ++i)
      cells[i] = has_[i] && exists ? Values::load(left_ + (row * row_step_ + i * cell_step_)) : Values::all(0);
  }

  const int first;

 private:
  __device__ void ask_for(int row) const {
    if (has_[1] && static_cast<unsigned>(row) < static_cast<unsigned>(end_))
      prefetch(left_ + (row * row_step_ + cell_step_));
  }

  const T* left_;
  int row_step_;
  int cell_step_;
  int end_;
  bool has_[small_window];
};

template <class T>
struct ForwardBody {
  static constexpr int resident_blocks = resident;

  March march;
  Planes<const T> in;
  View<const T> weights;
  Planes<T> out;
  BlendIn<float> blend;

  __device__ void load_weights(const Marcher& own, Values (&found)[taps]) const {
    __shared__ Values shared[taps][warp_size + 1];
    const int band = own.f - static_cast<int>(threadIdx.x) * width;
    const int features = min(static_cast<int>(blockDim.x) * width, static_cast<int>(weights.extent().n) - band);
#pragma unroll 1
    for (int f = own_thread(); f < features; f += all_threads()) {
      const T* filter = kept(&weights[{band + f, 0, 0, 0, 0}]);
#pragma unroll
      for (int k = 0; k < taps; ++k) {
        const int y = k / small_window;
        const int x = k % small_window;
        const int offset = y * static_cast<int>(weights.stride().y) + x * static_cast<int>(weights.stride().x);
        const bool exists = y < march.along.kernel && x < march.columns.kernel;
        shared[k][f / width].lane[f % width] = exists ? static_cast<float>(filter[offset]) : 0;
      }
    }
    __syncthreads();
#pragma unroll
    for (int k = 0; k < taps; ++k) found[k] = shared[k][threadIdx.x];
  }

  __device__ void operator()(const Marcher& own) const {
    const SmallAxis& along = march.along;
    const Rows<T> rows(in, march, own);
    Values weight[taps];
    load_weights(own, weight);
    if (!own.exists) return;
    T* target = out.start(own);
    // The sums of the windows that started 0, 1 and 2 rows ago.
    Values pending[small_window] = {};
    int window = own.first;
#pragma unroll 3
    for (int row = along.start(window); row <= along.start(own.end - 1) + 2; ++row) {
      const bool ends = row == along.start(window) + 2;
      const Values old = ends && blend.beta != 0 ? Values::load(target) : Values::all(0);
      Values cells[small_window];
      rows.load(row, cells);
      pending[2] = pending[1];
      pending[1] = pending[0];
      pending[0] = Values::all(0);
#pragma unroll
      for (int k = 0; k < taps; ++k) {
        if (k / small_window < along.kernel) add_product(pending[k / small_window], cells[k % small_window], weight[k]);
      }
      if (!ends) continue;
      pending[2].blend_into(target, old, blend);
      target += out.z;
      ++window;
    }
  }
};

template <class T>
struct GradientBody {
  static constexpr int resident_blocks = resident;

  March march;
  Planes<const T> wide;
  Planes<const T> narrow;
  float* slices;
  int features;

  __device__ void add_run(const Marcher& own, Values (&sums)[taps]) const {
    const SmallAxis& along = march.along;
    const Rows<T> rows(wide, march, own);
    const T* gradient = narrow.start(own);
#pragma unroll 1
    for (int ahead = 1; ahead < min(lead, own.end - own.first); ++ahead) prefetch(gradient + ahead * narrow.z);
    // The gradients of the windows that started 0, 1 and 2 rows ago.
    Values recent[small_window] = {};
    int window = own.first;
#pragma unroll 3
    for (int row = along.start(window); row < along.start(own.end - 1) + along.kernel; ++row) {
      const bool starts = row == along.start(window) && window < own.end;
      recent[2] = recent[1];
      recent[1] = recent[0];
      recent[0] = starts ? Values::load(gradient) : Values::all(0);
      if (starts && window + lead < own.end) prefetch(gradient + lead * narrow.z);
      Values cells[small_window];
      rows.load(row, cells);
#pragma unroll
      for (int k = 0; k < taps; ++k) add_product(sums[k], cells[k % small_window], recent[k / small_window]);
      gradient += starts ? narrow.z : 0;
      window += starts ? 1 : 0;
    }
  }

  __device__ void operator()(const Marcher& own) const {
    __shared__ Values shared[taps][block_threads];
    Values sums[taps] = {};
    if (own.exists) add_run(own, sums);
#pragma unroll
    for (int k = 0; k < taps; ++k) shared[k][own_thread()] = sums[k];
    __syncthreads();
    float* slice = slices + Index{own.slice} * march.along.kernel * march.columns.kernel * features + own.f;
    for (auto k = static_cast<int>(threadIdx.y); k < taps && own.f < features; k += static_cast<int>(blockDim.y)) {
      const int y = k / small_window;
      const int x = k % small_window;
      if (y >= march.along.kernel || x >= march.columns.kernel) continue;
      Values total = Values::all(0);
      for (auto thread = static_cast<int>(threadIdx.x); thread < all_threads(); thread += static_cast<int>(blockDim.x))
        add_product(total, shared[k][thread], Values::all(1));
      total.store(slice + Index{y * march.columns.kernel + x} * features);
    }
  }
};

std::optional<March> march_for(const Conv& op, const Layout& weights, const Layout& wide, const Layout& narrow) {
  const std::optional<March> march = March::of(op.window, wide, narrow);
  const bool suits = march && !march->deep && op.is_depthwise(weights.extent) && wide.extent.f == narrow.extent.f &&
                     have_vectors(width, wide, narrow) && weights.span() < (Index{1} << 30) &&
                     with_float_sums(wide.type, [](auto /*element*/) { return true; });
  return suits ? march : std::nullopt;
}

std::optional<Kernel> plan(const Card& card, const Conv& op, bool flips, const Signature& signature) {
  const std::optional<March> march = march_for(op, signature.inputs[1], signature.inputs[0], signature.outputs[0]);
  if (!march) return std::nullopt;
  const auto launch = [=, blend = signature.blend](const Binding& io) {
    const View<const void> weights = flips ? io.inputs[1].with(io.inputs[1].layout.mirrored()) : io.inputs[1];
    const Marchers marchers(*march, io.outputs[0].extent(), width, io.steps, card.multiprocessors, {resident, 16, 16});
    with_float_sums(weights.layout.type, [&]<class T>(T) {
      march_with(card.stream, marchers,
                 ForwardBody<T>{*march, {io.input<T>(0), *march}, weights.as<T>(), {io.output<T>(0), *march}, blend});
      return true;
    });
  };
  return Kernel{.launch = launch, .takes_blocks = true};
}

std::optional<Kernel> plan_transpose(const Card& card, const ConvTranspose& op, const Signature& signature) {
  const std::optional<Conv> mirrored = op.as_mirrored_conv();
  return mirrored ? plan(card, *mirrored, true, signature) : std::nullopt;
}

std::optional<Kernel> plan_gradient(const Card& card, const ConvWeightGradient& op, const Signature& signature) {
  const Layout& narrow = signature.inputs[1];
  const std::optional<March> march = march_for(op.forward, signature.outputs[0], signature.inputs[0], narrow);
  if (!march) return std::nullopt;
  const Marchers marchers(*march, narrow.extent, width, 1, card.multiprocessors, {resident, 16, 64});
  Kernel kernel;
  const WeightSlices slices(signature, marchers.slices(), kernel);
  kernel.launch = [=](const Binding& io) {
    with_float_sums(narrow.type, [&]<class T>(T) {
      march_with(card.stream, marchers,
                 GradientBody<T>{*march,
                                 {io.input<T>(0), *march},
                                 {io.input<T>(1), *march},
                                 slices.in(io),
                                 static_cast<int>(narrow.extent.f)});
      return true;
    });
    slices.add_up(card.stream, io);
  };
  return kernel;
}

}  // namespace

void add_small_depthwise_kernels(KernelTable& table, const Card& card) {
  table.add<Conv>(native_route,
                  [card](const Conv& op, const Signature& given) { return plan(card, op, false, given); });
  table.add<ConvTranspose>(native_route, std::bind_front(plan_transpose, card));
  table.add<ConvWeightGradient>(native_route, std::bind_front(plan_gradient, card));
}

}  // namespace gsyn::cuda
