// A weight gradient as a product of one input's floats, which are split in registers, with the other's planes.
//
// The terms are the cells of the narrow side. A line of the wide side is a tap and a feature, and one of the narrow
// side is a feature. Tiles are square, so the same thread blocks serve whichever input is in the planes.

#include "cudakernels/kernels.hpp"
#include "cudakernels/spike_gradient/gradient.hpp"
#include "cudakernels/spike_gradient/ring.cuh"
#include "cudakernels/spike_gradient/stage.cuh"
#include "cudakernels/window_sites.cuh"

namespace gsyn::cuda {
namespace {

constexpr int slots = 4;
constexpr int all_threads = stage_threads + team_threads;
// Eight threads copy 128 neighbouring bytes of one term.
constexpr int term_threads = 8;
constexpr int copied_terms = team_threads / term_threads;
// Sums come in squares of two lines of each side.
constexpr int side_squares = stage_lines / 2;
constexpr int tile_squares = side_squares * side_squares;
constexpr int stage_alignment = 1024;

template <int Terms>
constexpr int shared_bytes = slots* Stage<Terms>::bytes + stage_alignment;

struct Notes {
  Ring<slots> ring;
  bool has_rest[most_chunks];
};

// One side of all pairs.
struct Factor {
  const float* floats[most_pairs];
  Windows on_floats;
  Windows on_planes;
  Unraveller taps;
  int features;  // of one group
  Divisor by_pitch;

  Factor(const Window& window, const View<const float>& input, const float* in_last_pair, Index groups)
      : floats{input.data(), in_last_pair},
        on_floats(window, input.layout),
        on_planes(window, plane_of(input.layout)),
        taps(window.kernel()),
        features(whole(input.extent().f / groups)),
        by_pitch(round_up(features, part_vector)) {}
};

struct Gradient {
  Factor factors[2];  // wide and narrow
  Planes planes;
  Unraveller cells;
  Unraveller tiles;  // by group, narrow side and wide side
  int cell_count;
  int slice_cells;
  int taps;
  float* out;  // in the weights' order
  Blend blend;
  double second_factor;
  int slices;
  int pairs;
  float4* sums;  // unless there is one slice and one pair, as [pair, slice, tile, narrow side, wide side] of squares
};

// The lines that a thread copies of each term of one factor, `Width` at a time.
template <bool Wide, int Width>
class OwnLines {
 public:
  static constexpr int count = stage_lines / Width / term_threads;

  __device__ OwnLines(const Gradient& g, const Site& tile)
      : windows_(Width == part_vector ? g.factors[!Wide].on_planes : g.factors[!Wide].on_floats) {
    const Factor& factor = g.factors[!Wide];
#pragma unroll
    for (int i = 0; i < count; ++i) {
      unsigned line = (Wide ? tile.x : tile.y) * stage_lines + (i * term_threads + threadIdx.x % term_threads) * Width;
      const int feature = factor.by_pitch.take(line);
      const Site place = factor.taps(line);
      taps_[i] = windows_.tap(place.z, place.y, place.x, tile.z * factor.features + feature);
      if (place.offset > 0 || feature >= factor.features) taps_[i].x = nowhere;
    }
  }

  // Calls copy(i, offset, whether it is within the factor).
  template <class Copy>
  __device__ void for_each(const Site& cell, const Copy& copy) const {
    const Site corner = windows_.corner(cell.offset, cell.z, cell.y, cell.x);
    const Site& step = windows_.step;
    const int first = Wide ? corner.offset : offset_of(cell, {windows_.cells.offset, step.z, step.y, step.x});
#pragma unroll
    for (int i = 0; i < count; ++i)
      copy(i, first + taps_[i].offset, Wide ? windows_.holds(corner, taps_[i]) : taps_[i].x != nowhere);
  }

 private:
  static constexpr int nowhere = -(1 << 30);

  const Windows& windows_;
  Site taps_[count];
};

// One thread block's work. It goes through its cells once for each plane, from the last.
template <int Terms>
struct Job {
  Site tile;
  int first_cell;
  int end_cell;
  int planes;
  std::uint32_t memory;
  Ring<slots>& ring;

  __device__ Stage<Terms> slot(unsigned stage) const { return {memory + stage % slots * Stage<Terms>::bytes}; }
  __device__ Stage<Terms> take(unsigned stage) const {
    ring.await_full(stage);
    return slot(stage);
  }
  __device__ void release(unsigned stage) const {
    __syncwarp();
    if (lane_index() == 0) ring.release(stage);
  }
};

template <bool WideInPlanes, int Terms>
__device__ void copy_stages(const Gradient& g, const Job<Terms>& job, const bool* has_rest) {
  const OwnLines<!WideInPlanes, vector_width> float_lines(g, job.tile);
  const OwnLines<WideInPlanes, part_vector> part_lines(g, job.tile);
  const auto own = static_cast<int>(threadIdx.x % term_threads);
  const auto first_term = static_cast<int>(threadIdx.x % team_threads / term_threads);
  const float* floats = kept(g.factors[WideInPlanes].floats[blockIdx.z]);
  unsigned stage = 0;
  const auto copy_plane = [&](const std::uint16_t* parts, const auto& is_written) {
#pragma unroll 1
    for (int first = job.first_cell; first < job.end_cell; first += Terms, ++stage) {
      const Stage<Terms> slot = job.slot(stage);
      job.ring.await_free(stage);
#pragma unroll
      for (int more = 0; more < Terms; more += copied_terms) {
        const bool exists = first + first_term + more < job.end_cell;
        const Site cell = g.cells(exists ? first + first_term + more : 0);
        float_lines.for_each(cell, [&](int i, int offset, bool holds) {
          start_copy(slot.floats(first_term, own) + more * slot.float_row + i * term_threads * 16, floats + offset,
                     exists & holds);
        });
        part_lines.for_each(cell, [&](int i, int offset, bool holds) {
          start_copy(slot.parts(first_term, own) + more * slot.part_row + i * slot.half_bytes, parts + offset,
                     exists & holds & is_written(offset));
        });
      }
      job.ring.hand_over(stage);
    }
  };
#pragma unroll 1
  for (int plane = job.planes - 1; plane > 0; --plane) {
    copy_plane(kept(g.planes.of(blockIdx.z, plane)),
               [&](int offset) { return has_rest[offset >> g.planes.chunk_shift & (most_chunks - 1)]; });
  }
  copy_plane(kept(g.planes.of(blockIdx.z, 0)), [](int /*offset*/) { return true; });
  asm volatile("cp.async.wait_all;" ::: "memory");
}

// The weights of one square of a tile. The wide side's two are neighbours.
class Square {
 public:
  __device__ Square(const Gradient& g, const Site& tile, int number) {
    const int inputs = g.factors[0].features;
    const int outputs = g.factors[1].features;
    unsigned tap = tile.x * stage_lines + number % side_squares * 2;
    const int input = g.factors[0].by_pitch.take(tap);
    const int output = tile.y * stage_lines + number / side_squares * 2;
    filter_ = g.taps * inputs;
    first_ = g.out + (Index{tile.z * outputs + output} * g.taps + tap) * inputs + input;
    outputs_left_ = outputs - output;
    inputs_left_ = static_cast<int>(tap) < g.taps ? inputs - input : 0;
  }

  __device__ bool has(int i) const { return i / 2 < outputs_left_ && i % 2 < inputs_left_; }
  __device__ float& operator[](int i) const { return first_[i / 2 * filter_ + i % 2]; }

 private:
  float* first_;
  int filter_;
  int outputs_left_;
  int inputs_left_;
};

__device__ void store_tile(const Gradient& g, const Site& tile, bool rows_are_wide, const StageSums& totals) {
  constexpr int count = tile_squares / stage_threads;
  const auto number = [rows_are_wide](int j) {
    const auto row = static_cast<int>(threadIdx.x / 4);
    const auto column = static_cast<int>(j * 4 + threadIdx.x % 4);
    return rows_are_wide ? column * side_squares + row : row * side_squares + column;
  };
  const auto sum = [&](int j, int i) { return rows_are_wide ? totals[4 * j + i % 2 * 2 + i / 2] : totals[4 * j + i]; };
  if (g.slices * g.pairs > 1) {
    float4* own = g.sums + ((Index{blockIdx.z} * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x) * tile_squares;
#pragma unroll
    for (int j = 0; j < count; ++j) own[number(j)] = {sum(j, 0), sum(j, 1), sum(j, 2), sum(j, 3)};
    return;
  }
  // All the old values are asked for before the first store.
  const auto for_each_weight = [&](const auto& visit) {
#pragma unroll
    for (int k = 0; k < 4 * count; ++k) {
      const Square square(g, tile, number(k / 4));
      if (square.has(k % 4)) visit(square[k % 4], k);
    }
  };
  const BlendIn<float> blend{static_cast<float>(g.blend.alpha), static_cast<float>(g.blend.beta)};
  StageSums old{};
  if (blend.beta != 0) for_each_weight([&](float& weight, int k) { old[k] = weight; });
  for_each_weight([&](float& weight, int k) { weight = blend.mix(sum(k / 4, k % 4), old[k]); });
}

template <int Terms>
__global__ void __launch_bounds__(all_threads, 1) spike_gradient_kernel(const __grid_constant__ Gradient g) {
  extern __shared__ float shared[];
  __shared__ Notes notes;
  if (threadIdx.x == 0) notes.ring.open(team_threads, stage_threads / warp_size);
  const int first = static_cast<int>(blockIdx.y) * g.slice_cells;
  Job<Terms> job{g.tiles(blockIdx.x),
                 first,
                 min(first + g.slice_cells, g.cell_count),
                 1,
                 (shared_address(shared) + stage_alignment - 1) / stage_alignment * stage_alignment,
                 notes.ring};
  await_earlier_kernels();
  const Findings& findings = g.planes.findings[blockIdx.z];
  const bool wide_in_planes = findings.input == 0;
  bool has_rest = false;
#pragma unroll
  for (int i = 0; i < most_chunks; i += all_threads) {
    const int chunk = i + static_cast<int>(threadIdx.x);
    if (chunk < g.planes.chunks) has_rest |= notes.has_rest[chunk] = findings.has_rest[chunk];
  }
  if (__syncthreads_or(has_rest) != 0) job.planes = part_count;

  const auto team = static_cast<int>(__shfl_sync(whole_warp, threadIdx.x / team_threads, 0));
  if (team == 2) {
    give_registers();
    if (wide_in_planes) return copy_stages<true>(g, job, notes.has_rest);
    copy_stages<false>(g, job, notes.has_rest);
  } else {
    take_registers();
    const int stages = __shfl_sync(whole_warp, (job.end_cell - first + Terms - 1) / Terms * job.planes, 0);
    StageSums totals{};
    add_stages<Terms>(totals, stages, job);
    store_tile(g, job.tile, !wide_in_planes, totals);
  }
}

// A thread block has one line of squares. Four threads share out a square's slices, and each then finishes one weight.
__global__ void __launch_bounds__(block_threads) add_slices_kernel(const __grid_constant__ Gradient g) {
  static_assert(block_threads == 4 * side_squares);
  __shared__ double shared[4][4][side_squares];
  const auto own = static_cast<int>(threadIdx.x / side_squares);
  const unsigned place = threadIdx.x % side_squares;
  const Index number = Index{blockIdx.x} * side_squares + place;
  const Square square(g, g.tiles(blockIdx.x / side_squares), static_cast<int>(number % tile_squares));
  const int count = square.has(0) ? g.pairs * g.slices : 0;
  await_earlier_kernels();
  const float old = square.has(own) && g.blend.beta != 0 ? square[own] : 0;
  double totals[4] = {};
  for (int first = own; first < count; first += 16) {
    Lanes<4> sums[4];
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const float4* sum = g.sums + Index{first + 4 * i} * gridDim.x * side_squares + number;
      sums[i] = first + 4 * i < count ? Lanes<4>::load(&sum->x) : Lanes<4>{};
    }
#pragma unroll
    for (int k = 0; k < 16; ++k)
      totals[k % 4] += (first + k / 4 * 4 < g.slices ? g.blend.alpha : g.second_factor) * sums[k / 4].lane[k % 4];
  }
#pragma unroll
  for (int i = 0; i < 4; ++i) shared[i][own][place] = totals[i];
  __syncthreads();
  const double total = shared[own][0][place] + shared[own][1][place] + shared[own][2][place] + shared[own][3][place];
  if (square.has(own)) square[own] = static_cast<float>(total + g.blend.beta * old);
}

// The cut of the cells that keeps the multiprocessors evenly busy. Costs are in the time that a tile takes for a cell.
Index choose_slice_cells(Index cells, Index tiles, int terms, const Card& card) {
  // Longer float32 sums would lose accuracy.
  constexpr Index most_cells = 16384;
  constexpr Index tile_cost = 256;
  constexpr Index adding_cost = 2;
  const Index fewest = ceil_div(cells, most_cells);
  Index best = 0;
  Index least = std::numeric_limits<Index>::max();
  for (Index wanted = fewest; wanted < fewest + card.multiprocessors; ++wanted) {
    const Index slice_cells = round_up(ceil_div(cells, wanted), terms);
    const Index blocks = tiles * ceil_div(cells, slice_cells);
    const Index cost = ceil_div(blocks, card.multiprocessors) * (slice_cells + tile_cost) + blocks * adding_cost;
    if (cost >= least) continue;
    least = cost;
    best = slice_cells;
  }
  return best;
}

// An input with its features in aligned fours: itself, or a copy with gaps.
class AlignedInput {
 public:
  AlignedInput(const Layout& given, Kernel& kernel) : layout_(given) {
    if (given.has_feature_vectors(vector_width)) return;
    layout_ = plane_of(given);
    offset_ = kernel.reserve_scratch(layout_.bytes());
    layout_.extent = given.extent;
  }

  View<const float> read(cudaStream_t stream, const View<const float>& given, const Binding& io) const {
    if (!offset_) return given;
    const View<float> copied{io.scratch_at(*offset_), layout_};
    copy(stream, given, copied, Blend::overwrite());
    return copied;
  }

 private:
  Layout layout_;
  std::optional<Index> offset_;
};

bool suits(const Conv& op, const Layout& wide, const Layout& narrow, const Layout& weights) {
  const auto fills_groups = [&op](const Layout& side) {
    const Index features = side.extent.f / op.groups;
    return op.groups == 1 || (features % part_vector == 0 && features >= stage_lines / 4);
  };
  return wide.type == ElementType::float32 && weights.is_nhwc() && fills_groups(wide) && fills_groups(narrow) &&
         offsets_fit(op.window, wide, narrow, weights) &&
         offsets_fit(op.window, plane_of(wide), plane_of(narrow), plane_of(weights));
}

template <int Terms>
std::optional<Kernel> plan_stages(const Card& card, const Conv& op, const Signature& signature, double second_factor) {
  GSYN_CHECK(cudaFuncSetAttribute(spike_gradient_kernel<Terms>, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                  shared_bytes<Terms>));
  const Dims& narrow = signature.inputs[1].extent;
  const Layout& weights = signature.outputs[0];
  const Spatial tiles{op.groups, ceil_div(narrow.f / op.groups, stage_lines),
                      ceil_div(plane_of(weights).extent.per_sample(), stage_lines)};
  const Index tile_count = tiles[0] * tiles[1] * tiles[2];
  const Index cells = narrow.n * narrow.cells();
  const Index pairs = std::ssize(signature.inputs) / 2;
  if (pairs > 1 && pairs * tile_count > card.multiprocessors) return std::nullopt;
  const Index slice_cells = choose_slice_cells(cells, pairs * tile_count, Terms, card);
  const Index slices = ceil_div(cells, slice_cells);
  const Index sums = pairs * slices > 1 ? pairs * slices * tile_count * stage_lines * stage_lines : 0;

  Kernel kernel;
  std::vector<AlignedInput> aligned;
  for (const Layout& input : signature.inputs) aligned.emplace_back(input, kernel);
  const PlaneMaker make_planes(signature, kernel);
  const Index sums_offset = kernel.reserve_scratch(float_bytes(sums));
  kernel.launch = [=, stream = card.stream, blend = signature.blend](Binding io) {
    for (std::size_t i = 0; i < aligned.size(); ++i) io.inputs[i] = aligned[i].read(stream, io.input(i), io);
    const auto factor = [&](const Window& window, std::size_t side) {
      return Factor(window, io.input(side), io.input(aligned.size() - 2 + side).data(), op.groups);
    };
    const Gradient work{{factor(op.window, 0), factor(Window{}, 1)},
                        make_planes(stream, io),
                        Unraveller(narrow.space()),
                        Unraveller(tiles),
                        whole(cells),
                        whole(slice_cells),
                        whole(op.window.taps()),
                        io.output(0).data(),
                        blend,
                        second_factor,
                        whole(slices),
                        whole(pairs),
                        reinterpret_cast<float4*>(io.scratch + sums_offset)};
    const dim3 grid(grid_blocks(tile_count), static_cast<unsigned>(slices), static_cast<unsigned>(pairs));
    launch(stream, {grid, all_threads, shared_bytes<Terms>}, spike_gradient_kernel<Terms>, work);
    if (sums > 0) launch(stream, {grid_blocks(tile_count * side_squares)}, add_slices_kernel, work);
  };
  return kernel;
}

}  // namespace

std::optional<Kernel> plan_spike_gradient(const Card& card, const ConvWeightGradient& op, const Signature& signature,
                                          double second_factor) {
  const std::vector<Layout>& inputs = signature.inputs;
  if (!suits(op.forward, inputs[0], inputs[1], signature.outputs[0]) ||
      !std::equal(inputs.begin() + 2, inputs.end(), inputs.begin()))
    return std::nullopt;
  const int room = card.shared_bytes - static_cast<int>(sizeof(Notes));
  if (room >= shared_bytes<64>) return plan_stages<64>(card, op.forward, signature, second_factor);
  if (room >= shared_bytes<32>) return plan_stages<32>(card, op.forward, signature, second_factor);
  return std::nullopt;
}

void add_spike_gradient_kernels(KernelTable& table, const Card& card) {
  table.add<ConvWeightGradient>(native_route, [card](const ConvWeightGradient& op, const Signature& signature) {
    return signature.storage == Storage::spikes ? plan_spike_gradient(card, op, signature) : std::nullopt;
  });
}

}  // namespace gsyn::cuda
