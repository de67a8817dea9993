// The `reference` route: plain loops that sum in double.

#include <limits>

#include "cpu/kernels.hpp"
#include "cpu/parallel.hpp"
#include "ops/linear.hpp"
#include "ops/pool.hpp"

namespace gsyn::cpu {
namespace {

// Computes `out` a run of features at a time: accumulate(first position, length, sums) adds to zeroed sums.
template <class Accumulate>
void sum_runs(const View<float>& out, Blend blend, Index cost, const Accumulate& accumulate) {
  for_each_run(out.extent(), cost, [&](const Dims& first, Index count) {
    std::array<double, longest_run> sums;
    std::fill_n(sums.begin(), count, 0.0);
    accumulate(first, count, sums.data());
    for (Dims at = first; at.f < first.f + count; ++at.f) blend.store(out[at], sums[at.f - first.f]);
  });
}

// Weights are finite, so skipping a silent neuron changes no result.
void add_scaled(double activity, const float* weights, Index count, double* sums) {
  if (activity == 0) return;
  for (Index i = 0; i < count; ++i) sums[i] += activity * weights[i];
}

// Calls visit(group, first feature, length) for the part of each group that lies within a run of features.
template <class Visit>
void for_each_group(Index first, Index count, Index group_size, const Visit& visit) {
  for (Index feature = first; feature < first + count;) {
    const Index group = feature / group_size;
    const Index end = std::min(first + count, (group + 1) * group_size);
    visit(group, feature, end - feature);
    feature = end;
  }
}

void conv(const Conv& op, const View<const float>& in, const float* weights, const View<float>& out, Blend blend) {
  const Index group_inputs = in.extent().f / op.groups;
  const Index outputs = out.extent().f;
  sum_runs(out, blend, op.window.taps() * group_inputs, [&](const Dims& at, Index count, double* sums) {
    op.window.for_each_input(at, in.extent(), [&](Index tap, Dims from) {
      for_each_group(at.f, count, outputs / op.groups, [&](Index group, Index first, Index length) {
        for (Index i = 0; i < group_inputs; ++i) {
          from.f = group * group_inputs + i;
          add_scaled(in[from], weights + (tap * group_inputs + i) * outputs + first, length, sums + (first - at.f));
        }
      });
    });
  });
}

void conv_transpose(const ConvTranspose& op, const Binding& io, Blend blend) {
  const View<const float> in = io.input(0);
  const float* weights = io.input(1).data();
  const View<float> out = io.output(0);
  const Window& window = op.forward.window;
  const Index group_inputs = in.extent().f / op.forward.groups;
  const Index group_outputs = out.extent().f / op.forward.groups;
  sum_runs(out, blend, window.taps() * group_inputs, [&](const Dims& at, Index count, double* sums) {
    window.for_each_output(at, in.extent(), [&](Index tap, Dims from) {
      for_each_group(at.f, count, group_outputs, [&](Index group, Index first, Index length) {
        for (from.f = group * group_inputs; from.f < (group + 1) * group_inputs; ++from.f) {
          const float* row = weights + (from.f * window.taps() + tap) * group_outputs + first % group_outputs;
          add_scaled(in[from], row, length, sums + (first - at.f));
        }
      });
    });
  });
}

// `weights` is [inputs, outputs].
void matrix_product(const View<const float>& in, const float* weights, const View<float>& out, Blend blend) {
  const Dims& inputs = in.extent();
  const Index outputs = out.extent().per_sample();
  const Layout sample = Layout::nhwc(out.extent());
  sum_runs(out, blend, inputs.per_sample(), [&](const Dims& at, Index count, double* sums) {
    const float* row = weights + sample.at({0, at.z, at.y, at.x, at.f});
    for (Index cell = 0; cell < inputs.cells(); ++cell) {
      Dims from = unravel(cell, Dims::of(1, inputs.space(), 1));
      for (from.n = at.n; from.f < inputs.f; ++from.f, row += outputs) add_scaled(in[from], row, count, sums);
    }
  });
}

void pool(const Pool& op, const Binding& io, Blend blend) {
  const View<const float> in = io.input(0);
  const bool takes_max = op.mode == Pool::Mode::max;
  sum_runs(io.output(0), blend, op.window.taps(), [&](const Dims& at, Index count, double* results) {
    if (takes_max) std::fill_n(results, count, -std::numeric_limits<double>::infinity());
    op.window.for_each_input(at, in.extent(), [&](Index /*tap*/, const Dims& from) {
      const float* values = &in[from];
      for (Index i = 0; i < count; ++i) {
        const double value = values[i * in.stride().f];
        results[i] = takes_max ? std::max(results[i], value) : results[i] + value;
      }
    });
    const auto divisor = static_cast<double>(op.divisor(at, in.extent()));
    for (Index i = 0; divisor != 1 && i < count; ++i) results[i] /= divisor;
  });
}

void pool_winners(const PoolWinners& op, const Binding& io, Blend /*blend*/) {
  const View<const float> in = io.input(0);
  const View<Winner> out = io.output<Winner>(0);
  for_each_element(out.extent(), [&](const Dims& at) { out[at] = op.at(at, in); });
}

void pool_transpose(const PoolTranspose& op, const Binding& io, Blend blend) {
  const View<const float> in = io.input(0);
  const View<const Winner> winners = op.winners_in(io);
  const View<float> out = io.output(0);
  for_each_element(out.extent(),
                   [&](const Dims& at) { blend.store(out[at], op.at<double>(at, out.extent(), in, winners)); });
}

}  // namespace

void add_reference_kernels(KernelTable& table) {
  table.add<Conv>(reference_route, [](const Conv& op, const Signature& signature) {
    const auto launch = [op, blend = signature.blend](const Binding& io) {
      conv(op, io.input(0), io.packed_weights(), io.output(0), blend);
    };
    return with_transposed_weights({launch}, signature, mover());
  });
  table.add<Dense>(reference_route, [](const Dense&, const Signature& signature) {
    const auto launch = [blend = signature.blend](const Binding& io) {
      matrix_product(io.input(0), io.packed_weights(), io.output(0), blend);
    };
    return with_transposed_weights({launch}, signature, mover());
  });
  table.add_direct<DenseTranspose>(reference_route, [](const DenseTranspose&, const Binding& io, Blend blend) {
    matrix_product(io.input(0), io.input(1).data(), io.output(0), blend);
  });
  table.add_direct<ConvTranspose>(reference_route, conv_transpose);
  table.add_direct<Pool>(reference_route, pool);
  table.add_direct<PoolWinners>(reference_route, pool_winners);
  table.add_direct<PoolTranspose>(reference_route, pool_transpose);
}

}  // namespace gsyn::cpu
