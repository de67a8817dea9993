// A matrix product whose long lines are the outputs, and whose short ones are the samples of all steps.

#include "compute/ops/linear.hpp"
#include "cudakernels/thin/products.hpp"
#include "cudakernels/thin/thin_sums.cuh"

namespace gsyn::cuda {
namespace {

// With fewer, much of a tile is empty.
constexpr Index least_outputs = 96;

template <class T>
struct Rows {
  T* first;
  Index sample_stride;
  Index frame;
  Divisor batch;
  bool aligned;

  explicit Rows(const View<T>& view)
      : first(view.data()),
        sample_stride(view.stride().n),
        frame(view.layout.frame),
        batch(view.extent().n),
        aligned((view.layout.offset | sample_stride | frame | view.extent().per_sample()) % vector_width == 0) {}

  __device__ T* operator[](unsigned row) const {
    const int sample = batch.take(row);
    return first + sample * sample_stride + row * frame;
  }
};

struct Product {
  Rows<const float> in;
  Rows<float> out;
  const float* weights;
  bool aligned_weights;
  int rows;
  int inputs;
  int outputs;
  Divisor row_tiles;
  StageSlices slices;
  float* sums;  // where there are several slices, as [slice, row, output]
  Index pitch;
  BlendIn<float> blend;
  const bool* skip;
};

template <class Sums>
__device__ void store(const Product& p, const Sums& sums, int first_row, int output) {
  if (output >= p.outputs) return;
#pragma unroll
  for (int k = 0; k < Sums::count; ++k) {
    const int row = first_row + Sums::short_line(k);
    if (row >= p.rows) continue;
    if (p.slices.count > 1) {
      sums[k].store(p.sums + (Index{blockIdx.y} * p.rows + row) * p.pitch + output);
    } else if (p.out.aligned) {
      sums[k].blend_into(p.out[row] + output, p.blend);
    } else {
#pragma unroll
      for (int i = 0; i < vector_width; ++i) {
        if (output + i < p.outputs) p.blend.store(p.out[row][output + i], sums[k].lane[i]);
      }
    }
  }
}

template <int Eights, bool Transposed>
__global__ void __launch_bounds__(product_threads, ThinSums<Eights>::resident_blocks)
    dense_kernel(const __grid_constant__ Product p) {
  using Sums = ThinSums<Eights>;
  using Long = FactorTile<product_rows, !Transposed>;
  using Short = typename Sums::Short;
  unsigned tile = blockIdx.x;
  const int first_row = p.row_tiles.take(tile) * Sums::short_lines;
  const int first_output = static_cast<int>(tile) * product_rows;
  const float* rows[Short::copies];
#pragma unroll
  for (int i = 0; i < Short::copies; ++i) rows[i] = p.in[min(first_row + Sums::fetched_line(i), p.rows - 1)];
  await_earlier_kernels();
  if (p.skip != nullptr && *p.skip) return;

  auto fetch = [&, first = p.slices.first_stage() * product_depth](Long& left, Short& right) mutable {
    const int input = first + Long::term();
#pragma unroll
    for (int i = 0; i < Long::copies; ++i) {
      const int output = first_output + Long::line(i);
      if constexpr (Transposed) {
        left.fetch(i, p.weights + Index{input} * p.outputs + output, input < p.inputs ? p.outputs - output : 0,
                   p.aligned_weights);
      } else {
        left.fetch(i, p.weights + Index{min(output, p.outputs - 1)} * p.inputs + input, p.inputs - input,
                   p.aligned_weights);
      }
    }
#pragma unroll
    for (int i = 0; i < Short::copies; ++i) {
      if (Sums::fetched_line(i) < Sums::short_lines)
        right.fetch(i, rows[i] + first + Short::term(), p.inputs - first - Short::term(), p.in.aligned);
    }
    first += product_depth;
  };
  const int stages = p.slices.own_stages((p.inputs + product_depth - 1) / product_depth);
  store(p, multiply_stages<Long, Short, Sums>(stages, fetch), first_row, first_output + Sums::long_line());
}

// Few thread blocks, so that it costs little when it has nothing to do.
__global__ void __launch_bounds__(block_threads) add_up_kernel(const __grid_constant__ Product p, Divisor outputs) {
  await_earlier_kernels();
  if (p.skip != nullptr && *p.skip) return;
  for (unsigned i = blockIdx.x * block_threads + threadIdx.x; i < static_cast<unsigned>(p.rows * p.outputs);
       i += gridDim.x * block_threads) {
    unsigned row = i;
    const int output = outputs.take(row);
    p.blend.store(p.out[row][output], p.slices.add_up(p.sums + row * p.pitch + output, p.rows * p.pitch));
  }
}

template <int Eights>
ConvProduct plan_rows(const Card& card, bool transposed, const Signature& signature, Kernel& kernel) {
  using Sums = ThinSums<Eights>;
  const Index batch = signature.inputs[0].extent.n;
  const auto inputs = static_cast<int>(signature.inputs[0].extent.per_sample());
  const auto outputs = static_cast<int>(signature.outputs[0].extent.per_sample());
  const Index output_tiles = ceil_div(outputs, product_rows);
  const Index most_rows = batch * signature.steps;
  const StageSlices slices(ceil_div(inputs, product_depth), output_tiles * ceil_div(most_rows, Sums::short_lines),
                           Sums::resident_blocks, card);
  const Index pitch = round_up(outputs, vector_width);
  const Index offset = kernel.reserve_scratch(slices.count > 1 ? float_bytes(slices.count * most_rows * pitch) : 0);
  return [=, blend = signature.blend](const Binding& io, const bool* skip) {
    const auto rows = static_cast<int>(batch * io.steps);
    const Index row_tiles = ceil_div(rows, Sums::short_lines);
    const Product work{Rows(io.input(0)),
                       Rows(io.output(0)),
                       io.input(1).data(),
                       io.inputs[1].layout.is_aligned() && (transposed ? outputs : inputs) % vector_width == 0,
                       rows,
                       inputs,
                       outputs,
                       Divisor(row_tiles),
                       slices,
                       io.scratch_at(offset),
                       pitch,
                       blend,
                       skip};
    launch(card.stream, {{grid_blocks(row_tiles * output_tiles), static_cast<unsigned>(slices.count)}, product_threads},
           transposed ? dense_kernel<Eights, true> : dense_kernel<Eights, false>, work);
    const Index blocks = std::min(ceil_div(Index{rows} * outputs, block_threads), Index{8} * card.multiprocessors);
    if (slices.count > 1) launch(card.stream, {grid_blocks(blocks)}, add_up_kernel, work, Divisor(outputs));
  };
}

}  // namespace

ConvProduct plan_dense_product(const Card& card, const AnyOp& op, const Signature& signature, Kernel& kernel) {
  constexpr Index largest = Index{1} << 29;
  const Layout& in = signature.inputs[0];
  const Layout& out = signature.outputs[0];
  const Index rows = in.extent.n * signature.steps;
  if ((!op.is<Dense>() && !op.is<DenseTranspose>()) || signature.storage != Storage::real ||
      signature.precision != Precision::float32 || !in.has_packed_samples() || !out.has_packed_samples() ||
      out.extent.per_sample() < least_outputs || in.extent.per_sample() > largest ||
      rows * out.extent.per_sample() > largest)
    return nullptr;
  const auto plan = rows <= 16 ? plan_rows<2> : (rows <= 32 ? plan_rows<4> : plan_rows<8>);
  return plan(card, op.is<DenseTranspose>(), signature, kernel);
}

// The product waits for the weights up to about 40 rows, and for the tensor cores beyond that.
float dense_event_density(Index rows) { return std::min(0.9F / static_cast<float>(std::min<Index>(rows, 40)), 0.6F); }

}  // namespace gsyn::cuda
