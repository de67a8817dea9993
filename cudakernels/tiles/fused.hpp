#pragma once

#include "compute/neurons/neurons.hpp"
#include "compute/ops/fused_update.hpp"
#include "cudakernels/tiles/tiling.hpp"

namespace gsyn::cuda {

/// Those for which plan_fused is instantiated. The others take their deliveries through memory.
using FusedNeurons = NeuronList<GeneralLifNeuron<false, true>, IntegratorNeuron, LifNeuron, LinearNeuron>;

template <class Neuron>
std::optional<Kernel> plan_fused(const Card& card, Method method, const Neuron& neuron, const FusedUpdate& op,
                                 const Signature& signature);

}  // namespace gsyn::cuda
