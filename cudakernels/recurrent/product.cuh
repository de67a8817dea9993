#pragma once

// One warp's share of a team's product: its chunks of the inputs, for all the team's neurons and rows.
//
// The weights are the tensor cores' left operand, so that a product has as few as eight rows. Lane 4g + q reads tile q
// of each chunk, for row g of each row tile. It gets the sums of neurons 2g and 2g + 1, for rows 2q and 2q + 1. Row r
// of row tile j is row r · row_tiles + j of the group, so that a lane's words are neighbours.

#include "cudakernels/recurrent/mailbox.cuh"
#include "cudakernels/tiles/tensor_sums.cuh"

namespace gsyn::cuda::recurrent {

/// Reads words that other multiprocessors write.
template <int Count>
__device__ void load_words(std::uint32_t (&words)[Count], const std::uint32_t* first) {
  if constexpr (Count == 4) {
    asm volatile("ld.relaxed.gpu.global.v4.u32 {%0, %1, %2, %3}, [%4];"
                 : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
                 : "l"(first)
                 : "memory");
  } else if constexpr (Count == 2) {
    asm volatile("ld.relaxed.gpu.global.v2.u32 {%0, %1}, [%2];"
                 : "=r"(words[0]), "=r"(words[1])
                 : "l"(first)
                 : "memory");
  } else {
    asm volatile("ld.relaxed.gpu.global.u32 %0, [%1];" : "=r"(words[0]) : "l"(first) : "memory");
  }
}

template <Tiling Cut>
class WarpProduct {
 public:
  /// `weights` are those of the thread block, and `warp` counts within the team.
  __device__ WarpProduct(const std::byte* weights, int warp)
      : weights_(weights + warp * Cut.turns * Cut.chunk_bytes()),
        first_word_((warp * Cut.turns * chunk_tiles + quad_lane()) * Cut.rows() + quad() * Cut.row_tiles) {
#pragma unroll
    for (int k = 0; Cut.holds_weights && k < operand_count; ++k) held_[k] = load_operand(k);
  }

  /// Waits for its inputs among a group's words.
  __device__ void receive(const std::uint32_t* group) {
    const auto load = [&](int turn) {
      load_words(words_[turn], group + first_word_ + turn * chunk_tiles * Cut.rows());
    };
#pragma unroll
    for (int turn = 0; turn < Cut.turns; ++turn) load(turn);
    while (true) {
      bool is_complete[Cut.turns];
      bool are_complete = true;
#pragma unroll
      for (int turn = 0; turn < Cut.turns; ++turn) {
        std::uint32_t all = has_arrived;
#pragma unroll
        for (const std::uint32_t word : words_[turn]) all &= word;
        is_complete[turn] = all != 0;
        are_complete &= is_complete[turn];
      }
      if (__all_sync(whole_warp, are_complete)) return;
#pragma unroll
      for (int turn = 0; turn < Cut.turns; ++turn) {
        if (!is_complete[turn]) load(turn);
      }
    }
  }

  /// Writes a scaled sum for each of the team's neurons, at its `sum_place`.
  __device__ void multiply(float* sums) const {
    Sums parts[Cut.parts]{};
#pragma unroll
    for (int k = 0; k < operand_count; ++k) {
      const OperandPlace at(k);
      const uint4 weights = Cut.holds_weights ? held_[k] : load_operand(k);
#pragma unroll
      for (int j = 0; j < Cut.row_tiles; ++j) {
        const std::uint32_t word = words_[at.turn][j];
        mma<Operand::half>(parts[at.part][at.tile][j], {weights.x, weights.y, weights.z, weights.w},
                           pair_in(word, 2 * at.product), pair_in(word, 2 * at.product + 1));
      }
    }
    store(sums, [&](int tile, int j, int i) {
      return Cut.parts == 1 ? parts[0][tile][j][i]
                            : fmaf(parts[Cut.parts - 1][tile][j][i], 1 / low_part_gain, parts[0][tile][j][i]);
    });
  }

  /// The same without scaling, for weights that are floats.
  __device__ void add_events(float* sums) {
    Sums totals{};
#pragma unroll 1
    for (int turn = 0; turn < Cut.turns; ++turn) {
#pragma unroll
      for (int k = 0; k < 2 * Cut.row_tiles; ++k) add_row(totals, turn, k / 2, k % 2);
        // Registers have no index, so the next turn's words move to the front.
#pragma unroll
      for (int k = 0; k < (Cut.turns - 1) * Cut.row_tiles; ++k)
        words_[k / Cut.row_tiles][k % Cut.row_tiles] = words_[k / Cut.row_tiles + 1][k % Cut.row_tiles];
    }
    store(sums, [&](int tile, int j, int i) { return totals[tile][j][i]; });
  }

 private:
  static constexpr int operand_count = Cut.turns * chunk_products * Cut.tiles * Cut.parts;
  /// The last index is twice the neuron plus the row.
  using Sums = float[Cut.tiles][Cut.row_tiles][4];

  struct OperandPlace {
    int part;
    int tile;
    int product;
    int turn;

    __device__ explicit OperandPlace(int k)
        : part(k % Cut.parts),
          tile(k / Cut.parts % Cut.tiles),
          product(k / Cut.parts / Cut.tiles % chunk_products),
          turn(k / Cut.parts / Cut.tiles / chunk_products) {}
  };

  __device__ static int quad() { return lane_index() / quad_size; }

  template <class T>
  __device__ const T* chunk(int tile, int turn) const {
    return reinterpret_cast<const T*>(weights_ + (tile * Cut.chunks() + turn) * Cut.chunk_bytes());
  }

  __device__ uint4 load_operand(int k) const {
    const OperandPlace at(k);
    return chunk<uint4>(at.tile, at.turn)[(at.product * Cut.parts + at.part) * warp_size + lane_index()];
  }

  __device__ void add_row(Sums& totals, int turn, int j, int row) const {
    std::uint64_t spikes = 0;
#pragma unroll
    for (int q = 0; q < chunk_tiles; ++q) {
      const std::uint32_t word = __shfl_sync(whole_warp, words_[0][j], (2 * quad_lane() + row) * quad_size + q);
      spikes |= std::uint64_t{spikes_in(word)} << q * tile_neurons;
    }
#pragma unroll 1
    for (; spikes != 0; spikes &= spikes - 1) {
      const int input = __ffsll(static_cast<long long>(spikes)) - 1;
#pragma unroll
      for (int tile = 0; tile < Cut.tiles; ++tile) {
        const float2 weights = chunk<float2>(tile, turn)[input * tile_neurons / 2 + quad()];
        totals[tile][j][row] += weights.x;
        totals[tile][j][2 + row] += weights.y;
      }
    }
  }

  template <class Sum>
  __device__ static void store(float* sums, const Sum& sum) {
    float* own = sums + Cut.sum_place(2 * quad_lane() * Cut.row_tiles * tile_neurons) + 2 * quad();
#pragma unroll
    for (int tile = 0; tile < Cut.tiles; ++tile) {
#pragma unroll
      for (int k = 0; k < 2 * Cut.row_tiles; ++k) {
        const int row = k / Cut.row_tiles;
        const int j = k % Cut.row_tiles;
        *reinterpret_cast<float2*>(own + Cut.sum_place((tile * Cut.rows() + k) * tile_neurons)) = {
            sum(tile, j, row), sum(tile, j, 2 + row)};
      }
    }
  }

  const std::byte* weights_;
  int first_word_;
  uint4 held_[Cut.holds_weights ? operand_count : 1];
  std::uint32_t words_[Cut.turns][Cut.row_tiles];
};

}  // namespace gsyn::cuda::recurrent
