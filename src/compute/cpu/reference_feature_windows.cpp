// Local response normalisation and Lp pooling on the `reference` route.

#include <cmath>
#include <span>
#include <vector>

#include "compute/cpu/elements.hpp"
#include "compute/cpu/kernels.hpp"
#include "compute/ops/feature_windows.hpp"

namespace gsyn::cpu {
namespace {

using Features = std::vector<double>;

// A power costs about this many additions.
constexpr Index power_cost = 20;

// compute(the cell's features in each input, results) adds to zeroed results.
template <class Compute>
void for_each_feature_row(const Binding& io, Blend blend, const Compute& compute) {
  const View<void>& out = io.outputs[0];
  const Dims cells = Dims::of(out.extent().n, out.extent().space(), 1);
  parallel_for(cells.count(), power_cost * out.extent().f, [&](Index cell) {
    thread_local std::array<Features, 2> rows;
    thread_local Features results;
    const Dims at = unravel(cell, cells);
    for (std::size_t i = 0; i < io.inputs.size(); ++i) {
      rows.at(i).resize(io.inputs[i].extent().f);
      read_run(io.inputs[i], at, io.inputs[i].extent().f, rows[i].data());
    }
    results.assign(out.extent().f, 0);
    compute(rows, results);
    write_run(out, at, out.extent().f, results.data(), blend);
  });
}

Range features_under(const WindowAxis& window, Index output, const Features& x) {
  const Range taps = window.taps_inside(output, std::ssize(x));
  return {window.cell(output, taps.begin), window.cell(output, taps.end)};
}

double lrn_base(const Lrn& op, const Features& x, Index f) {
  const Range under = features_under(op.window(), f, x);
  double squares = 0;
  for (Index i = under.begin; i < under.end; ++i) squares += x[i] * x[i];
  return op.k + op.alpha / static_cast<double>(op.size) * squares;
}

// Relative to the largest value, no power overflows or vanishes.
struct LpSum {
  double unit;
  double sum;
};

LpSum lp_sum(const LpPool& op, const Features& x, Index output) {
  const auto under = std::span(x).subspan(output * op.stride, op.width);
  double unit = 0;
  for (const double value : under) unit = std::max(unit, std::abs(value));
  if (unit == 0 || std::isinf(unit)) unit = 1;
  double sum = 0;
  for (const double value : under) {
    const double size = std::abs(value) / unit;
    sum += op.power == 2 ? size * size : std::pow(size, op.power);
  }
  return {unit, sum};
}

double lp_root(const LpPool& op, double sum) { return op.power == 2 ? std::sqrt(sum) : std::pow(sum, 1 / op.power); }

void lrn(const Lrn& op, const Binding& io, Blend blend) {
  for_each_feature_row(io, blend, [&op](const auto& rows, Features& y) {
    const Features& x = rows[0];
    for (Index f = 0; f < std::ssize(x); ++f) y[f] = x[f] * std::pow(lrn_base(op, x, f), -op.beta);
  });
}

void lrn_backward(const LrnBackward& backward, const Binding& io, Blend blend) {
  const Lrn& op = backward.forward;
  for_each_feature_row(io, blend, [&op](const auto& rows, Features& dx) {
    const auto& [dy, x] = rows;
    for (Index f = 0; f < std::ssize(x); ++f) {
      const double base = lrn_base(op, x, f);
      const double direct = dy[f] * std::pow(base, -op.beta);
      const double through_base = -2 * op.beta * op.alpha / static_cast<double>(op.size) * direct * x[f] / base;
      const Range under = features_under(op.window(), f, x);
      dx[f] += direct;
      for (Index i = under.begin; i < under.end; ++i) dx[i] += through_base * x[i];
    }
  });
}

void lp_pool(const LpPool& op, const Binding& io, Blend blend) {
  for_each_feature_row(io, blend, [&op](const auto& rows, Features& y) {
    for (Index f = 0; f < std::ssize(y); ++f) {
      const auto [unit, sum] = lp_sum(op, rows[0], f);
      y[f] = unit * lp_root(op, sum);
    }
  });
}

void lp_pool_backward(const LpPoolBackward& backward, const Binding& io, Blend blend) {
  const LpPool& op = backward.forward;
  for_each_feature_row(io, blend, [&op](const auto& rows, Features& dx) {
    const auto& [dy, x] = rows;
    for (Index f = 0; f < std::ssize(dy); ++f) {
      const auto [unit, sum] = lp_sum(op, x, f);
      const double of_largest = dy[f] * lp_root(op, sum) / sum;
      for (Index i = f * op.stride; i < f * op.stride + op.width; ++i) {
        if (x[i] != 0) dx[i] += of_largest * std::copysign(std::pow(std::abs(x[i]) / unit, op.power - 1), x[i]);
      }
    }
  });
}

}  // namespace

void add_reference_feature_window_kernels(KernelTable& table) {
  table.add_direct<Lrn>(reference_route, lrn);
  table.add_direct<LrnBackward>(reference_route, lrn_backward);
  table.add_direct<LpPool>(reference_route, lp_pool);
  table.add_direct<LpPoolBackward>(reference_route, lp_pool_backward);
}

}  // namespace gsyn::cpu
