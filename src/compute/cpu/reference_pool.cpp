// Pooling on the `reference` route.

#include <cmath>

#include "compute/cpu/elements.hpp"
#include "compute/cpu/kernels.hpp"
#include "compute/ops/pool.hpp"

namespace gsyn::cpu {
namespace {

bool displaces(const Pool& op, double value, double best) {
  if (std::isnan(best)) return op.last_tie_wins && std::isnan(value);
  return std::isnan(value) || value > best || (op.last_tie_wins && value == best);
}

void max_pool(const Pool& op, const Binding& io, Blend blend) {
  const View<const void>& in = io.inputs[0];
  const View<void>& out = io.outputs[0];
  const View<Winner> winners = io.optional_output<Winner>(1);
  for_each_run(out.extent(), op.window.taps(), [&](const Dims& at, Index count) {
    Run best;
    Run values;
    std::array<Winner, longest_run> cells;
    bool first = true;
    op.window.for_each_input(at, in.extent(), [&](Index /*tap*/, const Dims& from) {
      read_run(in, from, count, values.data());
      for (Index i = 0; i < count; ++i) {
        const double value = std::isnan(values[i]) && !op.propagates_nan ? -HUGE_VAL : values[i];
        if (!first && !displaces(op, value, best[i])) continue;
        best[i] = value;
        if (winners.buffer != nullptr) cells[i] = op.number_of(from, in.extent());
      }
      first = false;
    });
    if (out.buffer != nullptr) write_run(out, at, count, best.data(), blend);
    for (Dims to = at; winners.buffer != nullptr && to.f < at.f + count; ++to.f) winners[to] = cells[to.f - at.f];
  });
}

void pool(const Pool& op, const Binding& io, Blend blend) {
  if (op.mode == Pool::Mode::max) return max_pool(op, io, blend);
  const View<const void>& in = io.inputs[0];
  sum_runs(io.outputs[0], blend, op.window.taps(), [&](const Dims& at, Index count, double* sums) {
    op.window.for_each_input(at, in.extent(),
                             [&](Index /*tap*/, const Dims& from) { add_run(in, from, count, 1, sums); });
    const auto divisor = static_cast<double>(op.divisor(at, in.extent()));
    for (Index i = 0; divisor != 1 && i < count; ++i) sums[i] /= divisor;
  });
}

void pool_transpose(const PoolTranspose& op, const Binding& io, Blend blend) {
  const Pool& forward = op.forward;
  const View<const void>& in = io.inputs[0];
  const View<const Winner> winners = op.winners_in(io);
  const Dims& extent = io.outputs[0].extent();
  sum_runs(io.outputs[0], blend, forward.window.taps(), [&](const Dims& at, Index count, double* sums) {
    forward.window.for_each_output(at, in.extent(), [&](Index /*tap*/, Dims from) {
      if (forward.mode != Pool::Mode::max)
        return add_run(in, from, count, 1 / static_cast<double>(forward.divisor(from, extent)), sums);
      for (Index i = 0; i < count; ++i, ++from.f) {
        if (winners[from] == forward.number_of(at, extent)) sums[i] += read(in, from);
      }
    });
  });
}

}  // namespace

void add_reference_pool_kernels(KernelTable& table) {
  table.add_direct<Pool>(reference_route, pool);
  table.add_direct<PoolWinners>(reference_route, [](const PoolWinners& op, const Binding& io, Blend blend) {
    max_pool(op.pooling, PoolWinners::as_pool(io), blend);
  });
  table.add_direct<PoolTranspose>(reference_route, pool_transpose);
}

}  // namespace gsyn::cpu
