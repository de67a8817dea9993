#pragma once

// The portable ops of a sparse connection in training, where gradients make all neurons active. Each takes the synapses
// of one delay, in a SynapseTable that is its last input, and floats without gaps.

#include <string_view>

#include "compute/ops/active_synapses.hpp"
#include "compute/ops/kernel.hpp"

namespace gsyn {

/// Each neuron of the output sums over its row. Inputs: the activity, the weights and the table.
struct SparseProduct {
  static constexpr std::string_view name = "sparse_product";
  static constexpr bool takes_blocks = true;

  SynapseTable table;
  Index delay = 0;

  struct Body {
    SynapseTable table;
    Index delay;
    View<const float> in;
    const float* weights;
    View<float> out;
    Blend blend;

    // Its positions are (batch element, 0, 0, step, row).
    GSYN_HOST_DEVICE void operator()(const Dims& at) const {
      const float* values = &in.at_step(at.x)[{at.n}];
      const Range links = table.with_delay(at.f, delay);
      double sum = 0;
      for (Index i = links.begin; i < links.end; ++i)
        sum += double{values[table.links()[i].partner]} * weights[table.links()[i].place];
      blend.store((&out.at_step(at.x)[{at.n}])[at.f], sum);
    }
  };

  template <class Device>
  void run(const Device& device, const Binding& io, Blend blend) const {
    device.each({io.outputs[0].extent().n, 1, 1, io.steps, table.rows},
                Body{table.at(io.inputs[2].buffer), delay, io.input(0), io.input(1).data(), io.output(0), blend});
  }
};

/// Inputs: the activity, the gradient of the result, and the table by post neuron. Output: the gradient of the weights.
struct SparseWeightGradient {
  static constexpr std::string_view name = "sparse_weight_gradient";
  static constexpr bool takes_blocks = true;

  SynapseTable table;
  Index delay = 0;

  struct Body {
    SynapseTable table;
    Index delay;
    Index steps;
    View<const float> pre;
    View<const float> post;
    float* out;
    Blend blend;

    template <class Team>
    GSYN_HOST_DEVICE void operator()(Index row, const Team& team) const {
      const Range links = table.with_delay(row, delay);
      for (Index i = links.begin + team.member; i < links.end; i += Team::size) {
        const SynapseTable::Link link = table.links()[i];
        double sum = 0;
        for (Index step = 0; step < steps; ++step) {
          for (Index n = 0; n < pre.extent().n; ++n)
            sum += double{(&pre.at_step(step)[{n}])[link.partner]} * (&post.at_step(step)[{n}])[row];
        }
        blend.store(out[link.place], sum);
      }
    }
  };

  template <class Device>
  void run(const Device& device, const Binding& io, Blend blend) const {
    device.teams(
        table.rows, io.steps * io.inputs[0].extent().n * (1 + table.synapses / table.rows),
        Body{table.at(io.inputs[2].buffer), delay, io.steps, io.input(0), io.input(1), io.output(0).data(), blend});
  }
};

}  // namespace gsyn
