#pragma once

#include "cudakernels/coding/tally.cuh"
#include "cudakernels/neurons/update.cuh"

namespace gsyn::cuda {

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
        width * (Neuron::state_count + Neuron::line_arrays + Neuron::neuron_arrays + (Known::channels != 0 ? 2 : 0));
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
      if (Known::channels != 0) drive = (drive + loaded.channels[0].lane[l]) - loaded.channels[1].lane[l];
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

}  // namespace gsyn::cuda
