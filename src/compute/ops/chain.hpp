#pragma once

#include <string_view>
#include <vector>

#include "compute/ops/kernel.hpp"

namespace gsyn {

/// Ops in one launch, each of which makes a neuron's results from that neuron's own values, or a batch element's from
/// its own. Those that name the same array do so by the same operand.
struct Chain {
  static constexpr std::string_view name = "chain";

  struct Member {
    AnyOp op;
    /// Places among the chain's operands: its inputs, and then its outputs.
    std::vector<std::size_t> inputs;
    std::vector<std::size_t> outputs;
    Blend blend;
    Index period = 1;  ///< it runs on the steps whose remainder by this is the phase
    Index phase = 0;
    Index lead = 0;  ///< 1 where it belongs to the next step

    /// Its own operands, from those of the chain.
    Binding within(const Binding& chain) const {
      Binding own{.inputs = {}, .outputs = {}, .clock = chain.clock};
      const std::size_t first_output = chain.inputs.size();
      for (const std::size_t i : inputs)
        own.inputs.push_back(i < first_output ? chain.inputs[i] : View<const void>(chain.outputs[i - first_output]));
      for (const std::size_t i : outputs) own.outputs.push_back(chain.outputs[i - first_output]);
      return own;
    }
  };

  std::vector<Member> members;

  static void describe(OpTraits& traits);
};

}  // namespace gsyn
