#pragma once

// The passes of a training, in their order.

#include "compiler/training/unrolling.hpp"

namespace gsyn {

/// Gives the scans with dropout a mask as a further channel, and then settles what the streams hold.
void add_dropout(Unrolling& unrolling);
/// The paths, the loops, and which inputs stay the same through a sample.
void find_paths(Unrolling& unrolling);
/// Makes each normalisation by the batch's statistics part of its scan's step.
void fold_normalisations(Unrolling& unrolling);
/// Which scans and paths a gradient must pass, and each scan's step backwards. It refuses what has no gradient.
void differentiate(Unrolling& unrolling);
/// Whether a stream is stored as bits or counts.
bool keeps_packed(const Unrolling& unrolling, const Stream& stream);
/// Gives each stream its frames.
void place_samples(Unrolling& unrolling);
/// Which channels the backward tasks take from the forward ones, and which they compute within an UpdateGradient.
void choose_kept(Unrolling& unrolling);
void place_host_inputs(Unrolling& unrolling);
void write_forward_tasks(Unrolling& unrolling);

/// A gradient that a stream gets from the loss on some steps.
struct Seed {
  ScanId scan = 0;
  Operand gradient;
  Range steps;
};

std::vector<Seed> write_loss_tasks(Unrolling& unrolling);
/// In place of that, under a host.
std::vector<Seed> write_host_outputs(Unrolling& unrolling);
void write_backward_tasks(Unrolling& unrolling, const std::vector<Seed>& seeds);
void write_optimiser_tasks(Unrolling& unrolling);
void write_record_tasks(Unrolling& unrolling);

/// All of those, with the passes that a run has too.
void run_training_passes(Graph& graph, const Target& target);

}  // namespace gsyn
