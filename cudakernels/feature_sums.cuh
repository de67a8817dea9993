#pragma once

// Sums for each feature over the batch and all cells, in a fixed order and without atomics.
//
// A Body<T, Width> has:
//   terms                        the sums that it keeps for each feature; it may have several groups of them
//   cells                        the cells that a thread loads at once
//   resident_blocks              the thread blocks that its registers allow on a multiprocessor
//   Sum                          the type that one thread adds in
//   load(position, group)        the values of a cell
//   add(values, position, sums)  adds them to sums[terms][Width]
//   finish(feature, group, totals)

#include "compute/ops/kernel.hpp"
#include "cudakernels/card.hpp"
#include "cudakernels/launch.cuh"

namespace gsyn::cuda {

/// How the cells of a tensor are shared out. A thread block has `lanes` threads across the features, and adds one
/// slice of the cells.
struct SumShape {
  Index features;
  int groups;
  int lanes;
  int slices;

  /// With one slice, a feature's block finishes it. Otherwise the slices' sums pass through scratch memory.
  Index partial_bytes(int terms) const {
    return slices == 1 ? 0 : Index{slices} * groups * terms * features * Index{sizeof(double)};
  }

  /// A thread block for each feature, which needs no memory.
  static SumShape unsliced(const Dims& extent, int groups) { return {extent.f, groups, 1, 1}; }

  static SumShape sliced(const Layout& layout, int groups, int width, Index card_blocks) {
    constexpr Index least_thread_cells = 4;
    // Where a thread adds in float32, this bounds its error.
    constexpr Index most_thread_cells = 1024;
    const Index vectors = layout.extent.f / width;
    const Index lanes = layout.is_planar() ? 1 : ceil_div(vectors, ceil_div(vectors, warp_size));
    const Index rounds = ceil_div(layout.extent.n * layout.extent.cells(), block_threads / lanes);
    const Index filling = std::max<Index>(card_blocks / (ceil_div(vectors, lanes) * groups), 1);
    const Index slices =
        std::max({std::min(filling, rounds / least_thread_cells), ceil_div(rounds, most_thread_cells), Index{2}});
    return {layout.extent.f, groups, static_cast<int>(lanes), static_cast<int>(slices)};
  }
};

/// Adds this thread block's share, and calls take(feature, term, total) for each of its sums.
template <int Width, class Sum, class Body, class Take>
__device__ void sum_slice(const Body& body, const Positions& firsts, const Spread<Body::cells>& spread,
                          const SumShape& shape, Index band, int group, int slice, const Take& take) {
  __shared__ Sum shared[Body::terms * Width][block_threads + 4];
  const int slots = static_cast<int>(blockDim.x) / shape.lanes;
  const int slot = static_cast<int>(threadIdx.x) / shape.lanes;
  const Index feature = (band * shape.lanes + threadIdx.x % shape.lanes) * Width;
  const Index end = feature < shape.features ? firsts.count() : 0;
  Sum sums[Body::terms][Width] = {};
  await_earlier_kernels();
  for (Index i = Index{slice} * slots + slot; i < end; i += Index{shape.slices} * slots) {
    Dims first = firsts[i];
    first.f = feature;
    const auto cell = [&](int c) { return Dims{first.n, first.z, first.y, first.x + spread.step(first, c), feature}; };
    decltype(body.load(first, group)) values[Body::cells];
#pragma unroll
    for (int c = 0; c < Body::cells; ++c) values[c] = body.load(cell(c), group);
#pragma unroll
    for (int c = 0; c < Body::cells; ++c) {
      if (spread.has(first, c)) body.add(values[c], cell(c), sums);
    }
  }
#pragma unroll
  for (int k = 0; k < Body::terms * Width; ++k) shared[k][threadIdx.x] = sums[k / Width][k % Width];
  __syncthreads();
  for (int k = slot; k < Body::terms * Width && feature < shape.features; k += slots) {
    double total = 0;
#pragma unroll 8
    for (int other = 0; other < slots; ++other) total += shared[k][other * shape.lanes + threadIdx.x % shape.lanes];
    take(feature + k % Width, k / Width, total);
  }
}

template <int Width, class Body>
__global__ void __launch_bounds__(block_threads, Body::resident_blocks)
    slice_kernel(const __grid_constant__ Body body, const __grid_constant__ Positions firsts,
                 Spread<Body::cells> spread, SumShape shape, double* partial) {
  // The groups of a slice run together, and share its cells in the cache.
  const int group = static_cast<int>(blockIdx.x % shape.groups);
  const int slice = static_cast<int>(blockIdx.x / shape.groups % shape.slices);
  sum_slice<Width, typename Body::Sum>(
      body, firsts, spread, shape, blockIdx.x / shape.groups / shape.slices, group, slice,
      [&](Index feature, int term, double total) {
        partial[((feature * shape.groups + group) * Body::terms + term) * shape.slices + slice] = total;
      });
}

// A thread block for each feature and group.
template <class Body>
__global__ void __launch_bounds__(block_threads)
    finish_kernel(const __grid_constant__ Body body, SumShape shape, const double* partial) {
  __shared__ double of_warps[block_threads / warp_size][Body::terms];
  const Index job = blockIdx.x;
  double totals[Body::terms] = {};
  await_earlier_kernels();
#pragma unroll 3
  for (auto slice = static_cast<int>(threadIdx.x); slice < shape.slices; slice += static_cast<int>(blockDim.x)) {
#pragma unroll
    for (int term = 0; term < Body::terms; ++term)
      totals[term] += partial[(job * Body::terms + term) * shape.slices + slice];
  }
#pragma unroll
  for (int term = 0; term < Body::terms; ++term) {
#pragma unroll
    for (int distance = warp_size / 2; distance > 0; distance /= 2)
      totals[term] += __shfl_down_sync(whole_warp, totals[term], distance);
    if (lane_index() == 0) of_warps[threadIdx.x / warp_size][term] = totals[term];
  }
  __syncthreads();
  if (threadIdx.x > 0) return;
  for (unsigned warp = 1; warp < blockDim.x / warp_size; ++warp) {
#pragma unroll
    for (int term = 0; term < Body::terms; ++term) totals[term] += of_warps[warp][term];
  }
  body.finish(blockIdx.x / shape.groups, static_cast<int>(blockIdx.x % shape.groups), totals);
}

// A body that has `afterwards` goes on with the whole thread block, and is given what `finish` returned.
template <class Body>
__global__ void __launch_bounds__(block_threads)
    unsliced_kernel(const __grid_constant__ Body body, const __grid_constant__ Positions firsts,
                    Spread<Body::cells> spread, SumShape shape) {
  const Index feature = blockIdx.x / shape.groups;
  const int group = static_cast<int>(blockIdx.x % shape.groups);
  __shared__ double totals[Body::terms];
  sum_slice<1, double>(body, firsts, spread, shape, feature, group, 0,
                       [&](Index /*feature*/, int term, double total) { totals[term] = total; });
  __syncthreads();
  using Result = decltype(body.finish(feature, group, totals));
  if constexpr (std::is_void_v<Result>) {
    if (threadIdx.x == 0) body.finish(feature, group, totals);
  } else {
    __shared__ Result result;
    if (threadIdx.x == 0) result = body.finish(feature, group, totals);
    __syncthreads();
    body.afterwards(feature, result);
  }
}

/// Plans and launches the sums of one kind of Body over the cells of `layout`.
class FeatureSums {
 public:
  /// `width` is that of the accesses that all operands allow. Without room for the slices' sums and `spare_bytes`
  /// more, it takes no scratch memory at all.
  template <class Body>
  FeatureSums(std::type_identity<Body> /*kind*/, const Card& card, const Layout& layout, int groups, int width,
              const Signature& signature, Kernel& kernel, Index spare_bytes = 0)
      : stream_(card.stream),
        shape_(SumShape::sliced(layout, groups, width, Index{Body::resident_blocks} * card.multiprocessors)),
        width_(width) {
    const Index bytes = round_up(shape_.partial_bytes(Body::terms), Layout::alignment);
    if (bytes + round_up(spare_bytes, Layout::alignment) > signature.workspace_limit)
      shape_ = SumShape::unsliced(layout.extent, groups);
    partial_offset_ = kernel.reserve_scratch(shape_.partial_bytes(Body::terms));
  }

  bool is_sliced() const { return shape_.slices > 1; }

  /// `extent` has the cells of the planned layout, which may have been merged.
  template <template <class, int> class Body, class T, class... Arguments>
  void launch(const Binding& io, const Dims& extent, const Arguments&... arguments) const {
    const Body<T, 1> narrowest{arguments...};
    const Spread<Body<T, 1>::cells> spread(extent);
    const Positions firsts(spread.firsts(Dims::of(extent.n, extent.space(), 1)));
    const Index jobs = shape_.features * shape_.groups;
    if (!is_sliced())
      return cuda::launch(stream_, {grid_blocks(jobs)}, unsliced_kernel<Body<T, 1>>, narrowest, firsts, spread, shape_);
    auto* partial = reinterpret_cast<double*>(io.scratch + partial_offset_);
    const unsigned blocks =
        grid_blocks(ceil_div(shape_.features / width_, shape_.lanes) * shape_.slices * shape_.groups);
    const Grid grid{blocks, static_cast<unsigned>(block_threads / shape_.lanes * shape_.lanes)};
    if (width_ == 1) {
      cuda::launch(stream_, grid, slice_kernel<1, Body<T, 1>>, narrowest, firsts, spread, shape_, partial);
    } else {
      using WideBody = Body<T, sum_width<T>>;
      cuda::launch(stream_, grid, slice_kernel<sum_width<T>, WideBody>, WideBody{arguments...}, firsts, spread, shape_,
                   partial);
    }
    const auto finishers = static_cast<unsigned>(std::min<Index>(round_up(shape_.slices, warp_size), block_threads));
    cuda::launch(stream_, {grid_blocks(jobs), finishers}, finish_kernel<Body<T, 1>>, narrowest, shape_, partial);
  }

  /// The `width` for these operands.
  template <class... Layouts>
  static int width_for(const Layout& first, const Layouts&... others) {
    const int width = with_floating(first.type, []<class T>(T) { return sum_width<T>; });
    return have_vectors(width, first, others...) ? width : 1;
  }

 private:
  // More features a thread would not leave registers for their sums.
  template <class T>
  static constexpr int sum_width = std::min(widest<T>, 4);

  cudaStream_t stream_;
  SumShape shape_;
  int width_;
  Index partial_offset_;
};

}  // namespace gsyn::cuda
