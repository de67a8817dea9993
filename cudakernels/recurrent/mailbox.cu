// Moves spikes between a layer's data stores and its mailbox.

#include "cudakernels/launch.cuh"
#include "cudakernels/recurrent/mailbox.cuh"

namespace gsyn::cuda::recurrent {
namespace {

// One word of [group, 1, 1, tile, row].
struct OpenBody {
  Mailbox mailbox;
  View<const void> past;
  Positions positions;
  Storage storage;
  Index steps;

  __device__ void operator()(const Dims& at) const {
    const Index slot = own_step();
    const Index neurons = past.extent().per_sample();
    const Index first = at.x * tile_neurons;
    const Index row = at.n * mailbox.rows + at.f;
    std::uint32_t spikes = 0;
    if (slot < mailbox.lag && slot < steps && row < past.extent().n && first < neurons) {
#pragma unroll
      for (int i = 0; i < tile_neurons; ++i) {
        const bool spiked = has_spike(slot, positions[row * neurons + min(first + i, neurons - 1)]);
        spikes |= spiked && first + i < neurons ? 1U << i : 0;
      }
    }
    // No thread block sends the tiles that only fill the last chunks.
    mailbox.at(slot, at.n)[at.x * mailbox.rows + at.f] = slot < mailbox.lag || first >= neurons ? word_of(spikes) : 0;
  }

  __device__ bool has_spike(Index step, const Dims& neuron) const {
    const Index place = past.layout.at(neuron) + step * past.layout.frame;
    if (storage != Storage::bits) return static_cast<const float*>(past.buffer)[place] != 0;
    return PackedReader{static_cast<const std::uint32_t*>(past.buffer)}.count(place) != 0;
  }
};

// The spikes of `count` features from this one on, which are at most a tile's.
__device__ std::uint32_t spikes_from(const Mailbox& mailbox, const Dims& extent, const Dims& at, int count) {
  const auto neuron = static_cast<unsigned>(((at.z * extent.y + at.y) * extent.x + at.x) * extent.f + at.f);
  const auto row = static_cast<unsigned>(at.n);
  const std::uint32_t* word = mailbox.at(own_step() + mailbox.lag, row / mailbox.rows) +
                              neuron / tile_neurons * mailbox.rows + row % mailbox.rows;
  const unsigned skipped = neuron % tile_neurons;
  const std::uint32_t next = skipped + count > tile_neurons ? spikes_in(word[mailbox.rows]) : 0;
  return (spikes_in(*word) | next << tile_neurons) >> skipped & ((1U << count) - 1);
}

// One byte of a cell.
struct BitsBody {
  Mailbox mailbox;
  View<std::uint8_t> bits;

  __device__ void operator()(Dims at) const {
    at.f *= 8;
    const auto count = static_cast<int>(min(bits.extent().f - at.f, Index{8}));
    bits.buffer[(bits.layout.at(at) + own_step() * bits.layout.frame) / 8] =
        static_cast<std::uint8_t>(spikes_from(mailbox, bits.extent(), at, count));
  }
};

template <int Width>
struct ValuesBody {
  Mailbox mailbox;
  View<float> values;

  __device__ void operator()(const Dims& at) const {
    const std::uint32_t spikes = spikes_from(mailbox, values.extent(), at, Width);
    Lanes<Width> lanes;
#pragma unroll
    for (int i = 0; i < Width; ++i) lanes.lane[i] = (spikes >> i & 1U) != 0 ? 1.0F : 0.0F;
    lanes.store(&at_own_step(values)[at]);
  }
};

}  // namespace

void open_mailbox(cudaStream_t stream, const Mailbox& mailbox, const View<const void>& past, Storage storage,
                  Index steps) {
  for_each(stream, {Dims{mailbox.groups, 1, 1, mailbox.tiles, mailbox.rows}, steps + mailbox.lag},
           OpenBody{mailbox, past, Positions(past.extent()), storage, steps});
}

void store_spikes(cudaStream_t stream, const Mailbox& mailbox, const View<float>& values,
                  const View<std::uint8_t>& bits, Index steps) {
  if (values.buffer != nullptr)
    for_each_lanes<ValuesBody>(stream, {values.extent(), steps}, have_vectors(vector_width, values.layout), mailbox,
                               values);
  if (bits.buffer == nullptr) return;
  Dims bytes = bits.extent();
  bytes.f = ceil_div(bytes.f, 8);
  for_each(stream, {bytes, steps}, BitsBody{mailbox, bits});
}

}  // namespace gsyn::cuda::recurrent
