#pragma once

// Tensors of any type, read and written as doubles.

#include <array>

#include "compute/cpu/parallel.hpp"
#include "compute/ops/op.hpp"
#include "core/layout.hpp"

namespace gsyn::cpu {

inline double read(const View<const void>& view, const Dims& at) {
  return with_element(view.layout.type, [&]<class T>(T) { return static_cast<double>(view.as<T>()[at]); });
}

inline void write(const View<void>& view, const Dims& at, double value, Blend blend = Blend::overwrite()) {
  with_element(view.layout.type, [&]<class T>(T) { blend.store(view.as<T>()[at], value); });
}

/// The position of a feature in a tensor that has one value for each.
inline Dims feature(Index f) { return {0, 0, 0, 0, f}; }

// A run is `count` elements from `first` on, along one axis.

void read_run(const View<const void>& view, const Dims& first, Index count, double* values);
void write_run(const View<void>& view, const Dims& first, Index count, const double* values, Blend blend);
/// sums += factor · run
void add_run(const View<const void>& view, const Dims& first, Index count, double factor, double* sums,
             Index Dims::*axis = &Dims::f);

using Run = std::array<double, longest_run>;

/// Computes `out` a run of features at a time: accumulate(first position, length, sums) adds to zeroed sums.
template <class Accumulate>
void sum_runs(const View<void>& out, Blend blend, Index cost, const Accumulate& accumulate) {
  for_each_run(out.extent(), cost, [&](const Dims& first, Index count) {
    Run sums;
    std::fill_n(sums.begin(), count, 0.0);
    accumulate(first, count, sums.data());
    write_run(out, first, count, sums.data(), blend);
  });
}

/// Calls visit(cell) for each cell of the first `batch` samples, in order.
template <class Visit>
void for_each_cell(const Dims& extent, Index batch, const Visit& visit) {
  Dims at;
  for (at.n = 0; at.n < batch; ++at.n) {
    for (at.z = 0; at.z < extent.z; ++at.z) {
      for (at.y = 0; at.y < extent.y; ++at.y) {
        for (at.x = 0; at.x < extent.x; ++at.x) visit(at);
      }
    }
  }
}

}  // namespace gsyn::cpu
