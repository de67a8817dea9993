// The tasks of a delivery that is no part of an update.

#include "compute/ops/gemm_source.hpp"
#include "compute/ops/linear.hpp"
#include "compute/ops/plugin_op.hpp"
#include "compute/ops/shared_moments.hpp"
#include "runtime/engine/tasks.hpp"

namespace gsyn {
namespace {

const BatchNorm* training_norm(const AnyOp& op) {
  const BatchNorm* norm = op.is<BatchNormBackward>() ? &op.as<BatchNormBackward>().forward : nullptr;
  if (op.is<BatchNorm>()) norm = &op.as<BatchNorm>();
  return norm != nullptr && norm->training ? norm : nullptr;
}

void add_totals(const Connection& c, const Operand& x, const Operand& dy, const Operand& totals, Schedule when,
                TaskList& tasks) {
  tasks.add({FeatureTotals{}, {x, dy}, {totals}}, &c, when);
  tasks.add({SumOverRanks{c.tiles.summed, totals.layout.extent.f * Index{sizeof(Totals)}, true}, {}, {totals}}, &c,
            when);
}

// The outputs whose windows need nothing from the halo, if they are most of them.
std::optional<Cells> interior_of(const Model& model, const Connection& c, const Sliding& sliding, const Task& task) {
  const Layer& pre = model.layers[c.pre];
  const Spatial inputs = task.inputs[0].layout.extent.space();
  const Dims& outputs = task.outputs[0].layout.extent;
  Cells interior;
  for (int axis = 0; axis < spatial_axes; ++axis) {
    const Range tile = model.coords.cells(pre.tiles.partition)[axis];
    const bool constant = !pre.border.copies_cells();
    const Range ready{constant && tile.begin == 0 ? 0 : c.lowered.reach.before[axis],
                      inputs[axis] - (constant && tile.end == pre.tiles.whole[axis] ? 0 : c.lowered.reach.after[axis])};
    interior[axis] = {outputs.space()[axis], 0};
    for (Index output = 0; output < outputs.space()[axis]; ++output) {
      const auto cut = sliding.cut(axis, {output, output + 1}, inputs[axis]);
      if (!cut) return std::nullopt;
      if (cut->inputs.begin >= ready.begin && cut->inputs.end <= ready.end)
        interior[axis] = {std::min(interior[axis].begin, output), output + 1};
    }
  }
  return 2 * Dims::of(1, space_of(interior), 1).cells() > outputs.cells() ? std::optional(interior) : std::nullopt;
}

Task piece_of(Task task, const Sliding& sliding, const Cells& outputs) {
  Layout& in = task.inputs[0].layout;
  Cells inputs;
  Spatial padding{};
  for (int axis = 0; axis < spatial_axes; ++axis) {
    const Sliding::Cut cut = sliding.cut(axis, outputs[axis], in.extent.space()[axis]).value();
    inputs[axis] = cut.inputs;
    padding[axis] = cut.padding;
  }
  task.op = with_padding(task.op, padding);
  in = in.crop_space(corner_of(inputs), space_of(inputs));
  task.outputs[0].layout = task.outputs[0].layout.crop_space(corner_of(outputs), space_of(outputs));
  return task;
}

// The interior, and then the sides of the rim.
Tasks pieces_of(const Task& task, const Sliding& sliding, const Cells& interior) {
  Tasks pieces{piece_of(task, sliding, interior)};
  const Dims& extent = task.outputs[0].layout.extent;
  Cells rest{{{0, extent.z}, {0, extent.y}, {0, extent.x}}};
  for (int axis = 0; axis < spatial_axes; ++axis) {
    for (const Range side : {Range{0, interior[axis].begin}, Range{interior[axis].end, extent.space()[axis]}}) {
      if (side.size() == 0) continue;
      rest[axis] = side;
      pieces.emplace_back(piece_of(task, sliding, rest)).is_rim = true;
    }
    rest[axis] = interior[axis];
  }
  return pieces;
}

// While the halo is on its way, the interior is computed. The rim follows.
void add_overlapping(const Model& model, const Connection& c, const Task& task, Storage storage, Schedule when,
                     TaskList& tasks) {
  const bool is_divisible = !task.op.is<Local>() && !task.op.is<PluginOp>();
  const std::optional<Sliding> sliding = is_divisible ? Sliding::of(task.op) : std::nullopt;
  const std::optional<Cells> interior =
      sliding && tasks.is_under_way(task.inputs[0]) ? interior_of(model, c, *sliding, task) : std::nullopt;
  const Tasks pieces = interior ? pieces_of(task, *sliding, *interior) : Tasks{};
  const auto can_read = [storage](const Task& piece) {
    const std::optional<ImplicitGemm> gemm =
        ImplicitGemm::of(piece.op, piece.inputs[0].layout, piece.outputs[0].layout);
    return !gemm || GemmSource::can_read(*gemm, storage);
  };
  if (pieces.empty() || !std::ranges::all_of(pieces, can_read)) return tasks.add(task, &c, when);
  tasks.add_meanwhile(pieces.front(), &c, when);
  for (const Task& rim : std::span(pieces).subspan(1)) tasks.add(rim, &c, when);
}

}  // namespace

bool shares_moments(const Connection& c) {
  return c.tiles.summed.any() &&
         (training_norm(c.lowered.op) != nullptr || (c.lowered.adapt && c.lowered.adapt->is<TrackMoments>()));
}

Tasks synapse_starts(const Connection& c, const ConnectionPlacement& placed) {
  Tasks tasks;
  for (std::size_t s = 0; s < placed.states.size(); ++s)
    tasks.push_back({Fill{c.lowered.states[s].start}, {}, {placed.states[s]}});
  return tasks;
}

Border fold_border(const Model& model, const Connection& c) {
  return c.lowered.adjoint_of && c.lowered.folds_halo
             ? model.layers[model.connections[*c.lowered.adjoint_of].pre].border
             : Border{};
}

void prepare_delivery(const Model& model, const Placement& placement, std::size_t connection, TaskList& tasks) {
  const Connection& c = model.connections[connection];
  const ConnectionPlacement& placed = placement.connections[connection];
  const Schedule when = model.layers[c.post].updates;
  if (placed.trace.buffer) tasks.add({c.lowered.adjoint->trace->op, {placed.activity}, {placed.trace}}, &c, when);
  if (!c.lowered.adapt) return;
  std::vector<Operand> adapting;
  for (std::size_t p = 0; p < placed.parameters.size(); ++p) {
    if (c.lowered.parameters[p].adapts) adapting.push_back(placed.parameters[p]);
  }
  if (!placed.totals.buffer) return tasks.add({*c.lowered.adapt, {placed.activity}, adapting}, &c, when);
  add_totals(c, placed.activity, {}, placed.totals, when, tasks);
  tasks.add({TrackTotals{c.lowered.adapt->as<TrackMoments>()}, {placed.totals}, adapting}, &c, when);
}

void deliver(const Model& model, const Plan& plan, std::size_t connection, const Operand& channel, float beta,
             TaskList& tasks) {
  const Connection& c = model.connections[connection];
  const std::vector<ConnectionPlacement>& all = plan.placement->connections;
  const ConnectionPlacement& placed = all[connection];
  const ConnectionPlacement& owner = all[model.owner_of(connection)];
  const Index held_for = plan.strategy.connections[connection].held_for;
  const Schedule when = held_for > 0 ? Schedule::holding(held_for) : plan.strategy.layers[c.post].updates;
  const Operand trace = c.lowered.adjoint_of ? all[*c.lowered.adjoint_of].trace : Operand{};

  Task task{c.lowered.op, {placed.activity}, {channel}, {c.lowered.scale, beta}, connection};
  task.draw_schedule = c.draw_schedule;
  if (owner.weights.buffer) task.inputs.push_back(owner.weights);
  task.inputs.insert(task.inputs.end(), owner.parameters.begin(), owner.parameters.end());
  if (trace.buffer) task.inputs.push_back(trace);
  if (c.tiles.has_partial_sums) std::tie(task.outputs[0], task.blend.beta) = std::pair(placed.partial_sums, 0);
  if (placed.memory.buffer) task.outputs.push_back(placed.memory);
  task.outputs.insert(task.outputs.end(), placed.states.begin(), placed.states.end());
  if (const BatchNorm* norm = training_norm(c.lowered.op); norm != nullptr && placed.totals.buffer) {
    const Operand& x = trace.buffer ? trace : placed.activity;
    const Operand dy = trace.buffer ? placed.activity : Operand{};
    add_totals(c, x, dy, placed.totals, when, tasks);
    task.op = NormaliseByTotals{norm->epsilon};
    task.inputs = {x, dy, owner.weights, owner.parameters[0], placed.totals};
  }
  add_overlapping(model, c, task, plan.strategy.connections[connection].storage, when, tasks);

  if (placed.partial_sums_wire) {
    tasks.fold(*placed.partial_sums_wire, placed.partial_sums, channel, beta, &c, when);
  } else if (c.tiles.has_partial_sums && c.tiles.partial.any()) {
    const Layout& partial_sums = placed.partial_sums.layout;
    tasks.add({SumOverRanks{c.tiles.partial, std::max(partial_sums.bytes(), float_bytes(partial_sums.frame))},
               {},
               {placed.partial_sums}},
              &c, when);
    tasks.add({Copy{}, {placed.partial_sums}, {channel}, {1, beta}}, &c, when);
  } else if (c.tiles.has_partial_sums) {
    tasks.add({FoldHalo{c.tiles.partial_sums, fold_border(model, c)}, {placed.partial_sums}, {channel}, {1, beta}}, &c,
              when);
  }
  if (const Operand& bias = placed.bias; bias.buffer)
    tasks.add({Copy{}, {bias.with(bias.layout.broadcast(channel.layout.extent))}, {channel}, Blend::add()}, &c, when);
}

}  // namespace gsyn
