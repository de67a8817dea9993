#include "cudakernels/launch.cuh"
#include "cudakernels/tiles/few_rows.cuh"

namespace gsyn::cuda {
namespace {

constexpr int warps = block_threads / warp_size;
constexpr int warp_columns = warp_size * vector_width;
constexpr int loads_in_flight = 8;

// Lists the set bits of each lane's word as 32 · lane + bit, and returns how many there are.
__device__ int list_events(std::uint32_t word, std::uint16_t* list) {
  int end = __popc(word);
  for (int distance = 1; distance < warp_size; distance *= 2) {
    const int before = __shfl_up_sync(whole_warp, end, distance);
    if (lane_index() >= distance) end += before;
  }
  __syncwarp();
  for (int at = end - __popc(word); word != 0; word &= word - 1)
    list[at++] = static_cast<std::uint16_t>(lane_index() * Segment::longest + __ffs(static_cast<int>(word)) - 1);
  __syncwarp();
  return __shfl_sync(whole_warp, end, warp_size - 1);
}

// A warp sums one slice of one row for four strips, which lie in one group.
__global__ void __launch_bounds__(block_threads)
    few_rows_kernel(const __grid_constant__ Delivery delivery, const __grid_constant__ RowOrder order, Dims jobs,
                    float* partial_sums) {
  __shared__ std::uint16_t lists[warps][warp_size * Segment::longest];
  const Index number = Index{blockIdx.x} * warps + threadIdx.x / warp_size;
  if (!goes_by_events(delivery) || number >= jobs.count()) return;
  const Tiling& tiling = delivery.tiling;
  const GatherInput& input = delivery.input;
  const auto [slice, unused, row_number, group, stretch] = unravel(number, jobs);
  const Row row = order[static_cast<unsigned>(row_number)];
  const Index first_input = tiling.gather.first_input(row.at(group));
  const Index in_group = stretch * warp_columns + lane_index() * vector_width;
  const Index column = group * tiling.pitch() + min(in_group, tiling.pitch() - vector_width);
  const Index segment_floats = tiling.segment_width * strip_columns;
  const float* weights =
      delivery.packed.plain + column / strip_columns * tiling.segments * segment_floats + column % strip_columns;
  std::uint16_t* list = lists[threadIdx.x / warp_size];

  auto sum = Lanes<vector_width>::all(0);
  const Index end = min((slice + 1) * tiling.slice_segments, Index{tiling.segments});
  for (Index first = slice * tiling.slice_segments; first < end; first += warp_size) {
    const Segment own = first + lane_index() < end ? tiling.gather.segment(first + lane_index()) : Segment{};
    const int count = list_events(input.word(input.bit(row.step, first_input + own.offset), own), list);
    for (int done = 0; done < count; done += loads_in_flight) {
      Lanes<vector_width> weight[loads_in_flight];
      float value[loads_in_flight];
#pragma unroll
      for (int i = 0; i < loads_in_flight; ++i) {
        const int event = list[min(done + i, count - 1)];
        const int segment = event / Segment::longest;
        const int bit = event % Segment::longest;
        const Index element = first_input + __shfl_sync(whole_warp, own.offset, segment) + bit;
        weight[i] = Lanes<vector_width>::load(weights + (first + segment) * segment_floats + bit * strip_columns);
        value[i] = tiling.real ? input.values[row.step * input.value_frame + element] : 1;
      }
#pragma unroll
      for (int k = 0; k < loads_in_flight * vector_width; ++k) {
        const int i = k / vector_width;
        if (done + i < count) sum.lane[k % vector_width] += value[i] * weight[i].lane[k % vector_width];
      }
    }
  }
  if (in_group < tiling.pitch())
    sum.store(partial_sums + (slice * order.count() + row_number) * tiling.columns() + column);
}

}  // namespace

void deliver_few_rows(cudaStream_t stream, const Delivery& delivery, const RowOrder& order, float* partial_sums) {
  const Tiling& tiling = delivery.tiling;
  const Dims jobs{tiling.slices, 1, order.count(), tiling.gather.groups, ceil_div(tiling.pitch(), warp_columns)};
  few_rows_kernel<<<grid_blocks(ceil_div(jobs.count(), warps)), block_threads, 0, stream>>>(delivery, order, jobs,
                                                                                            partial_sums);
  GSYN_CHECK(cudaGetLastError());
}

}  // namespace gsyn::cuda
