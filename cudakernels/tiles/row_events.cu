#include "cudakernels/launch.cuh"
#include "cudakernels/tiles/row_events.cuh"
#include "cudakernels/tiles/slice.cuh"

namespace gsyn::cuda {
namespace {

constexpr int most_warps = 32;
constexpr int most_threads = most_warps * warp_size;
constexpr int loads_in_flight = 8;
// Each lane looks at two segments at a time.
constexpr int chunk_segments = 2 * warp_size;
// Old values are asked for this many rows ahead.
constexpr int rows_ahead = 3;

using Four = Lanes<vector_width>;

// Each lane adds at most one event a turn, and the list is emptied once it is half full.
template <bool Real>
struct alignas(sizeof(uint4)) EventList {
  unsigned lines[2 * warp_size];  // the place of each one's weights
  float values[Real ? 2 * warp_size : 1];
};

struct Cut {
  Divisor shares;
  Divisor stretches;
  Divisor groups;
  unsigned jobs;
  unsigned share_rows;
  int slice_segments;
};

// What a lane has of one chunk of a row.
struct Chunk {
  Segment segments[2];
  RowBits::Pending words[2];

  __device__ void read_segments(const Segment* table, int first, int end) {
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      const int own = first + i * warp_size + lane_index();
      segments[i] = own < end ? table[own] : Segment{};
    }
  }

  __device__ void read_words(const std::uint32_t* bits, unsigned first_word, unsigned first_bit, bool aligned) {
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      const unsigned bit = first_bit + segments[i].offset;
      const std::uint32_t* low = bits + (first_word + (bit >> 5U));
      words[i] = {__ldg(low), aligned ? 0 : __ldg(low + 1), bit};
    }
  }
};

template <bool Real, int Count>
__device__ void add_some(const EventList<Real>& list, int first, const float* weights, Four& sum) {
  Four weight[Count];
#pragma unroll
  for (int i = 0; i < Count; ++i) {
    const float4 loaded = __ldg(reinterpret_cast<const float4*>(weights + list.lines[first + i]));
    weight[i] = {loaded.x, loaded.y, loaded.z, loaded.w};
  }
#pragma unroll
  for (int k = 0; k < Count * vector_width; ++k) {
    float& lane = sum.lane[k % vector_width];
    lane = fmaf(Real ? list.values[Real ? first + k / vector_width : 0] : 1,
                weight[k / vector_width].lane[k % vector_width], lane);
  }
}

// All of a short list's loads are in flight together, and none is wasted.
template <bool Real>
__device__ void add_listed(const EventList<Real>& list, int count, const float* weights, Four& sum) {
  int first = 0;
#pragma unroll 1
  for (; first + loads_in_flight <= count; first += loads_in_flight)
    add_some<Real, loads_in_flight>(list, first, weights, sum);
  switch (count - first) {
    case 1:
      return add_some<Real, 1>(list, first, weights, sum);
    case 2:
      return add_some<Real, 2>(list, first, weights, sum);
    case 3:
      return add_some<Real, 3>(list, first, weights, sum);
    case 4:
      return add_some<Real, 4>(list, first, weights, sum);
    case 5:
      return add_some<Real, 5>(list, first, weights, sum);
    case 6:
      return add_some<Real, 6>(list, first, weights, sum);
    case 7:
      return add_some<Real, 7>(list, first, weights, sum);
  }
}

struct Lister {
  unsigned earlier_lanes;
  unsigned first_lines[2];  // of the lane's two segments
};

// `words` are those of the chunk's segments, and `weights` the lane's columns of its first line.
template <bool Real>
__device__ Four sum_chunk(std::uint32_t (&words)[2], const int (&offsets)[2], const float* values, const float* weights,
                          const Lister& lister, EventList<Real>& list) {
  Four sum = Four::all(0);
  int count = 0;
#pragma unroll 1
  for (unsigned listing = __ballot_sync(whole_warp, (words[0] | words[1]) != 0); listing != 0;) {
    if ((words[0] | words[1]) != 0) {
      const bool second = words[0] == 0;
      std::uint32_t word = second ? words[1] : words[0];
      const unsigned bit = take_highest(word);
      words[0] = second ? 0 : word;
      words[1] = second ? word : words[1];
      const int place = count + __popc(listing & lister.earlier_lanes);
      list.lines[place] = (second ? lister.first_lines[1] : lister.first_lines[0]) + bit * strip_columns;
      if constexpr (Real) list.values[place] = __ldg(values + (second ? offsets[1] : offsets[0]) + bit);
    }
    count += __popc(listing);
    listing = __ballot_sync(whole_warp, (words[0] | words[1]) != 0);
    if (listing != 0 && count <= warp_size) continue;
    __syncwarp();
    add_listed(list, count, weights, sum);
    count = 0;
    __syncwarp();
  }
  return sum;
}

// These pass by the L1 cache, which is kept for the weights.
__device__ Four load_old(const float* address, int count, bool wide) {
  if (wide) {
    const float4 old = count > 0 ? __ldcg(reinterpret_cast<const float4*>(address)) : float4{};
    return {old.x, old.y, old.z, old.w};
  }
  Four old;
#pragma unroll
  for (int i = 0; i < vector_width; ++i) old.lane[i] = i < count ? __ldcg(address + i) : 0;
  return old;
}

__device__ void store_new(float* address, const Four& sum, int count, bool wide) {
  if (wide && count > 0)
    return __stcg(reinterpret_cast<float4*>(address), {sum.lane[0], sum.lane[1], sum.lane[2], sum.lane[3]});
#pragma unroll
  for (int i = 0; i < vector_width; ++i) {
    if (i < count) __stcg(address + i, sum.lane[i]);
  }
}

// One warp's share of the rows, for one slice and one stretch of columns. Unless it is General, a row is one chunk
// and the target is wide.
template <bool Real, bool General>
class RowJob {
 public:
  __device__ RowJob(const Delivery& delivery, const RowOrder& order, const Cut& cut, const SumTarget& target,
                    unsigned number)
      : delivery_(delivery), order_(order), target_(target) {
    const Tiling& tiling = delivery.tiling;
    const bool exists = number < cut.jobs;
    next_row_ = cut.shares.take(number) * cut.share_rows;
    end_row_ = exists ? min(next_row_ + cut.share_rows, order.count()) : next_row_;
    const int stretch = cut.stretches.take(number) * row_event_columns;
    const int column = stretch + lane_index() * vector_width;
    group_ = cut.groups.take(number);
    slice_ = static_cast<int>(number);
    stretch_ = stretch;
    first_segment_ = slice_ * cut.slice_segments;
    end_segment_ = min(first_segment_ + cut.slice_segments, tiling.segments);
    count_ = pinned(static_cast<int>(tiling.gemm.rows.f) - column);
    lane_ = pinned(lane_index());
    // Lanes past the last column read weights that exist, and store nothing.
    const Index packed_column = group_ * tiling.pitch() + (count_ > 0 ? column : 0);
    const unsigned segment_floats = tiling.segment_width * strip_columns;
    weights_ = pinned(delivery.packed.plain + packed_column % strip_columns +
                      (packed_column / strip_columns * tiling.segments + first_segment_) * segment_floats);
    lister_ = {pinned((1U << lane_index()) - 1),
               {pinned(lane_index() * segment_floats), pinned((lane_index() + warp_size) * segment_floats)}};
    locate_rows();
  }

  __device__ void run(EventList<Real>& list) {
    while (rows_ > 0) {
      for (int i = 0; i < rows_; ++i) deliver_row(i, list);
      locate_rows();
    }
  }

 private:
  __device__ void prefetch(bool wanted) const {
    constexpr int line_floats = 32;
#pragma unroll
    for (int first = 0; first < row_event_columns; first += line_floats) {
      if (wanted && first < prefetched_columns_) asm volatile("prefetch.global.L2 [%0];" ::"l"(own_out_ + first));
    }
  }

  __device__ void read_words(int row) {
    const bool aligned = delivery_.alignment % Segment::longest == 0;
    chunk_.read_words(delivery_.input.bits, __shfl_sync(whole_warp, own_word_, row),
                      __shfl_sync(whole_warp, own_bit_, row), aligned);
  }

  // Each lane finds one of the next rows, and the loads for the first of them start.
  __device__ void locate_rows() {
    rows_ = static_cast<int>(min(end_row_ - next_row_, unsigned{warp_size}));
    if (rows_ == 0) return;
    const Row row = order_[next_row_ + min(lane_index(), rows_ - 1)];
    const GemmInput& input = delivery_.input;
    const Index first = delivery_.tiling.gemm.first_input(row.at(group_));
    own_word_ = static_cast<unsigned>(input.bit(row.step, first) >> 5);
    own_bit_ = static_cast<unsigned>(input.bit(row.step, first) & 31);
    own_value_ = row.step * input.value_frame + first;
    own_out_ = target_.first_column(row, slice_, group_) + stretch_;
    const bool reads_old = lane_ < rows_ && target_.blend.beta != 0;
    prefetched_columns_ = pinned(reads_old ? count_ + lane_ * vector_width : 0);
    next_row_ += rows_;
    chunk_.read_segments(delivery_.packed.segments, first_segment_, end_segment_);
    read_words(0);
    prefetch(lane_ < rows_ahead);
  }

  // Starts to load the next chunk, and sums the one that has arrived.
  __device__ Four take_chunk(int row, int first, const float* weights, EventList<Real>& list) {
    std::uint32_t words[]{chunk_.words[0].word() & chunk_.segments[0].mask,
                          chunk_.words[1].word() & chunk_.segments[1].mask};
    const int offsets[]{chunk_.segments[0].offset, chunk_.segments[1].offset};
    const bool ends_row = !General || first + chunk_segments >= end_segment_;
    if (General)
      chunk_.read_segments(delivery_.packed.segments, ends_row ? first_segment_ : first + chunk_segments, end_segment_);
    read_words(ends_row ? row + 1 : row);
    const float* values = Real ? delivery_.input.values + __shfl_sync(whole_warp, own_value_, row) : nullptr;
    return sum_chunk(words, offsets, values, weights, lister_, list);
  }

  __device__ void deliver_row(int row, EventList<Real>& list) {
    prefetch(lane_ == row + rows_ahead);
    float* const address =
        reinterpret_cast<float*>(__shfl_sync(whole_warp, reinterpret_cast<std::uintptr_t>(own_out_), row)) +
        lane_ * vector_width;
    Four result = load_old(address, target_.blend.beta == 0 ? 0 : count_, !General || target_.wide);
    Four total = General ? Four::all(0) : take_chunk(row, first_segment_, weights_, list);
    const float* weights = weights_;
#pragma unroll 1
    for (int first = first_segment_; General && first < end_segment_; first += chunk_segments) {
      const Four sum = take_chunk(row, first, weights, list);
#pragma unroll
      for (int l = 0; l < vector_width; ++l) total.lane[l] += sum.lane[l];
      weights = pinned(weights + chunk_segments * delivery_.tiling.segment_width * strip_columns);
    }
#pragma unroll
    for (int l = 0; l < vector_width; ++l)
      result.lane[l] = target_.blend.alpha * total.lane[l] + target_.blend.beta * result.lane[l];
    store_new(address, result, count_, !General || target_.wide);
  }

  const Delivery& delivery_;
  const RowOrder& order_;
  const SumTarget& target_;
  unsigned next_row_;
  unsigned end_row_;
  int rows_;
  int lane_;
  int stretch_;  // its first column
  int prefetched_columns_;
  int count_;  // of the columns from the lane's first on
  int group_;
  int slice_;
  int first_segment_;
  int end_segment_;
  const float* weights_;
  Lister lister_;
  unsigned own_word_;
  unsigned own_bit_;
  Index own_value_;
  float* own_out_;
  Chunk chunk_;
};

template <bool Real, bool General>
__global__ void __launch_bounds__(most_threads, 1)
    row_events_kernel(const __grid_constant__ Delivery delivery, const __grid_constant__ RowOrder order,
                      const __grid_constant__ Cut cut, const __grid_constant__ SumTarget target) {
  __shared__ EventList<Real> lists[most_warps];
  const unsigned warp = __shfl_sync(whole_warp, threadIdx.x / warp_size, 0);
  await_earlier_kernels(false);
  // Made first, so that its loads overlap the density sample.
  RowJob<Real, General> job(delivery, order, cut, target, blockIdx.x * (blockDim.x / warp_size) + warp);
  const bool by_events = __any_sync(whole_warp, goes_by_events(delivery));
  if (blockIdx.x == 0 && threadIdx.x == 0) {
    *delivery.use_events = by_events;
    note_method(delivery, by_events);
  }
  const auto list = pinned(static_cast<unsigned>(__cvta_generic_to_shared(&lists[warp])));
  if (by_events) job.run(*static_cast<EventList<Real>*>(__cvta_shared_to_generic(list)));
}

}  // namespace

void deliver_row_events(const Card& card, const Delivery& delivery, const RowOrder& order, int slices,
                        const SumTarget& target) {
  const Tiling& tiling = delivery.tiling;
  const Index stretches = ceil_div(tiling.gemm.rows.f, row_event_columns);
  const Index row_jobs = slices * tiling.gemm.groups * stretches;
  const Index resident = Index{card.multiprocessors} * most_warps;
  const Index share_rows = ceil_div(order.count(), std::max<Index>(resident / row_jobs, 1));
  const Index shares = ceil_div(order.count(), share_rows);
  const Index jobs = row_jobs * shares;
  const Index warps = std::clamp<Index>(ceil_div(jobs, card.multiprocessors), 8, most_warps);
  const Cut cut{Divisor(shares),
                Divisor(stretches),
                Divisor(tiling.gemm.groups),
                static_cast<unsigned>(jobs),
                static_cast<unsigned>(share_rows),
                slices == 1 ? tiling.segments : tiling.slice_segments};
  const bool general = !target.wide || cut.slice_segments > chunk_segments;
  const auto kernel = tiling.real ? (general ? row_events_kernel<true, true> : row_events_kernel<true, false>)
                                  : (general ? row_events_kernel<false, true> : row_events_kernel<false, false>);
  launch(card.stream, {grid_blocks(ceil_div(jobs, warps)), static_cast<unsigned>(warps * warp_size)}, kernel, delivery,
         order, cut, target);
}

}  // namespace gsyn::cuda
