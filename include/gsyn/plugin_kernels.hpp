#pragma once

// What a plugin's kernels are given. All of it can be passed to a CUDA kernel by value.
//
// Under MPI, a kernel sees only its rank's part of the batch and of the layer, and positions count from there.

#include <cstdint>
#include <functional>
#include <stdexcept>
#include <string>

#ifdef __CUDACC__
#include <cuda_runtime.h>
/// Marks a function that runs on both devices.
#define GSYN_KERNEL __host__ __device__
#else
#define GSYN_KERNEL
#endif

namespace gsyn::plugin {

/// The most channels, states or sums of one type.
inline constexpr int most_arrays = 8;

/// An axis that a layer lacks has extent 1.
struct Position {
  std::int64_t batch = 0;
  std::int64_t z = 0;
  std::int64_t y = 0;
  std::int64_t x = 0;
  std::int64_t feature = 0;
};

/// Floats in the memory of the device that runs the kernel.
template <class Float>
struct Array {
  Float* data = nullptr;
  Position extent{};
  Position stride{};

  GSYN_KERNEL Float& operator[](const Position& at) const {
    return data[at.batch * stride.batch + at.z * stride.z + at.y * stride.y + at.x * stride.x +
                at.feature * stride.feature];
  }
  GSYN_KERNEL std::int64_t cells() const { return extent.batch * extent.z * extent.y * extent.x; }
  /// The first feature of a cell, counting through the whole batch.
  GSYN_KERNEL Position cell(std::int64_t number) const {
    const std::int64_t row = number / extent.x;
    return {row / extent.y / extent.z, row / extent.y % extent.z, row % extent.y, number % extent.x, 0};
  }
};

/// For a connection's kernels.
struct Delivery {
  enum class Pattern { one_to_one, window, all_to_all };

  Array<const float> pre;  ///< the delayed activity, with as much of the halo as the windows reach
  Array<float> gsyn;       ///< the post layer's channel, to be added to
  Array<float> states[most_arrays];
  /// A window's are [post feature, z, y, x, pre feature]. All to all, they are [post neuron, 1, 1, 1, pre neuron].
  Array<const float> weights;
  Pattern pattern = Pattern::one_to_one;
  Position stride{};
  Position dilation{};
  const std::int64_t* step = nullptr;  ///< counted from 0, in the device's memory

  /// Calls visit(pre position, weight) for each synapse of a post neuron. One to one, the weight is 1.
  template <class Visit>
  GSYN_KERNEL void for_each_synapse(const Position& post, const Visit& visit) const {
    if (pattern == Pattern::one_to_one) return visit(post, 1.0F);
    const bool slides = pattern == Pattern::window;
    const Position taps = slides ? weights.extent : pre.extent;
    const Position corner = slides ? Position{0, post.z * stride.z, post.y * stride.y, post.x * stride.x} : Position{};
    const std::int64_t cell = slides ? 0 : (post.z * gsyn.extent.y + post.y) * gsyn.extent.x + post.x;
    const float* weight = &weights[{cell * gsyn.extent.feature + post.feature}];
    for (std::int64_t z = 0; z < taps.z; ++z) {
      for (std::int64_t y = 0; y < taps.y; ++y) {
        for (std::int64_t x = 0; x < taps.x; ++x) {
          Position from{post.batch, corner.z + z * dilation.z, corner.y + y * dilation.y, corner.x + x * dilation.x};
          for (; from.feature < taps.feature; ++from.feature) visit(from, *weight++);
        }
      }
    }
  }
};

/// For a layer's kernel.
struct Update {
  Array<const float> channels[most_arrays];
  Array<float> states[most_arrays];
  Array<float> activity;  ///< to be written; it holds nothing of use before
  const std::int64_t* step = nullptr;
};

/// For a learning rule's kernel on one of the connection's layers.
struct Watch {
  Array<const float> activity;
  Array<float> values[most_arrays];
  const std::int64_t* step = nullptr;
};

/// For the kernel that changes weights. Ranks may hold slices of them, so it must treat each on its own.
struct Change {
  Array<float> weights;
  Array<const float> sums[most_arrays];
  Array<float> states[most_arrays];
  const std::int64_t* step = nullptr;
};

/// One piece of work, for each device. Without `cuda`, its type runs only on the CPU.
template <class Operands>
struct Kernel {
  std::function<void(const Operands&)> cpu{};
  /// Queues its work on `stream`, a cudaStream_t. It is recorded once and replayed, so it must not allocate or wait,
  /// and must read whatever changes from the operands.
  std::function<void(const Operands&, void* stream)> cuda{};
};

// The two versions of `each` have different names for the linker, so one plugin may use both compilers.
#ifdef __CUDACC__
inline namespace for_both_devices {

template <class Operands, class Float, class Body>
__global__ void each_on_gpu(Operands operands, Array<Float> over, Body body) {
  const std::int64_t features = over.extent.feature;
  for (std::int64_t i = std::int64_t{blockIdx.x} * blockDim.x + threadIdx.x; i < over.cells() * features;
       i += std::int64_t{gridDim.x} * blockDim.x) {
    Position at = over.cell(i / features);
    at.feature = i % features;
    body(operands, at);
  }
}
#else
inline namespace for_the_cpu {
#endif

/// A kernel that calls body(operands, position) for each element of one array, in parallel. It has a CUDA version where
/// nvcc compiles it, for which the body is a struct with a GSYN_KERNEL operator().
template <class Operands, class Float, class Body>
Kernel<Operands> each(Array<Float> Operands::*array, Body body) {
  Kernel<Operands> kernel;
  kernel.cpu = [array, body](const Operands& operands) {
    const Array<Float>& over = operands.*array;
    const std::int64_t cells = over.cells();
#ifdef _OPENMP
#pragma omp parallel for if (cells * over.extent.feature > 4096)
#endif
    for (std::int64_t cell = 0; cell < cells; ++cell) {
      for (Position at = over.cell(cell); at.feature < over.extent.feature; ++at.feature) body(operands, at);
    }
  };
#ifdef __CUDACC__
  kernel.cuda = [array, body](const Operands& operands, void* stream) {
    constexpr std::int64_t threads = 256;
    constexpr std::int64_t most_blocks = 1 << 20;
    const Array<Float>& over = operands.*array;
    const std::int64_t blocks = (over.cells() * over.extent.feature + threads - 1) / threads;
    each_on_gpu<<<static_cast<unsigned>(blocks < most_blocks ? blocks : most_blocks), threads, 0,
                  static_cast<cudaStream_t>(stream)>>>(operands, over, body);
    if (const cudaError_t status = cudaGetLastError(); status != cudaSuccess)
      throw std::runtime_error(std::string("a plugin's kernel did not start: ") + cudaGetErrorString(status));
  };
#endif
  return kernel;
}

}  // inline namespace

}  // namespace gsyn::plugin
