// A CodingStep has its activity and its error in registers, so it adds up their norms and energies. The tasks that
// wanted those then only add its parts, and a loop stores its activity only on the steps on which others still read it.

#include "compiler/passes/passes.hpp"
#include "compute/ops/traits.hpp"

namespace gsyn {
namespace {

bool names(const std::vector<Operand>& operands, const Operand& array) {
  return std::ranges::count(operands, array.buffer, &Operand::buffer) > 0;
}

// Returns the operand of the total's parts, unless the step has too many.
std::optional<Operand> parts_for(Graph& graph, Task& step, CodingStep& op, const CodingStep::Total& total) {
  auto place = static_cast<std::size_t>(std::ranges::find(op.totals, total) - op.totals.begin());
  if (place == CodingStep::most_totals) return std::nullopt;
  if (place == op.totals.size()) {
    op.totals.push_back(total);
    step.outputs[CodingStep::first_total + place] =
        graph.buffers.add_tensor(CodingStep::parts_of(step.outputs[CodingStep::activity].layout.extent), *step.owner);
  }
  return step.outputs[CodingStep::first_total + place];
}

void take_totals(Graph& graph, Task& step, CodingStep& op, std::span<Task> later, bool of_error) {
  const Operand layer = step.outputs[of_error ? CodingStep::error : CodingStep::activity];
  for (Task& task : later) {
    if (names(task.outputs, layer)) return;
    if (task.inputs.empty() || !task.inputs[0].is_same(layer)) continue;
    const std::optional<OpTraits::Summing> summing = traits_of(task.op).total;
    const bool has_settings = std::ranges::any_of(std::span(task.inputs).subspan(1),
                                                  [](const Operand& input) { return input.buffer.has_value(); });
    if (!summing || has_settings) continue;
    std::vector<Operand> all_parts;
    for (const Term& term : summing->terms) {
      if (const std::optional<Operand> parts = parts_for(graph, step, op, {term, of_error}))
        all_parts.push_back(*parts);
    }
    if (all_parts.size() < summing->terms.size()) continue;
    task.op = summing->from_parts;
    task.inputs = all_parts;
    if (std::ranges::count(step.joins, task.owner) == 0) step.joins.push_back(task.owner);
  }
}

// A task before the step sees what the previous one has stored. So does the step itself, when it is packed.
std::vector<Schedule> needs_of(const Graph& graph, Index own) {
  const Task& step = graph.tasks[own];
  Schedule on_save = Schedule::never();
  on_save.on_save = true;
  std::vector needs{on_save};
  for (Index i = 0; i < std::ssize(graph.tasks); ++i) {
    const Task& task = graph.tasks[i];
    const bool repacks = task.changes_weights && names(task.outputs, step.inputs[CodingStep::weights]);
    if (!repacks && !names(task.inputs, step.outputs[CodingStep::activity])) continue;
    const Schedule when = i < own ? shifted(task.when, -1) : task.when;
    if (std::ranges::count(needs, when) == 0) needs.push_back(when);
  }
  return needs;
}

}  // namespace

void fuse_totals(Graph& graph, const Target& target) {
  for (const Stage& stage : graph.stages) {
    for (Index i = stage.tasks.begin; i < stage.tasks.end; ++i) {
      Task& step = graph.tasks[i];
      std::optional<CodingStep> op = traits_of(step.op).coding;
      if (!op) continue;
      const std::span later = std::span(graph.tasks).subspan(i + 1, stage.tasks.end - i - 1);
      take_totals(graph, step, *op, later, false);
      if (op->loop) take_totals(graph, step, *op, later, true);
      step.op = *op;
      if (op->loop) step.stores_all = target.options().pruning ? needs_of(graph, i) : std::vector{Schedule{}};
    }
  }
}

}  // namespace gsyn
