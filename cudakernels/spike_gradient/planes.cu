#include "cudakernels/launch.cuh"
#include "cudakernels/spike_gradient/planes.cuh"
#include "cudakernels/window_sites.cuh"

namespace gsyn::cuda {
namespace {

constexpr int resident_blocks = 5;

// One side of all pairs.
struct Input {
  const float* values[most_pairs];
  Site steps;
  Unraveller cells;
  Divisor by_vectors;
  int features;
  int vectors;  // of a plane

  Input(const View<const float>& view, const float* in_last_pair)
      : values{view.data(), in_last_pair},
        steps(steps_of(view.layout)),
        cells(view.extent().space()),
        by_vectors(ceil_div(view.extent().f, part_vector)),
        features(whole(view.extent().f)),
        vectors(whole(plane_of(view.layout).extent.count() / part_vector)) {}

  // Features past the last are zeros.
  __device__ Lanes<part_vector> operator[](unsigned vector) const {
    const int feature = by_vectors.take(vector) * part_vector;
    const float* first = values[blockIdx.y] + (offset_of(cells(vector), steps) + feature);
    using Four = Lanes<vector_width>;
    const Four fours[]{Four::load(first),
                       feature + vector_width < features ? Four::load(first + vector_width) : Four{}};
    Lanes<part_vector> found;
#pragma unroll
    for (int i = 0; i < part_vector; ++i)
      found.lane[i] = feature + i < features ? fours[i / vector_width].lane[i % vector_width] : 0;
    return found;
  }
};

struct Inputs {
  Input of[2];
};

__device__ bool has_rest(const Lanes<part_vector>& values) {
  std::uint32_t bits = 0;
#pragma unroll
  for (const float value : values.lane) bits |= __float_as_uint(value);
  return (bits & 0xFFFFU) != 0;
}

// Every thread block looks at the same values, so all choose alike. A poor choice costs only time.
__device__ int choose_input(const Inputs& inputs) {
  constexpr std::uint32_t golden_fraction = 0x9E3779B9;
  __shared__ int rests[2];
  if (const unsigned warp = threadIdx.x / warp_size; warp < 2) {
    const Input& input = inputs.of[warp];
    const bool found = has_rest(input[__umulhi((lane_index() + 1) * golden_fraction, input.vectors)]);
    const int count = __popc(__ballot_sync(whole_warp, found));
    if (lane_index() == 0) rests[warp] = count;
  }
  __syncthreads();
  return rests[0] < rests[1] ? 0 : 1;
}

__device__ void store_part(Lanes<part_vector>& values, std::uint16_t* address) {
  Packed<std::uint32_t, part_vector / 2> words;
#pragma unroll
  for (int i = 0; i < part_vector / 2; ++i) words.element[i] = take_parts(values.lane[2 * i], values.lane[2 * i + 1]);
  words.store(reinterpret_cast<std::uint32_t*>(address));
}

// A thread block has one chunk of one pair.
__global__ void __launch_bounds__(block_threads, resident_blocks)
    planes_kernel(const __grid_constant__ Inputs inputs, Planes planes) {
  await_earlier_kernels();
  const int chosen = choose_input(inputs);
  const Input& input = inputs.of[chosen];
  const int chunk_vectors = (1 << planes.chunk_shift) / part_vector;
  const auto first = static_cast<int>(blockIdx.x * chunk_vectors + threadIdx.x);
  const int end = min(static_cast<int>(blockIdx.x + 1) * chunk_vectors, input.vectors);
  bool rest = false;
  for (int i = first; i < end; i += 2 * block_threads) {
    const int both[]{i, i + block_threads < end ? i + block_threads : i};
    Lanes<part_vector> values[]{input[both[0]], input[both[1]]};
#pragma unroll
    for (int k = 0; k < 2; ++k) {
      rest |= has_rest(values[k]);
      store_part(values[k], planes.of(blockIdx.y, 0) + both[k] * part_vector);
    }
  }
  rest = __syncthreads_or(rest) != 0;
  if (threadIdx.x == 0) planes.findings[blockIdx.y].has_rest[blockIdx.x] = rest;
  if (threadIdx.x == 0 && blockIdx.x == 0) planes.findings[blockIdx.y].input = chosen;
  for (int i = first; rest && i < end; i += block_threads) {
    Lanes<part_vector> values = input[i];
#pragma unroll
    for (int part = 0; part < part_count; ++part) store_part(values, planes.of(blockIdx.y, part) + i * part_vector);
  }
}

// Each thread block waits for its sample, so there are few of them.
int chunk_shift(Index plane, Index pairs) {
  const Index chunk = std::max(ceil_div(plane, most_chunks), pairs * 2 * block_threads * part_vector);
  return static_cast<int>(std::bit_width(static_cast<unsigned>(chunk - 1)));
}

}  // namespace

PlaneMaker::PlaneMaker(const Signature& signature, Kernel& kernel)
    : stride_(std::max(plane_of(signature.inputs[0]).extent.count(), plane_of(signature.inputs[1]).extent.count())),
      chunk_shift_(chunk_shift(stride_, std::ssize(signature.inputs) / 2)),
      parts_offset_(kernel.reserve_scratch(std::ssize(signature.inputs) / 2 * part_count * stride_ *
                                           Index{sizeof(std::uint16_t)})),
      findings_offset_(kernel.reserve_scratch(most_pairs * sizeof(Findings))) {}

Planes PlaneMaker::operator()(cudaStream_t stream, const Binding& io) const {
  const Planes planes{reinterpret_cast<std::uint16_t*>(io.scratch + parts_offset_), stride_,
                      reinterpret_cast<Findings*>(io.scratch + findings_offset_),
                      whole(ceil_div(stride_, Index{1} << chunk_shift_)), chunk_shift_};
  const std::size_t count = io.inputs.size();
  const Inputs inputs{{{io.input(0), io.input(count - 2).data()}, {io.input(1), io.input(count - 1).data()}}};
  launch(stream, {{grid_blocks(planes.chunks), static_cast<unsigned>(count / 2)}}, planes_kernel, inputs, planes);
  return planes;
}

}  // namespace gsyn::cuda
