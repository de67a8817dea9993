#pragma once

#include "cudakernels/tiles/tiling.hpp"
#include "neurons/neurons.hpp"
#include "ops/advance.hpp"

namespace gsyn::cuda {

/// Those for which plan_fused is instantiated. The others take their deliveries through memory.
using FusedNeurons = NeuronList<GeneralLifNeuron<false, true>, IntegratorNeuron, LifNeuron, LinearNeuron>;

template <class Neuron>
std::optional<Kernel> plan_fused(const Card& card, Method method, const Neuron& neuron, const Advance& op,
                                 const Signature& signature);

}  // namespace gsyn::cuda
