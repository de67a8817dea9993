// The ops with weights on the `reference` route: plain loops that sum in double. They skip silent neurons, which
// changes no result while the weights are finite.

#include "compute/cpu/elements.hpp"
#include "compute/cpu/kernels.hpp"
#include "compute/ops/synapses.hpp"

namespace gsyn::cpu {
namespace {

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

Dims tap_position(const View<const void>& weights, Index tap) {
  return unravel(tap, Dims::of(1, weights.extent().space(), 1));
}

// With `local`, each output cell has its own rows of the weights.
void conv(const Conv& op, bool local, const View<const void>& in, const View<const void>& weights,
          const View<void>& out, Blend blend) {
  const Index group_inputs = in.extent().f / op.groups;
  const Layout sample = Layout::nhwc(out.extent());
  sum_runs(out, blend, op.window.taps() * group_inputs, [&](const Dims& at, Index count, double* sums) {
    const Index first_row = local ? sample.at({0, at.z, at.y, at.x, 0}) : 0;
    op.window.for_each_input(at, in.extent(), [&](Index tap, Dims from) {
      Dims weight = tap_position(weights, tap);
      for_each_group(at.f, count, out.extent().f / op.groups, [&](Index group, Index first, Index length) {
        weight.n = first_row + first;
        for (weight.f = 0; weight.f < group_inputs; ++weight.f) {
          from.f = group * group_inputs + weight.f;
          if (const double activity = read(in, from); activity != 0)
            add_run(weights, weight, length, activity, sums + (first - at.f), &Dims::n);
        }
      });
    });
  });
}

void conv_transpose(const Conv& op, bool local, const Binding& io, Blend blend) {
  const View<const void>& in = io.inputs[0];
  const View<const void>& weights = io.inputs[1];
  const Index group_inputs = in.extent().f / op.groups;
  const Index group_outputs = weights.extent().f;
  const Layout sample = Layout::nhwc(in.extent());
  sum_runs(io.outputs[0], blend, op.window.taps() * group_inputs, [&](const Dims& at, Index count, double* sums) {
    op.window.for_each_output(at, in.extent(), [&](Index tap, Dims from) {
      const Index first_row = local ? sample.at({0, from.z, from.y, from.x, 0}) : 0;
      Dims weight = tap_position(weights, tap);
      for_each_group(at.f, count, group_outputs, [&](Index group, Index first, Index length) {
        weight.f = first % group_outputs;
        for (from.f = group * group_inputs; from.f < (group + 1) * group_inputs; ++from.f) {
          weight.n = first_row + from.f;
          if (const double activity = read(in, from); activity != 0)
            add_run(weights, weight, length, activity, sums + (first - at.f));
        }
      });
    });
  });
}

void weight_gradient(const ConvWeightGradient& op, const Binding& io, Blend blend) {
  const View<const void>& wide = io.inputs[0];
  const View<const void>& narrow = io.inputs[1];
  const Window& window = op.forward.window;
  const Index group_outputs = narrow.extent().f / op.forward.groups;
  const Index rows = narrow.extent().n * narrow.extent().cells();
  sum_runs(io.outputs[0], blend, rows, [&](const Dims& weight, Index count, double* sums) {
    const Index first_input = weight.n / group_outputs * io.outputs[0].extent().f + weight.f;
    for_each_cell(narrow.extent(), narrow.extent().n, [&](Dims at) {
      const Dims from{at.n, window.z().cell(at.z, weight.z), window.y().cell(at.y, weight.y),
                      window.x().cell(at.x, weight.x), first_input};
      at.f = weight.n;
      if (const double gradient = read(narrow, at); gradient != 0 && wide.extent().holds_cell(from))
        add_run(wide, from, count, gradient, sums);
    });
  });
}

// The outputs run along `axis` of the weights, and the inputs along `other`.
void matrix_product(const View<const void>& in, const View<const void>& weights, Index Dims::*axis, Index Dims::*other,
                    const View<void>& out, Blend blend) {
  const Dims& inputs = in.extent();
  const Layout sample = Layout::nhwc(out.extent());
  sum_runs(out, blend, inputs.per_sample(), [&](const Dims& at, Index count, double* sums) {
    Dims weight;
    weight.*axis = sample.at({0, at.z, at.y, at.x, at.f});
    for_each_cell(inputs, 1, [&](Dims from) {
      for (from.n = at.n; from.f < inputs.f; ++from.f, ++(weight.*other)) {
        if (const double activity = read(in, from); activity != 0)
          add_run(weights, weight, count, activity, sums, axis);
      }
    });
  });
}

// `launch` takes (activity, weights, result, Blend), and is fastest with the outputs of the weights innermost.
template <class Launch>
Kernel on_transposed_weights(const Signature& signature, const Launch& launch) {
  Kernel kernel;
  const TransposedWeights weights(signature, mover(), kernel);
  kernel.launch = [=, blend = signature.blend](const Binding& io) {
    launch(io.inputs[0], weights.in(io), io.outputs[0], blend);
  };
  return kernel;
}

std::optional<Kernel> plan_released(const Released& op, const Signature& signature) {
  if (!SynapseWalk::knows(op.delivery)) return std::nullopt;
  const SynapseWalk walk(op.delivery, signature.inputs[0].extent, signature.outputs[0].extent);
  return Kernel{[walk, release = op.release, blend = signature.blend](const Binding& io) {
    const View<const float> in = io.input(0);
    const View<const float> weights = io.input(1);
    sum_runs(io.outputs[0], blend, walk.fan_in(), [&](Dims to, Index count, double* sums) {
      for (Index i = 0; i < count; ++i, ++to.f) {
        walk.into(to, [&](const Synapse& synapse) {
          if (const float activity = in[synapse.from]; activity != 0)
            sums[i] += double{release.passed(activity, *io.clock, to.n, synapse.number)} * synapse.weight(weights);
        });
      }
    });
  }};
}

}  // namespace

void add_reference_linear_kernels(KernelTable& table) {
  table.add<Conv>(reference_route, [](const Conv& op, const Signature& signature) {
    return on_transposed_weights(signature, std::bind_front(conv, op, false));
  });
  table.add<Local>(reference_route, [](const Local& op, const Signature& signature) {
    return on_transposed_weights(signature, std::bind_front(conv, op.geometry, true));
  });
  table.add<Dense>(reference_route, [](const Dense&, const Signature& signature) {
    return on_transposed_weights(signature, [](const auto& in, const auto& weights, const auto& out, Blend blend) {
      matrix_product(in, weights, &Dims::n, &Dims::f, out, blend);
    });
  });
  table.add_direct<ConvTranspose>(reference_route, [](const ConvTranspose& op, const Binding& io, Blend blend) {
    conv_transpose(op.forward, false, io, blend);
  });
  table.add_direct<LocalTranspose>(reference_route, [](const LocalTranspose& op, const Binding& io, Blend blend) {
    conv_transpose(op.geometry, true, io, blend);
  });
  table.add_direct<DenseTranspose>(reference_route, [](const DenseTranspose&, const Binding& io, Blend blend) {
    matrix_product(io.inputs[0], io.inputs[1], &Dims::f, &Dims::n, io.outputs[0], blend);
  });
  table.add_direct<ConvWeightGradient>(reference_route, weight_gradient);
  table.add<Released>(reference_route, plan_released);
}

}  // namespace gsyn::cpu
