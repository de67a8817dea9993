#pragma once

#include "compute/ops/circuit.hpp"
#include "compute/ops/kernel_table.hpp"
#include "cudakernels/card.hpp"

namespace gsyn::cuda {

/// Queues the sending of the spikes that the history has in these words and steps, which count from `*first`. With a
/// wire, they are taken from that, and added to the history.
void send_spikes(cudaStream_t stream, const Circuit& circuit, const CircuitMemory& memory, const Index* first,
                 Range words, Range steps, const std::uint32_t* wire = nullptr);

void add_circuit_table_kernels(KernelTable& table, cudaStream_t stream);

}  // namespace gsyn::cuda
