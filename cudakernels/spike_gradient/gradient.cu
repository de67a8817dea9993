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
constexpr int tile_pitch = stage_lines + 4;
constexpr int stage_alignment = 1024;

template <int Terms>
constexpr int shared_bytes = slots* Stage<Terms>::bytes + stage_alignment;

struct Notes {
  Ring<slots> ring;
  bool has_rest[most_chunks];
};

struct Factor {
  const float* floats;
  Windows on_floats;
  Windows on_planes;
  Unraveller taps;
  int features;  // of one group
  Divisor by_pitch;

  Factor(const Window& window, const View<const float>& input, Index groups)
      : floats(input.data()),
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
  Index slice_stride;
  BlendIn<float> blend;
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

  __device__ Stage<Terms> slot(unsigned stage) const { return {memory + stage % slots * Stage<Terms>::bytes}; }
};

template <bool WideInPlanes, int Terms>
__device__ void copy_stages(const Gradient& g, const Job<Terms>& job, const bool* has_rest, Ring<slots>& ring) {
  const OwnLines<!WideInPlanes, vector_width> float_lines(g, job.tile);
  const OwnLines<WideInPlanes, part_vector> part_lines(g, job.tile);
  const auto own = static_cast<int>(threadIdx.x % term_threads);
  const auto first_term = static_cast<int>(threadIdx.x % team_threads / term_threads);
  const float* floats = g.factors[WideInPlanes].floats;
  unsigned stage = 0;
  const auto copy_plane = [&](const std::uint16_t* parts, const auto& is_written) {
#pragma unroll 1
    for (int first = job.first_cell; first < job.end_cell; first += Terms, ++stage) {
      const Stage<Terms> slot = job.slot(stage);
      ring.await_free(stage);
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
      ring.hand_over(stage);
    }
  };
#pragma unroll 1
  for (int plane = job.planes - 1; plane > 0; --plane) {
    copy_plane(kept(g.planes.parts + plane * g.planes.stride),
               [&](int offset) { return has_rest[offset >> g.planes.chunk_shift & (most_chunks - 1)]; });
  }
  copy_plane(g.planes.parts, [](int /*offset*/) { return true; });
  asm volatile("cp.async.wait_all;" ::: "memory");
}

// For the two teams that multiply.
__device__ void meet() { asm volatile("bar.sync 3, %0;" : : "n"(stage_threads) : "memory"); }

// Through shared memory, so that neighbouring threads write neighbouring weights whichever side has the rows.
__device__ void store_tile(const Gradient& g, const Site& tile, bool rows_are_wide, const StageSums& totals,
                           float* shared) {
  const int row_step = rows_are_wide ? 1 : tile_pitch;
  const int column_step = rows_are_wide ? tile_pitch : 1;
  meet();
  float* own = shared + threadIdx.x / 4 * 2 * row_step + threadIdx.x % 4 * 2 * column_step;
#pragma unroll
  for (int i = 0; i < stage_lines / 2; ++i) own[i / 2 % 2 * row_step + (i / 4 * 8 + i % 2) * column_step] = totals[i];
  meet();

  const int inputs = g.factors[0].features;
  const int outputs = g.factors[1].features;
  const unsigned line = threadIdx.x % stage_lines;
  unsigned tap = tile.x * stage_lines + line;
  const int input = g.factors[0].by_pitch.take(tap);
  if (input >= inputs || static_cast<int>(tap) >= g.taps) return;
  const int filter = g.taps * inputs;
  const int count = min(outputs - tile.y * stage_lines, stage_lines);
  float* out =
      g.out + blockIdx.y * g.slice_stride + ((tile.z * outputs + tile.y * stage_lines) * filter + tap * inputs + input);
  constexpr int together = 16;
  for (int first = static_cast<int>(threadIdx.x / stage_lines) * together; first < count; first += 2 * together) {
    float old[together];
#pragma unroll
    for (int i = 0; i < together; ++i) old[i] = g.blend.beta != 0 && first + i < count ? out[(first + i) * filter] : 0;
#pragma unroll
    for (int i = 0; i < together; ++i) {
      if (first + i < count) out[(first + i) * filter] = g.blend.mix(shared[(first + i) * tile_pitch + line], old[i]);
    }
  }
}

template <int Terms>
__global__ void __launch_bounds__(all_threads, 1) spike_gradient_kernel(const __grid_constant__ Gradient g) {
  static_assert(shared_bytes<Terms> >= stage_lines * tile_pitch * sizeof(float));
  extern __shared__ float shared[];
  __shared__ Notes notes;
  if (threadIdx.x == 0) notes.ring.open(team_threads, stage_threads / warp_size);
  const int first = static_cast<int>(blockIdx.y) * g.slice_cells;
  Job<Terms> job{g.tiles(blockIdx.x), first, min(first + g.slice_cells, g.cell_count), 1,
                 (shared_address(shared) + stage_alignment - 1) / stage_alignment * stage_alignment};
  await_earlier_kernels();
  const Findings& findings = *g.planes.findings;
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
    if (wide_in_planes) return copy_stages<true>(g, job, notes.has_rest, notes.ring);
    copy_stages<false>(g, job, notes.has_rest, notes.ring);
  } else {
    take_registers();
    const int stages = __shfl_sync(whole_warp, (job.end_cell - first + Terms - 1) / Terms * job.planes, 0);
    StageSums totals{};
#pragma unroll 1
    for (int stage = 0; stage < stages; ++stage) {
      notes.ring.await_full(stage);
      add_stage(totals, job.slot(stage), team, stage == 0, stage == stages - 1);
      __syncwarp();
      if (lane_index() == 0) notes.ring.release(stage);
    }
    store_tile(g, job.tile, !wide_in_planes, totals, shared);
  }
}

struct AddSlices {
  const float* slices;
  int count;
  Index stride;
  float* out;
  Blend blend;

  __device__ void operator()(const Dims& at) const {
    constexpr int together = 16;
    const double old = blend.beta == 0 ? 0 : out[at.f];
    double total = 0;
    for (int first = 0; first < count; first += together) {
      float sums[together];
#pragma unroll
      for (int i = 0; i < together; ++i) sums[i] = first + i < count ? slices[(first + i) * stride + at.f] : 0;
#pragma unroll
      for (const float sum : sums) total += sum;
    }
    out[at.f] = static_cast<float>(blend.mix(total, old));
  }
};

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
Kernel plan_stages(const Card& card, const Conv& op, const Signature& signature) {
  GSYN_CHECK(cudaFuncSetAttribute(spike_gradient_kernel<Terms>, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                  shared_bytes<Terms>));
  const Dims& narrow = signature.inputs[1].extent;
  const Layout& weights = signature.outputs[0];
  const Spatial tiles{op.groups, ceil_div(narrow.f / op.groups, stage_lines),
                      ceil_div(plane_of(weights).extent.per_sample(), stage_lines)};
  const Index tile_count = tiles[0] * tiles[1] * tiles[2];
  const Index cells = narrow.n * narrow.cells();
  const Index slice_cells = choose_slice_cells(cells, tile_count, Terms, card);
  const Index slices = ceil_div(cells, slice_cells);
  const Index count = weights.extent.count();

  Kernel kernel;
  const AlignedInput aligned[]{{signature.inputs[0], kernel}, {signature.inputs[1], kernel}};
  const PlaneMaker make_planes(signature, kernel);
  const Index sums_offset = kernel.reserve_scratch(slices > 1 ? float_bytes(slices * count) : 0);
  kernel.launch = [=, stream = card.stream, blend = signature.blend](const Binding& io) {
    const View<const float> inputs[]{aligned[0].read(stream, io.input(0), io),
                                     aligned[1].read(stream, io.input(1), io)};
    float* out = io.output(0).data();
    const Gradient work{{{op.window, inputs[0], op.groups}, {Window{}, inputs[1], op.groups}},
                        make_planes(stream, inputs, io),
                        Unraveller(narrow.space()),
                        Unraveller(tiles),
                        whole(cells),
                        whole(slice_cells),
                        whole(op.window.taps()),
                        slices > 1 ? io.scratch_at(sums_offset) : out,
                        count,
                        slices > 1 ? Blend::overwrite() : blend};
    launch(stream, {{grid_blocks(tile_count), static_cast<unsigned>(slices)}, all_threads, shared_bytes<Terms>},
           spike_gradient_kernel<Terms>, work);
    if (slices > 1) for_each(stream, Layout::flat(count), AddSlices{work.out, whole(slices), count, out, blend});
  };
  return kernel;
}

}  // namespace

std::optional<Kernel> plan_spike_gradient(const Card& card, const ConvWeightGradient& op, const Signature& signature) {
  if (!suits(op.forward, signature.inputs[0], signature.inputs[1], signature.outputs[0])) return std::nullopt;
  const int room = card.shared_bytes - static_cast<int>(sizeof(Notes));
  if (room >= shared_bytes<64>) return plan_stages<64>(card, op.forward, signature);
  if (room >= shared_bytes<32>) return plan_stages<32>(card, op.forward, signature);
  return std::nullopt;
}

void add_spike_gradient_kernels(KernelTable& table, const Card& card) {
  table.add<ConvWeightGradient>(native_route, [card](const ConvWeightGradient& op, const Signature& signature) {
    return signature.storage == Storage::spikes ? plan_spike_gradient(card, op, signature) : std::nullopt;
  });
}

}  // namespace gsyn::cuda
