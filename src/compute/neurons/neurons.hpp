#pragma once

// The neurons for which the back ends instantiate their kernels.

#include <optional>

#include "compute/neurons/conductance.hpp"
#include "compute/neurons/general_lif.hpp"
#include "compute/neurons/on_tile.hpp"
#include "compute/neurons/rate.hpp"
#include "compute/neurons/retina.hpp"
#include "compute/neurons/sparse_coding.hpp"
#include "compute/neurons/spiking.hpp"

namespace gsyn {

template <class... Neurons>
struct NeuronList {
  template <class... More>
  using With = NeuronList<Neurons..., More...>;
};

/// Those that a FusedUpdate takes.
using BlockNeurons =
    NeuronList<InputNeuron, LinearNeuron, IntegratorNeuron, LifNeuron, PoissonNeuron, RefractoryLifNeuron,
               CurrentLifNeuron, IzhikevichNeuron, LcaNeuron<false>, OnTile<PoissonNeuron>,
               GeneralLifNeuron<false, true>, GeneralLifNeuron<true, true>, GeneralLifNeuron<true, false>>;
/// Those that an Update takes.
using BuiltInNeurons = BlockNeurons::With<LcaNeuron<true>, IstaNeuron, RateNeuron, LeakyIntegratorNeuron,
                                          ConductanceNeuron, OnTile<ConductanceNeuron>, OnTile<CappedConductanceNeuron>,
                                          OnTile<RetinaNeuron>, CombiningNeuron, GeneralLcaNeuron<Threshold>,
                                          GeneralLcaNeuron<Transfer>, TimeScaleNeuron, WatchingNeuron>;
using SparseCodingNeurons = NeuronList<LcaNeuron<false>, LcaNeuron<true>, IstaNeuron, GeneralLcaNeuron<Threshold>>;

/// Returns plan(neuron) for the neuron of `update`, or nothing where it is not in the list.
template <class... Neurons, class Plan>
std::optional<Kernel> plan_for_neuron(NeuronList<Neurons...> /*list*/, const AnyOp& update, const Plan& plan) {
  std::optional<Kernel> kernel;
  const auto attempt = [&]<class Neuron>(const Update<Neuron>* op) {
    if (op != nullptr) kernel = plan(op->neuron);
  };
  (attempt(update.is<Update<Neurons>>() ? &update.as<Update<Neurons>>() : nullptr), ...);
  return kernel;
}

}  // namespace gsyn
