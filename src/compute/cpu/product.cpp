#include "compute/ops/product.hpp"

#include "compute/cpu/kernels.hpp"
#include "compute/cpu/parallel.hpp"
#include "compute/cpu/vectors.hpp"

namespace gsyn::cpu {
namespace {

// By rows, after any transposition.
void gather(const HeadMatrices& matrices, const View<const void>& in, Index element, Index head,
            std::vector<float>& values) {
  const Index cells = in.extent().cells();
  values.resize(cells * matrices.width);
  for (Index cell = 0; cell < cells; ++cell) {
    const Index start = matrices.start(in.layout, element, head, cell);
    for (Index f = 0; f < matrices.width; ++f)
      values[matrices.transposed ? f * cells + cell : cell * matrices.width + f] = matrices.read(in.buffer, start + f);
  }
}

void multiply(const Product& op, const Binding& io, Blend blend) {
  const View<float> out = io.output(0);
  const Index rows = out.extent().cells();
  const Index columns = op.result.width;
  const Index terms = op.first.columns(io.inputs[0].extent());
  blend.alpha *= op.first.unit() * op.second.unit();
  parallel_for(out.extent().n * op.heads, rows * columns * terms, [&](Index unit) {
    thread_local std::vector<float> first;
    thread_local std::vector<float> second;
    thread_local std::vector<float> sums;
    const Index element = unit / op.heads;
    const Index head = unit % op.heads;
    gather(op.first, io.inputs[0], element, head, first);
    gather(op.second, io.inputs[1], element, head, second);
    sums.assign(rows * columns, 0);
    with_vectors(vector_lanes(), [&, left = first.data(), right = second.data(), all = sums.data()](auto /*lanes*/) {
      for (Index row = 0; row < rows; ++row) {
        for (Index term = 0; term < terms; ++term) {
          const float factor = left[row * terms + term];
          if (factor == 0) continue;
#pragma omp simd
          for (Index column = 0; column < columns; ++column)
            all[row * columns + column] += factor * right[term * columns + column];
        }
      }
    });
    for (Index row = 0; row < rows; ++row) {
      float* cell = out.buffer + op.result.start(out.layout, element, head, row);
      for (Index column = 0; column < columns; ++column) blend.store(cell[column], sums[row * columns + column]);
    }
  });
}

}  // namespace

void add_product_kernels(KernelTable& table) { table.add_direct<Product>(reference_route, multiply); }

}  // namespace gsyn::cpu
