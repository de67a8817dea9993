// The passes that need sums for each feature, for float32 with the features side by side. They stand before the general
// ones of the `reference` route. The cells are cut into slices by the shape alone, so no sum depends on the threads.

#include <cmath>

#include "compute/cpu/kernels.hpp"
#include "compute/cpu/parallel.hpp"
#include "compute/cpu/vectors.hpp"
#include "compute/ops/batch_norm.hpp"
#include "compute/ops/bias.hpp"
#include "compute/ops/normalisation.hpp"

namespace gsyn::cpu {
namespace {

constexpr Index most_slices = 64;
constexpr Index least_slice_cells = 256;

// Calls visit(first cell, count) for stretches of lines.
template <class Visit>
void for_each_stretch(const Dims& extent, Range cells, const Visit& visit) {
  for (Index cell = cells.begin; cell < cells.end;) {
    const Dims at = unravel(cell, Dims::of(extent.n, extent.space(), 1));
    const Index count = std::min(extent.x - at.x, cells.end - cell);
    visit(at, count);
    cell += count;
  }
}

// Calls body(slice, its cells) on the threads, with the widest vectors.
template <class Body>
void for_each_slice(Index slices, Index cells, Index features, const Body& body) {
  parallel_for(slices, cells / slices * features + 1, [&, lanes = vector_lanes()](Index slice) {
    with_vectors(lanes, [&](auto /*lanes*/) {
      body(slice, Range{cells * slice / slices, cells * (slice + 1) / slices});
    });
  });
}

Index slices_of(Index cells) { return std::clamp<Index>(cells / least_slice_cells, 1, most_slices); }

// Of x minus each feature's first value, which keeps a large mean from swamping the variance. `dy` may be x itself.
std::vector<Totals> totals_of(const View<const float>& x, const View<const float>& dy, Index batch) {
  const Index features = x.extent().f;
  const Index cells = batch * x.extent().cells();
  const Index slices = slices_of(cells);
  std::vector<double> sums(4 * slices * features);
  for_each_slice(slices, cells, 4 * features, [&](Index slice, Range own) {
    std::vector<double> local(4 * features);
    double* __restrict of_x = local.data();
    double* __restrict of_xx = of_x + features;
    double* __restrict of_dy = of_xx + features;
    double* __restrict of_dy_x = of_dy + features;
    for_each_stretch(x.extent(), own, [&](const Dims& first, Index count) {
      for (Index cell = 0; cell < count; ++cell) {
        const float* values = &x[first] + cell * x.stride().x;
        const float* gradients = &dy[first] + cell * dy.stride().x;
        const float* pivots = x.data();
#pragma omp simd
        for (Index f = 0; f < features; ++f) {
          const double value = double{values[f]} - pivots[f];
          of_x[f] += value;
          of_xx[f] += value * value;
          of_dy[f] += gradients[f];
          of_dy_x[f] += gradients[f] * value;
        }
      }
    });
    std::ranges::copy(local, sums.begin() + 4 * slice * features);
  });
  std::vector<Totals> totals(features, {static_cast<double>(cells)});
  for (Index i = 0; i < slices * features; ++i) {
    const double* own = &sums[i / features * 4 * features + i % features];
    totals[i % features] =
        totals[i % features] + Totals{0, own[0], own[features], own[2 * features], own[3 * features]};
  }
  return totals;
}

Index live_batch(const Binding& io) { return io.clock != nullptr ? io.clock->live_batch : io.inputs[0].extent().n; }

void sum_gradients(const BiasGradient& /*op*/, const Binding& io, Blend blend) {
  const std::vector<Totals> totals = totals_of(io.input(0), io.input(0), io.inputs[0].extent().n);
  for (Index f = 0; f < std::ssize(totals); ++f) blend.store(io.output(0)[{.f = f}], totals[f].dy);
}

void track_moments(const TrackMoments& op, const Binding& io, Blend /*blend*/) {
  const std::vector<Totals> totals = totals_of(io.input(0), io.input(0), live_batch(io));
  for (Index f = 0; f < std::ssize(totals); ++f) {
    float& mean = io.output(0)[{.f = f}];
    float& variance = io.output(1)[{.f = f}];
    mean = static_cast<float>(op.moved(mean, io.input(0).data()[f] + totals[f].mean()));
    variance = static_cast<float>(op.moved_variance(variance, totals[f].variance(), totals[f].count));
  }
}

void pass_back(const BatchNormBackward& op, const Binding& io, Blend blend) {
  const View<const float> x = io.input(BatchNormBackward::original);
  const View<const float> dy = io.input(BatchNorm::activity);
  const View<float> out = io.output(0);
  const Index features = x.extent().f;
  const std::vector<Totals> totals = totals_of(x, dy, live_batch(io));
  // The result is gain · dy + slope · x + offset.
  std::vector<double> maps(3 * features);
  for (Index f = 0; f < features; ++f) {
    const Totals& all = totals[f];
    const Normalisation own{all.mean(), 1 / std::sqrt(all.variance() + op.forward.epsilon),
                            io.input(BatchNorm::scale)[{.f = f}]};
    const Affine<double> map = own.backward(all);
    maps[f] = blend.alpha * map.gain;
    maps[features + f] = blend.alpha * map.slope;
    maps[2 * features + f] = blend.alpha * map.of(-x.data()[f]);
    if (io.optional_output(BatchNormBackward::scale_gradient).buffer == nullptr) continue;
    op.parameter_blend.store(io.output(BatchNormBackward::scale_gradient)[{.f = f}], own.scale_gradient(all));
    op.parameter_blend.store(io.output(BatchNormBackward::shift_gradient)[{.f = f}], all.dy);
  }
  const Index cells = x.extent().n * x.extent().cells();
  for_each_slice(slices_of(cells), cells, features, [&](Index /*slice*/, Range own) {
    for_each_stretch(x.extent(), own, [&, map = maps.data(), beta = blend.beta](const Dims& first, Index count) {
      for (Index cell = 0; cell < count; ++cell) {
        const float* values = &x[first] + cell * x.stride().x;
        const float* gradients = &dy[first] + cell * dy.stride().x;
        float* results = &out[first] + cell * out.stride().x;
        const auto result = [&](Index f) {
          return map[f] * gradients[f] + map[features + f] * values[f] + map[2 * features + f];
        };
        for (Index f = 0; beta == 0 && f < features; ++f) results[f] = static_cast<float>(result(f));
        for (Index f = 0; beta != 0 && f < features; ++f)
          results[f] = static_cast<float>(result(f) + beta * results[f]);
      }
    });
  });
}

template <class Op>
void add(KernelTable& table, void (*launch)(const Op&, const Binding&, Blend)) {
  table.add<Op>(reference_route, [launch](const Op& op, const Signature& signature) -> std::optional<Kernel> {
    const auto suits = [](const Layout& layout) {
      return !layout.present() || (layout.type == ElementType::float32 && layout.stride.f == 1);
    };
    if constexpr (std::is_same_v<Op, BatchNormBackward>) {
      if (!op.forward.training) return std::nullopt;
    }
    if (!std::ranges::all_of(signature.inputs, suits) || !std::ranges::all_of(signature.outputs, suits) ||
        signature.inputs[0].extent.count() == 0 || signature.workspace_limit < std::numeric_limits<Index>::max())
      return std::nullopt;
    return Kernel{[=, blend = signature.blend](const Binding& io) { launch(op, io, blend); }};
  });
}

}  // namespace

void add_per_feature_kernels(KernelTable& table) {
  add(table, sum_gradients);
  add(table, track_moments);
  add(table, pass_back);
}

}  // namespace gsyn::cpu
