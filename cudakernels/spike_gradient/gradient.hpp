#pragma once

#include "compute/ops/kernel_table.hpp"
#include "compute/ops/linear.hpp"
#include "cudakernels/card.hpp"

namespace gsyn::cuda {

/// A float32 weight gradient for any values. It does a third of the work where either input is exact in bfloat16, as
/// spikes and counts up to 256 are, and finds that out on the device. Of a value below 2^-110, up to 2^-133 is lost.
///
/// Two more inputs may be a second pair, whose gradient is added times `second_factor`. It declines that where one
/// pair fills the card.
std::optional<Kernel> plan_spike_gradient(const Card& card, const ConvWeightGradient& op, const Signature& signature,
                                          double second_factor = 0);

/// Offers it for gradients whose activity is stored as Storage::spikes.
void add_spike_gradient_kernels(KernelTable& table, const Card& card);

}  // namespace gsyn::cuda
