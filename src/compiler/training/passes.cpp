#include "compiler/training/passes.hpp"

#include "compiler/passes/passes.hpp"

namespace gsyn {

void run_training_passes(Graph& graph, const Target& target) {
  Unrolling unrolling(graph, target);
  // No sample leaves anything for the next, so nothing has to restart.
  graph.assigns.clear();
  graph.ties.clear();
  graph.setup.clear();
  graph.stages = {{.scans = by_phase(graph), .is_blocked = true, .block_steps = unrolling.block_steps}};
  graph.windows = {unrolling.block_steps, {unrolling.sample.end}};

  add_dropout(unrolling);
  specialise_neurons(graph, target);
  find_paths(unrolling);
  fold_normalisations(unrolling);
  fuse_pooling(graph, target);
  differentiate(unrolling);
  place_samples(unrolling);
  choose_kept(unrolling);
  const Training& training = unrolling.training;
  if (training.host) place_host_inputs(unrolling);
  write_forward_tasks(unrolling);
  const std::vector<Seed> seeds = training.host ? write_host_outputs(unrolling) : write_loss_tasks(unrolling);
  if (!training.validates) write_backward_tasks(unrolling, seeds);
  if (!training.validates && !training.host) write_optimiser_tasks(unrolling);
  write_record_tasks(unrolling);
  graph.stages[0].tasks = {0, std::ssize(graph.tasks)};
  graph.windows.steps = unrolling.sample.end;
}

}  // namespace gsyn
