#pragma once

// The memory through which thread blocks pass spikes to each other. Slot s has the spikes that step s of a block reads.
//
// A word has one tile's spikes in one row, and a bit that says that they have arrived. It needs no fence, as nothing
// else is passed on, and no slot is written twice within a block.

#include "compute/ops/storage.hpp"
#include "core/layout.hpp"
#include "cudakernels/recurrent/tiling.hpp"

namespace gsyn::cuda::recurrent {

inline constexpr std::uint32_t has_arrived = 1;

/// Each byte of the spikes lies where one shift and a mask make float16 numbers of it.
__device__ inline std::uint32_t word_of(std::uint32_t spikes) {
  return __byte_perm(spikes, 0, 0x4140) << 4U | has_arrived;
}
__device__ inline std::uint32_t spikes_in(std::uint32_t word) { return __byte_perm(word >> 4U, 0, 0x4420); }

/// Inputs i and i + 8 of a word as two float16 numbers, in which a spike is spike_value · 2^(i % 4).
__device__ inline std::uint32_t pair_in(std::uint32_t word, int i) {
  constexpr std::uint32_t two_spikes = 0x01000100;
  return (i < 4 ? word << 4U : word) & two_spikes << i % 4;
}

/// Its words are [slot, group, tile, row].
struct Mailbox {
  std::uint32_t* words;
  int groups;
  int tiles;
  int rows;
  int lag;

  GSYN_HOST_DEVICE Index slot_words() const { return Index{groups} * tiles * rows; }
  __device__ std::uint32_t* at(Index slot, Index group) const { return words + (slot * groups + group) * tiles * rows; }
};

/// Fills the first slots from the frames of `past`, which has bits or floats, and empties those that `steps` write.
void open_mailbox(cudaStream_t stream, const Mailbox& mailbox, const View<const void>& past, Storage storage,
                  Index steps);

/// Writes the spikes of the steps as floats and as bits. Either may be absent.
void store_spikes(cudaStream_t stream, const Mailbox& mailbox, const View<float>& values,
                  const View<std::uint8_t>& bits, Index steps);

}  // namespace gsyn::cuda::recurrent
