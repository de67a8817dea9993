#pragma once

// From the errors under a tile to the drive of its neurons.

#include "cudakernels/coding/tile.cuh"

namespace gsyn::cuda {

/// Shared memory holds a chunk of the footprint as floats, and then its windows as a CellFactor.
template <class Known>
class Footprint {
 public:
  static constexpr CodingTiling t = Known::tiling;

  __device__ explicit Footprint(std::byte* shared)
      : values_(reinterpret_cast<float*>(shared)), windows_(shared + t.footprint_bytes()) {
    // The terms beyond the last tap have weights of 0, but must be finite.
    if (threadIdx.x < core_side) values_[t.footprint + threadIdx.x] = 0;
    if (threadIdx.x < 2 * warp_size)
      reinterpret_cast<unsigned*>(windows_ + (threadIdx.x / warp_size + 1) * t.window_bytes -
                                  core_bytes)[lane_index()] = 0;
  }

  __device__ float* values() const { return values_; }

  /// Starts to copy a chunk of an error from memory.
  __device__ void start_copy(const CodingTile<Known>& tile, const Sheet<const float>& error, int chunk) const {
    const float* const sample = error.sample(tile.sample);
#pragma unroll 4
    for (unsigned i = threadIdx.x * copy_width; i < t.footprint; i += t.threads * copy_width) {
      const int feature = chunk * t.chunk + static_cast<int>(i % t.chunk);
      const int x = tile.x * t.x.pitch - t.x.padding + static_cast<int>(i / t.chunk % t.x.footprint);
      const int y = tile.y * t.y.pitch - t.y.padding + static_cast<int>(i / t.chunk / t.x.footprint);
      const bool exists =
          (static_cast<unsigned>(y) < t.y.length) & (static_cast<unsigned>(x) < t.x.length) & (feature < t.depth);
      const float* source = exists ? sample + y * error.row_stride + (x * t.depth + feature) : sample;
      const int bytes = exists ? 4 * copy_width : 0;
      if constexpr (copy_width == 4) {
        asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(shared_address(values_ + i)), "l"(source),
                     "r"(bytes)
                     : "memory");
      } else {
        asm volatile("cp.async.ca.shared.global [%0], [%1], 4, %2;" ::"r"(shared_address(values_ + i)), "l"(source),
                     "r"(bytes)
                     : "memory");
      }
    }
  }

  /// Returns the largest size among this thread's part of the copy.
  __device__ float await_copy() const {
    asm volatile("cp.async.wait_all;" ::: "memory");
    float largest = 0;
#pragma unroll 4
    for (unsigned i = threadIdx.x * copy_width; i < t.footprint; i += t.threads * copy_width) {
      for (const float value : Lanes<copy_width>::load(values_ + i).lane) largest = fmaxf(largest, fabsf(value));
    }
    return largest;
  }

  /// All threads must call it. The values may change afterwards.
  __device__ CellFactor split_windows(float largest) const {
    constexpr int cell_pitch = t.x.stride * t.chunk;
    constexpr int row_pitch = t.x.footprint * t.chunk;
    constexpr int width = (cell_pitch | row_pitch) % 4 == 0 ? 4 : ((cell_pitch | row_pitch) % 2 == 0 ? 2 : 1);
    const HalfScale scale = CodingTile<Known>::common_scale(largest);
#pragma unroll 2
    for (unsigned i = threadIdx.x; i < t.window_rows * t.groups * core_side; i += t.threads) {
      const unsigned cell = i % core_side;
      const unsigned row = i / core_side / t.groups;
      // Neighbours take different groups, as their cells may start in the same bank.
      const unsigned group = (i / core_side + (cell_pitch % 16 == 0 ? cell : 0)) % t.groups;
      const unsigned corner =
          t.is_flat ? row % t.y.kernel * row_pitch + row / t.y.kernel * core_side * cell_pitch : row * row_pitch;
      const float* source = values_ + (corner + cell * cell_pitch + group * core_side);
      Lanes<width> terms[core_side / width];
#pragma unroll
      for (int k = 0; k < core_side / width; ++k) terms[k] = Lanes<width>::load(source + k * width);
      const auto term = [&](int k) { return terms[k / width].lane[k % width] * scale.factor(); };
      Words high;
      Words low;
#pragma unroll
      for (int k = 0; k < 4; ++k) {
        const HalfParts parts = HalfParts::of(term(2 * k), term(2 * k + 1));
        high.element[k] = parts.high;
        low.element[k] = parts.low;
      }
      Words* target = reinterpret_cast<Words*>(windows_) + ((row * t.groups + group) * core_side + cell);
      *target = high;
      target[t.window_bytes / 16] = low;
    }
    publish_factor();
    __syncthreads();
    return {shared_address(windows_), t.window_bytes, (t.is_flat ? t.y.kernel : t.y.stride) * t.groups * core_bytes,
            scale.inverse()};
  }

 private:
  static constexpr int copy_width = (t.depth | t.chunk) % 4 == 0 ? 4 : 1;

  float* values_;
  std::byte* windows_;
};

/// The weights of a job, from this chunk on.
template <class Known>
__device__ auto projection_weights(const SplitWeights& weights, int job, int chunk) {
  constexpr CodingTiling t = Known::tiling;
  return WeightStream<t.project_steps, t.project_batch()>(weights, min(job, t.project_jobs - 1) * t.chunks + chunk);
}

/// Whether this thread block is the last of its slices to end. If so, `sums` become those of all, in a fixed order.
template <class Known, int Count>
__device__ bool join_slices(float (&sums)[Count], float* partial_sums, unsigned* arrivals) {
  constexpr CodingTiling t = Known::tiling;
  __shared__ bool is_last;
  const unsigned projection = blockIdx.x * gridDim.y + blockIdx.y;
  auto* const first =
      reinterpret_cast<float4*>(partial_sums + Index{projection} * t.slices * Count * t.threads) + threadIdx.x;
#pragma unroll
  for (int i = 0; i < Count; i += 4)
    first[(blockIdx.z * Count + i) / 4 * t.threads] = {sums[i], sums[i + 1], sums[i + 2], sums[i + 3]};
  __threadfence();
  __syncthreads();
  if (threadIdx.x == 0) is_last = atomicInc(arrivals + projection, t.slices - 1) == t.slices - 1;
  __syncthreads();
  if (!is_last) return false;
  __threadfence();
#pragma unroll
  for (float& sum : sums) sum = 0;
#pragma unroll 2
  for (int slice = 0; slice < t.slices; ++slice) {
#pragma unroll
    for (int i = 0; i < Count; i += 4) {
      const float4 more = __ldcg(first + (slice * Count + i) / 4 * t.threads);
      sums[i] += more.x;
      sums[i + 1] += more.y;
      sums[i + 2] += more.z;
      sums[i + 3] += more.w;
    }
  }
  return true;
}

}  // namespace gsyn::cuda
