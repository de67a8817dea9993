// The tasks that a batch has once: its loss, the optimiser's change, and the probes' frames.

#include "compiler/graph/exchange.hpp"
#include "compiler/graph/records.hpp"
#include "compiler/training/passes.hpp"
#include "compute/ops/summaries.hpp"

namespace gsyn {
namespace {

Operand floats_of(Unrolling& unrolling, std::optional<ScanId> scan, Range steps) {
  return scan ? unrolling.as_floats(*scan, unrolling.stored(*scan), steps, false) : Operand{};
}

}  // namespace

std::vector<Seed> write_loss_tasks(Unrolling& unrolling) {
  const Graph& graph = unrolling.graph;
  const Training& training = unrolling.training;
  const Part* owner = graph.scans[training.figure_layer].owner;
  const Operand figures = unrolling.stored(training.figure_layer);
  const Range steps{training.loss.over == Loss::Over::last ? unrolling.sample.end - 1 : 0, unrolling.sample.end};
  std::vector<Seed> seeds;
  Operand gradient;
  if (!training.validates) {
    gradient =
        seeds.emplace_back(Seed{training.loss_layer, unrolling.temporary(training.loss_layer, steps), steps}).gradient;
    unrolling.add({.op = Fill{0}, .inputs = {}, .outputs = {gradient}, .owner = owner}, steps);
  }
  unrolling.add_once(
      {.op = training.loss,
       .inputs = {floats_of(unrolling, training.loss_layer, steps), floats_of(unrolling, training.label_layer, steps),
                  floats_of(unrolling, training.target_layer, steps)},
       .outputs = {gradient, figures, graph.gradients},
       .owner = owner});

  const Training::Penalty& penalty = training.penalty;
  for (const ScanId i : penalty.layers) {
    const Stream& stream = graph.streams[i];
    const RatePenalty op{penalty.weight, penalty.target, training.loss.schedule,
                         graph.stores[i].keeps_packed ? stream.type : ValueType{}};
    const Operand distances = unrolling.temporary(i, {});
    const Seed& seed = seeds.emplace_back(Seed{i, unrolling.temporary(i, {}), unrolling.sample});
    unrolling.add_once(
        {.op = op, .inputs = {unrolling.stored(i)}, .outputs = {distances, seed.gradient}, .owner = owner});
    unrolling.add_once({.op = Total{{}, {}, Measure::energy, 2},
                        .inputs = {distances},
                        .outputs = {figures.crop({.f = Loss::penalty}, {stream.extent.n, 1, 1, 1, 1})},
                        .blend = {penalty.weight / static_cast<double>(stream.extent.per_sample()), 1},
                        .owner = owner});
  }
  return seeds;
}

void write_optimiser_tasks(Unrolling& unrolling) {
  Graph& graph = unrolling.graph;
  const Scan& figures = graph.scans[unrolling.training.figure_layer];
  for (const Task& task : sum_over_ranks(graph.gradients, batch_axis & graph.coords.split.divided()))
    unrolling.add_once(task);
  const Operand plan{graph.buffers.add(sizeof(ChangePlan)), {}};
  unrolling.add_once({.op = PlanChange{unrolling.training.optimiser, unrolling.sample.end},
                      .inputs = {graph.gradients},
                      .outputs = {plan, figures.monitor},
                      .owner = figures.owner});
  for (const Trained& each : graph.trained) {
    unrolling.add_once({.op = each.op,
                        .inputs = {plan},
                        .outputs = {each.values, each.gradient, each.earlier, each.moments[0], each.moments[1]},
                        .owner = graph.buffers[*each.values.buffer].owner,
                        .changes_weights = true});
  }
}

void write_record_tasks(Unrolling& unrolling) {
  Graph& graph = unrolling.graph;
  for (Record record : graph.records) {
    if (record.reduction) graph.buffers[*record.reduction->outputs[0].buffer].frames = unrolling.block_steps;
    const Layout reduced = record.reduction ? record.reduction->outputs[0].layout : Layout{};
    // No sum may go on past a frame that is due.
    const Index cut = record.sums.buffer ? std::gcd(record.when.period, unrolling.sample.end) : unrolling.sample.end;
    const bool takes_last = !record.sums.buffer && record.when == Schedule::last_of(unrolling.sample.end);
    for (Range steps{0, takes_last ? unrolling.sample.end - 1 : 0}; steps.end < unrolling.sample.end;) {
      steps = {steps.end, std::min(steps.end + unrolling.block_steps, round_up(steps.end + 1, cut))};
      Operand source = record.source;
      if (record.edge)
        source = unrolling.as_floats(record.scan, unrolling.stored(record.scan), steps, true)
                     .crop(source.port->origin, source.layout.extent);
      if (record.reduction) record.reduction->outputs[0].layout = reduced.at_step(-steps.begin);
      for (const Task& task : record_tasks(graph, record, source, false)) unrolling.add(task, steps);
    }
  }
}

}  // namespace gsyn
