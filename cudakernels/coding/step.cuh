#pragma once

// The kernels of a CodingStep. Its Neuron has one channel, which takes the whole drive.
//
// In a loop, a thread block adds up the pieces of the reconstruction that it and its neighbours left in the previous
// step, projects the error onto its cells, updates them, and leaves its piece of the next reconstruction.

#include "cudakernels/coding/project.cuh"
#include "cudakernels/coding/reconstruct.cuh"
#include "cudakernels/neurons/update.cuh"

namespace gsyn::cuda {

/// What a step needs but the tiling and the neuron.
struct CodingOperands {
  static constexpr int most_errors = 32;
  static constexpr int most_totals = 8;

  enum Member : int { code, error, reconstruction, member_count };

  const Clock* clock;
  SplitWeights forward;   ///< [job, chunk]
  SplitWeights backward;  ///< [job, tap of a run]
  /// In a loop, the pieces as [parity of the step that reads them, tile]. Otherwise the sums of the slices.
  float* partial_sums;
  unsigned* arrivals;
  float gain;
  bool starts_silent;
  bool restarts;
  bool stores_activity;
  bool starts_early;
  bool resumes;  ///< it only leaves the pieces of the stored activity, for a step of either parity
  Sheet<const float> code_channels[2];
  Sheet<float> activities[member_count];
  Monitor* monitors[member_count];
  Term terms[most_totals];
  Sheet<float> totals[most_totals];
  Sheet<const float> errors[most_errors];  ///< or, in a loop, the channels of the one
};

template <class Neuron>
struct CodingLaunch {
  CodingOperands io;
  NeuronOperands<Neuron> neurons;
};

/// What the layers have shown one thread. `Known` has two bits for the kind of each total, and one for its layer.
template <class Known>
class Tally {
 public:
  static constexpr CodingTiling t = Known::tiling;
  static constexpr int members = t.work == CodingWork::both ? 2 + Known::has_reconstruction : 1;

  __device__ explicit Tally(const CodingOperands& io) : io_(io) {}

  /// `watched` must be finite.
  __device__ void note(int member, float activity, float watched, bool counts = true) {
    active_[member] += counts & (activity != 0);
    witnesses_[member] = fmaf(watched, 0.0F, witnesses_[member]);
#pragma unroll
    for (int i = 0; i < Known::total_count; ++i) {
      if (counts && member == (Known::error_totals >> i & 1))
        sums_[i] += io_.terms[i].of(activity, Term::Kind(Known::total_kinds >> 2 * i & 3));
    }
  }

  /// All threads call both, with a barrier in between.
  __device__ void share(Index step) const {
    const unsigned warp = threadIdx.x / warp_size;
#pragma unroll
    for (int member = 0; member < members; ++member) {
      const unsigned count = __reduce_add_sync(whole_warp, active_[member]);
      if (lane_index() == 0) shared().active[member][warp] = count;
      if (isnan(witnesses_[member])) note_first(io_.monitors[member]->first_nan_step, step);
    }
#pragma unroll
    for (int i = 0; i < Known::total_count; ++i) {
      double sum = sums_[i];
      for (int distance = warp_size / 2; distance > 0; distance /= 2) sum += __shfl_xor_sync(whole_warp, sum, distance);
      if (lane_index() == 0) shared().sums[i][warp] = sum;
    }
  }

  __device__ static void report(const CodingOperands& io, const CodingTile<Known>& tile) {
    // The last warp has the least to do afterwards.
    const unsigned i = t.threads - 1 - threadIdx.x;
    if (i < members && tile.sample < io.clock->live_batch) {
      unsigned count = 0;
      for (const unsigned own : shared().active[i]) count += own;
      if (count > 0) atomicAdd(reinterpret_cast<Count*>(&io.monitors[i]->active), Count{count});
    }
    if (Known::total_count > 0 && i < Known::total_count) {
      double sum = 0;
      for (const double own : shared().sums[i]) sum += own;
      io.totals[i].sample(tile.sample)[tile.number % t.tiles() * t.feature_groups() + blockIdx.y] =
          static_cast<float>(sum * io.terms[i].factor);
    }
  }

 private:
  struct Shared {
    Items<double[t.threads / warp_size], Known::total_count> sums;
    unsigned active[members][t.threads / warp_size];
  };

  __device__ static Shared& shared() {
    __shared__ Shared own;
    return own;
  }

  const CodingOperands& io_;
  unsigned active_[members] = {};
  float witnesses_[members] = {};  // 0 times each value, which is NaN unless all are finite
  Items<float, Known::total_count> sums_ = {};
};

/// The neurons of a tile.
template <class Known, class Neuron>
class CodeNeurons {
 public:
  using Tile = CodingTile<Known>;
  static constexpr CodingTiling t = Known::tiling;
  static constexpr int width = Tile::width;

  __device__ CodeNeurons(const CodingLaunch<Neuron>& launch, const Tile& tile)
      : io_(launch.io), code_(launch.neurons), tile_(tile) {}

  /// The states are needed only after the projection, and may have to come from main memory.
  __device__ void prefetch() const {
    constexpr int line_floats = 32;
    constexpr int features = std::min(+t.features, t.passes * t.warpgroups * product_rows);
    constexpr int lines = pieces_in(features, line_floats);
#pragma unroll 1
    for (unsigned i = threadIdx.x; i < t.cells * lines; i += t.threads) {
      const int y = tile_.y * t.y.tile + static_cast<int>(i / lines / t.x.tile);
      const int x = tile_.x * t.x.tile + static_cast<int>(i / lines % t.x.tile);
      const int feature = static_cast<int>(blockIdx.y * features + i % lines * line_floats);
      if (y >= t.y.cells || x >= t.x.cells || feature >= t.features) continue;
#pragma unroll
      for (int s = 0; s < Neuron::state_count; ++s)
        asm volatile("prefetch.global.L2 [%0];" : : "l"(state(s) + ((y * t.x.cells + x) * t.features + feature)));
    }
  }

  /// Turns the projected error in `values` into the activity.
  __device__ void update(int job, float (&values)[t.cells / 2], Tally<Known>& tally) const {
    constexpr int groups = t.cells / 2 / width;
    constexpr int floats =
        width * (Neuron::state_count + Neuron::line_arrays + Neuron::neuron_arrays + 2 * Known::has_channels);
    // As many as the registers hold are loaded at once.
    constexpr int together = std::min(groups, std::max(t.registers() / 4 / floats, 1));
    const typename Tile::Neurons own = tile_.neurons(job);
    if (maths::flushes_before(io_.clock->sample_step)) flush_states(own);
#pragma unroll
    for (int first = 0; first < groups; first += together) {
      Loaded loaded[together];
#pragma unroll
      for (int i = first; i < std::min(first + together, groups); ++i) {
        if (own.has(i * width / 2, i * width % 2)) loaded[i - first] = load(own, i * width / 2, i * width % 2);
      }
#pragma unroll
      for (int i = first; i < std::min(first + together, groups); ++i) {
        const int cell = i * width / 2;
        const int r = i * width % 2;
        float* drives = values + own.place(cell, r);
        if (own.has(cell, r)) {
          step(loaded[i - first], own.number(cell, r), drives, tally);
        } else {
          drives[0] = drives[2 * (width - 1)] = 0;
        }
      }
    }
    if (!io_.stores_activity) return;
    tile_.for_each_stored(io_.activities[CodingOperands::code], job, [&](int place, float* address) {
      Lanes<width> activity;
#pragma unroll
      for (int r = 0; r < width; ++r) activity.lane[r] = values[place + 2 * r];
      activity.store(address);
    });
  }

 private:
  struct Loaded {
    Lanes<width> states[Neuron::state_count];
    Lanes<width> channels[2];
    Items<Lanes<width>, Neuron::array_count> arrays;
  };

  __device__ float* state(int s) const {
    return kept(code_.state(s) + Index{tile_.sample} * (t.y.cells * t.x.cells * t.features));
  }

  __device__ Loaded load(const typename Tile::Neurons& own, int cell, int r) const {
    const int number = own.number(cell, r);
    Loaded loaded;
    load_arrays<Neuron, width>(code_, tile_.sample, number, own.in_row(cell, r), loaded.arrays);
#pragma unroll
    for (int s = 0; s < Neuron::state_count; ++s) loaded.states[s] = Lanes<width>::load(state(s) + number);
#pragma unroll
    for (int c = 0; c < 2; ++c) {
      loaded.channels[c] = (Known::channels >> c & 1) != 0
                               ? Lanes<width>::load(io_.code_channels[c].sample(tile_.sample) + number)
                               : Lanes<width>::all(0);
    }
    return loaded;
  }

  __device__ void step(Loaded& loaded, int number, float* drives, Tally<Known>& tally) const {
#pragma unroll
    for (int l = 0; l < width; ++l) {
      float drive = drives[2 * l];
      if (Known::has_channels) drive = (drive + loaded.channels[0].lane[l]) - loaded.channels[1].lane[l];
      bool holds;
      drives[2 * l] = step_lane(code_, l, &drive, loaded.states, loaded.arrays, {}, holds);
      tally.note(CodingOperands::code, drives[2 * l], loaded.states[0].lane[l]);
    }
#pragma unroll
    for (int s = 0; s < Neuron::state_count; ++s) loaded.states[s].store(state(s) + number);
  }

  // A pass of its own on those rare steps leaves the update its registers.
  __device__ void flush_states(const typename Tile::Neurons& own) const {
#pragma unroll 4
    for (int i = 0; i < t.cells / 2; i += width) {
      if (!own.has(i / 2, i % 2)) continue;
#pragma unroll
      for (int s = 0; s < Neuron::state_count; ++s) {
        Lanes<width> values = Lanes<width>::load(state(s) + own.number(i / 2, i % 2));
        flush(values);
        values.store(state(s) + own.number(i / 2, i % 2));
      }
    }
  }

  const CodingOperands& io_;
  const NeuronOperands<Neuron>& code_;
  const Tile& tile_;
};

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
