#pragma once

// Sums one slice of a warp's rows by events. The lanes of a quad list the active inputs of their rows in shared memory,
// and then all four add the listed weights. The lists even out the work between the quads.

#include "cudakernels/tiles/slice.cuh"

namespace gsyn::cuda {

/// A tile's float32 weights. They are `Staged` in shared memory where they fit, which two strips never do.
struct EventWeights {
  const std::byte* first;
  Index strip_bytes;

  template <bool Staged>
  __device__ float4 load(const Slice& slice, int strip, std::uint32_t offset) const {
    if constexpr (!Staged) return __ldg(reinterpret_cast<const float4*>(first + strip * strip_bytes + offset));
    return *static_cast<const float4*>(__cvta_shared_to_generic(slice.weights + offset));
  }
};

/// The latest events of a warp's rows: for each, the number of its line of weights in the slice.
struct EventLists {
  static constexpr int turns = 8;  ///< in each of which a lane lists one event of each row
  using Four = uint2;

  Four fours[turns][2][warp_size / quad_size];

  __device__ void put(int row, unsigned place, unsigned line) {
    reinterpret_cast<std::uint16_t*>(&fours[place / 4][row][lane_index() / quad_size])[place % 4] =
        static_cast<std::uint16_t>(line);
  }
};
static_assert(sizeof(EventLists) * most_warpgroups * warpgroup_threads / warp_size == event_list_bytes);

/// A lane's active inputs of one row that it has yet to list.
struct EventCursor {
  unsigned turns_left = 0;  ///< a bit for each of its segments that has any, counted in quads
  std::uint32_t word = 0;   ///< what is left of the current one
  unsigned first_line = 0;

  __device__ bool done() const { return (turns_left | word) == 0; }
};

__device__ inline void scan_rows(const RowBits& bits, const Slice& slice, EventCursor (&cursors)[2]) {
  // The table of segments goes on with empty ones.
  for (int first = 0; first < slice.count; first += scanned_segments) {
    constexpr int turns = scanned_segments / quad_size;
    RowBits::Pending pending[turns][2];
    std::uint32_t masks[turns];
#pragma unroll
    for (int i = 0; i < turns; ++i) {
      const Segment segment = slice.segments[first + i * quad_size + quad_lane()];
      masks[i] = segment.mask;
      pending[i][0] = bits.load(0, segment.offset);
      pending[i][1] = bits.load(1, segment.offset);
    }
#pragma unroll
    for (int r = 0; r < 2; ++r) {
      unsigned found = 0;
#pragma unroll
      for (int i = 0; i < turns; ++i) found |= (pending[i][r].word() & masks[i]) != 0 ? 1U << i : 0;
      cursors[r].turns_left |= found << first / quad_size;
    }
  }
}

/// Returns whether the warp has events left.
__device__ inline bool list_events(const RowBits& bits, const Slice& slice, EventCursor (&cursors)[2],
                                   EventLists& lists, unsigned (&counts)[2]) {
  const unsigned quad = 0xFU << (lane_index() - quad_lane());
  const unsigned earlier = quad & ((1U << lane_index()) - 1);
  for (int turn = 0;; ++turn) {
    if (__all_sync(whole_warp, cursors[0].done() && cursors[1].done())) return false;
    if (turn == EventLists::turns) return true;
    // The loads are not under a branch, so that the two rows wait together.
    RowBits::Pending next[2];
    Segment segment[2];
    int index[2];
    unsigned left[2];
#pragma unroll
    for (int r = 0; r < 2; ++r) {
      left[r] = cursors[r].turns_left;
      index[r] = (left[r] == 0 ? 0 : static_cast<int>(take_highest(left[r]))) * quad_size + quad_lane();
      segment[r] = slice.segments[index[r]];
      next[r] = bits.load(r, segment[r].offset);
    }
#pragma unroll
    for (int r = 0; r < 2; ++r) {
      EventCursor& cursor = cursors[r];
      const unsigned listing = __ballot_sync(whole_warp, !cursor.done());
      const unsigned place = counts[r] + __popc(listing & earlier);
      counts[r] += __popc(listing & quad);
      if (cursor.done()) continue;
      if (cursor.word == 0)
        cursor = {left[r], next[r].word() & segment[r].mask, static_cast<unsigned>(index[r] * slice.shape.width)};
      lists.put(r, place, cursor.first_line + take_highest(cursor.word));
    }
  }
}

/// `rows` is read for real activity only.
template <int Strips, bool Real, bool Staged>
__device__ inline Sums<Strips> add_events(const RowBits& bits, const float* const (&rows)[2], const Slice& slice,
                                          const EventWeights& weights, EventLists& lists) {
  constexpr unsigned line_bytes = strip_columns * sizeof(float);
  // Neighbouring quads read their halves in opposite orders, and so from different banks.
  const bool swapped = lane_index() / quad_size % 2 == 1;
  const std::uint32_t own = quad_lane() * sizeof(Fragment) + (swapped ? sizeof(float4) : 0);
  EventCursor cursors[2];
  scan_rows(bits, slice, cursors);
  Sums<Strips> sums{};
  for (bool more = true; more;) {
    unsigned counts[2]{};
    __syncwarp();
    more = list_events(bits, slice, cursors, lists, counts);
    __syncwarp();
#pragma unroll
    for (int r = 0; r < 2; ++r) {
      const unsigned longest = __reduce_max_sync(whole_warp, counts[r]);
      for (unsigned first = 0; first < longest; first += 4) {
        const EventLists::Four four = lists.fours[first / 4][r][lane_index() / quad_size];
        const unsigned lines[]{four.x & 0xFFFFU, four.x >> 16U, four.y & 0xFFFFU, four.y >> 16U};
        float values[]{1, 1, 1, 1};
#pragma unroll
        for (int e = 0; e < 4; ++e) {
          if (!Real || first + e >= counts[r]) continue;
          const int segment =
              slice.shape.width == Segment::longest ? lines[e] / Segment::longest : lines[e] / (Segment::longest / 2);
          values[e] = __ldg(rows[r] + slice.segments[segment].offset + (lines[e] & (slice.shape.width - 1)));
        }
#pragma unroll
        for (int k = 0; k < 4 * Strips; ++k) {
          const int e = k / Strips;
          const bool listed = first + e < counts[r];
          Fragment weight;
          if (listed) weight.set_half(0, weights.load<Staged>(slice, k % Strips, lines[e] * line_bytes + own));
          if (listed)
            weight.set_half(4, weights.load<Staged>(slice, k % Strips, lines[e] * line_bytes + (own ^ sizeof(float4))));
          Fragment& sum = sums.of[k % Strips][r];
#pragma unroll
          for (int i = 0; i < lane_columns; ++i)
            sum.value[i] = listed ? fmaf(values[e], weight.value[i], sum.value[i]) : sum.value[i];
        }
      }
    }
  }
  Sums<Strips> ordered;
#pragma unroll
  for (int k = 0; k < Strips * 2 * lane_columns; ++k) {
    const Fragment& fragment = sums.of[k / 16][k / 8 % 2];
    ordered.of[k / 16][k / 8 % 2].value[k % 8] = swapped ? fragment.value[k % 8 ^ 4] : fragment.value[k % 8];
  }
  return ordered;
}

/// For a slice of any length, whose weights stay in global memory.
template <int Strips>
__device__ inline Sums<Strips> add_events_in_stretches(const RowBits& bits, const Slice& slice, EventWeights weights,
                                                       EventLists& lists) {
  Sums<Strips> total{};
#pragma unroll 1
  for (int first = 0; first < slice.count; first += most_slice_segments) {
    const Slice stretch{slice.segments + first, min(slice.count - first, most_slice_segments), slice.shape, 0};
    total += add_events<Strips, false, false>(bits, {}, stretch, weights, lists);
    weights.first += most_slice_segments * slice.shape.width * strip_columns * sizeof(float);
  }
  return total;
}

/// Counts go by events only where the tensor cores cannot hold the weights, so this is plain rather than fast.
template <int Strips>
__device__ inline Sums<Strips> add_counts(const RowBits& bits, const Slice& slice, const EventWeights& weights) {
  Sums<Strips> sums{};
#pragma unroll 1
  for (int i = 0; i < slice.count; ++i) {
    const Segment segment = slice.segments[i];
#pragma unroll
    for (int r = 0; r < 2; ++r) {
      const uint4 four = bits.load_counts(r, segment.offset);
#pragma unroll 1
      for (int input = 0; input < __popc(segment.mask); ++input) {
        const std::uint32_t word = input < 16 ? (input < 8 ? four.x : four.y) : (input < 24 ? four.z : four.w);
        const auto count = static_cast<float>(word >> input % 8 * 4 & 15U);
        if (count == 0) continue;
#pragma unroll
        for (int s = 0; s < Strips; ++s) {
          const auto* line = reinterpret_cast<const float*>(weights.first + s * weights.strip_bytes) +
                             (i * slice.shape.width + input) * strip_columns + quad_lane() * lane_columns;
#pragma unroll
          for (int k = 0; k < lane_columns; ++k) sums.of[s][r].value[k] = fmaf(count, line[k], sums.of[s][r].value[k]);
        }
      }
    }
  }
  return sums;
}

}  // namespace gsyn::cuda
