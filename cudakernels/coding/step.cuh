#pragma once

// The kernels of a CodingStep. Its Neuron has one channel, which takes the whole drive.
//
// In a loop, a thread block adds up the pieces of the reconstruction that it and its neighbours left in the previous
// step, projects the error onto its cells, updates them, and leaves its piece of the next reconstruction.

#include "cudakernels/coding/neurons.cuh"
#include "cudakernels/coding/project.cuh"
#include "cudakernels/coding/reconstruct.cuh"

namespace gsyn::cuda {

/// Fills the footprint, and returns the largest size that this thread has put there. Of the tiles that share a pixel,
/// the last publishes it.
template <class Known>
__device__ float find_error(const CodingOperands& io, const CodingTile<Known>& tile, const float* pieces,
                            bool is_silent, float* footprint, Tally<Known>& tally) {
  constexpr CodingTiling t = Known::tiling;
  constexpr int columns = t.x.footprint * t.depth;
  constexpr Walk walk = Walk::of(columns, t.y.footprint, t.threads);
  // Their loads are all in flight together.
  constexpr int together =
      pieces_in(walk.turns, pieces_in(walk.turns, std::max(t.registers() * 5 / 8 / (Overlap<Known>::count + 4), 1)));
  float largest = 0;
  if (threadIdx.x >= walk.rows * walk.columns) return largest;
#pragma unroll 1
  for (unsigned column = threadIdx.x % walk.columns; column < columns; column += walk.columns) {
    const unsigned x = tile.x * t.x.pitch + column / t.depth;
    const auto in_row = static_cast<int>((tile.x * t.x.pitch - t.x.padding) * t.depth + column);
    const float* const channels[2] = {kept(io.errors[0].sample(tile.sample) + in_row),
                                      kept(io.errors[1].sample(tile.sample) + in_row)};
    float* const layers[2] = {kept(io.activities[CodingOperands::error].sample(tile.sample) + in_row),
                              kept(io.activities[CodingOperands::reconstruction].sample(tile.sample) + in_row)};
#pragma unroll 1
    for (unsigned first = threadIdx.x / walk.columns; first < t.y.footprint; first += together * walk.rows) {
      Overlap<Known> overlaps[together];
      float given[together][2];
      bool is_own[together];
      const auto top = static_cast<int>(tile.y * t.y.pitch + first) - t.y.padding;
#pragma unroll
      for (int k = 0; k < together; ++k) {
        const int y = top + k * walk.rows;
        const bool exists = (first + k * walk.rows < t.y.footprint) & (static_cast<unsigned>(y) < t.y.length) &
                            (x - t.x.padding < t.x.length);
        overlaps[k].load(pieces, y + t.y.padding, x, static_cast<int>(column % t.depth), exists & !is_silent);
#pragma unroll
        for (int c = 0; c < 2; ++c)
          given[k][c] = exists && (Known::error_channels >> c & 1) != 0 ? channels[c][y * t.x.length * t.depth] : 0;
        is_own[k] = exists & (overlaps[k].last_y == tile.y) & (overlaps[k].last_x == tile.x);
      }
#pragma unroll
      for (int k = 0; k < together; ++k) {
        const float sum = overlaps[k].sum();
        const float error = (given[k][0] - given[k][1]) + io.gain * sum;
        largest = fmaxf(largest, fabsf(error));
        if (first + k * walk.rows < t.y.footprint) footprint[(first + k * walk.rows) * columns + column] = error;
        const auto publish = [&](int member, float value) {
          if (is_own[k])
            layers[member - CodingOperands::error][(top + k * walk.rows) * io.activities[member].row_stride] = value;
          tally.note(member, value, value, is_own[k]);
        };
        publish(CodingOperands::error, error);
        if constexpr (Known::has_reconstruction) publish(CodingOperands::reconstruction, sum);
      }
    }
  }
  return largest;
}

template <class Neuron, class Known>
__global__ void __launch_bounds__(Known::tiling.threads, Known::tiling.residents)
    loop_kernel(const __grid_constant__ CodingLaunch<Neuron> launch) {
  constexpr CodingTiling t = Known::tiling;
  extern __shared__ __align__(core_bytes) std::byte shared[];
  const CodingOperands& io = launch.io;
  const Footprint<Known> footprint(shared);
  const Index parity_floats = Index{gridDim.x} * t.piece();
  typename CodingTile<Known>::Values values;
  // The kernel just before has awaited all earlier ones, or it would not have admitted this one. The fence drops what
  // this multiprocessor has cached of their results.
  if (io.starts_early) {
    asm volatile("fence.acq_rel.gpu;" ::: "memory");
  } else {
    await_earlier_kernels();
  }
  const Index step = io.clock->step;
  // The last tiles of the previous step are still in the cache.
  const CodingTile<Known> tile{Known::alternates && (step & 1) != 0 ? gridDim.x - 1 - blockIdx.x : blockIdx.x};
  float* piece = io.partial_sums + Index{tile.number} * t.piece();
  if (io.resumes) {
    load_code(tile, io.activities[CodingOperands::code], values);
  } else {
    const CodeNeurons<Known, Neuron> neurons(launch, tile);
    Tally<Known> tally(io);
    neurons.prefetch();
    const float largest = find_error(
        io, tile, kept(io.partial_sums + ((step & 1) * parity_floats + Index{tile.sample} * t.tiles() * t.piece())),
        io.restarts || (step == 0 && io.starts_silent), footprint.values(), tally);
    auto weights = projection_weights<Known>(io.forward, tile.job(0), 0);
    const CellFactor windows = footprint.split_windows(largest);
#pragma unroll
    for (int pass = 0; pass < t.passes; ++pass) {
#pragma unroll
      for (float& value : values[pass]) value = 0;
      const bool has_job = tile.job(pass) < t.project_jobs;
      if (has_job && pass > 0) weights = projection_weights<Known>(io.forward, tile.job(pass), 0);
      if (has_job) weights.template add_product<t.cells>(windows, true, values[pass]);
      if (pass == 0 && io.starts_early) await_earlier_kernels();
      if (has_job) neurons.update(tile.job(pass), values[pass], tally);
    }
    tally.share(step);
    piece += (~step & 1) * parity_floats;
  }
  piece = kept(piece);
  reconstruct(tile, values, io.backward, 0, shared, [&](unsigned i, float sum) {
    piece[i] = sum;
    if (io.resumes) piece[parity_floats + i] = sum;
  });
  if (!io.resumes) Tally<Known>::report(io, tile);
}

/// The grid's y is the group of features, and its z the slice.
template <class Neuron, class Known>
__global__ void __launch_bounds__(Known::tiling.threads, Known::tiling.residents)
    project_kernel(const __grid_constant__ CodingLaunch<Neuron> launch) {
  constexpr CodingTiling t = Known::tiling;
  extern __shared__ __align__(core_bytes) std::byte shared[];
  const CodingOperands& io = launch.io;
  const CodingTile<Known> tile{blockIdx.x};
  const Footprint<Known> footprint(shared);
  const CodeNeurons<Known, Neuron> neurons(launch, tile);
  const int first = t.slices > 1 ? static_cast<int>(blockIdx.z * t.chunks / t.slices) : 0;
  const int end = t.slices > 1 ? static_cast<int>((blockIdx.z + 1) * t.chunks / t.slices) : t.chunks;
  const bool has_job = tile.job(0) < t.project_jobs;
  const auto start_copy = [&](int chunk) {
    footprint.start_copy(tile, io.errors[chunk / t.error_chunks], chunk % t.error_chunks);
  };
  float values[t.cells / 2] = {};
  await_earlier_kernels(false);
  start_copy(first);
  auto weights = projection_weights<Known>(io.forward, tile.job(0), first);
#pragma unroll 1
  for (int chunk = first; chunk < end; ++chunk) {
    const CellFactor windows = footprint.split_windows(footprint.await_copy());
    chunk + 1 < end ? start_copy(chunk + 1) : neurons.prefetch();
    if (has_job) weights.template add_product<t.cells>(windows, chunk + 1 == end, values);
  }
  admit_next_kernel();
  if constexpr (t.slices > 1) {
    if (!join_slices<Known>(values, io.partial_sums, io.arrivals)) return;
  }
  Tally<Known> tally(io);
  if (has_job) neurons.update(tile.job(0), values, tally);
  tally.share(io.clock->step);
  __syncthreads();
  tally.report(io, tile);
}

}  // namespace gsyn::cuda
