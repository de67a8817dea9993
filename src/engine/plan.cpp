// The second half of planning: the tasks of one step, in order.

#include "engine/plan.hpp"

#include <map>
#include <utility>

#include "engine/placement.hpp"

namespace gsyn {
namespace {

class StepWriter {
 public:
  StepWriter(const Model& model, const Placement& placement, Plan& plan)
      : model_(model), layers_(placement.layers), connections_(placement.connections), plan_(plan) {}

  void write() {
    add({plan_.tick, {{plan_.schedules, {}}}, {{plan_.clock, {}}}});
    std::map<Index, std::vector<std::size_t>> phases;
    for (std::size_t i = 0; i < layers_.size(); ++i) {
      phases[model_.layers[i].phase].push_back(i);
      start_step(i);
    }
    for (std::size_t i = 0; i < connections_.size(); ++i)
      clear_at_restart(connections_[i].trace, model_.connections[i].pre);
    for (const auto& [phase, members] : phases) {
      // Every delivery of a phase comes before any of its updates, so its layers see each other's previous step.
      for (const std::size_t i : members) trace_deliveries(i);
      for (const std::size_t i : members) deliver_to(i);
      for (const std::size_t i : members) update(i);
    }
    for (const Queue& tap : plan_.taps) observe(tap);
  }

 private:
  void add(Task task, Cadence when = {}) {
    task.when = when;
    plan_.step.push_back(std::move(task));
  }

  Index restart_period(std::size_t layer) const {
    const std::optional<std::size_t> input = model_.layers[layer].restart_on;
    return input ? model_.layers[*input].dynamics.source->schedule.hold : 0;
  }

  void clear_at_restart(const Operand& operand, std::size_t layer) {
    const Index period = restart_period(layer);
    if (operand.buffer && period > 0) add({Fill{0}, {}, {operand}}, Cadence::first_of(period));
  }

  void refresh_halo(std::size_t layer, const Operand& interior, Cadence when = {}) {
    const Halo& halo = plan_.halos[layer];
    const Border& border = model_.layers[layer].border;
    if (halo.empty() || !border.copies_cells()) return;
    add({FillHalo{halo, border}, {}, {interior.with(halo.add_to(interior.layout))}}, when);
  }

  // What a layer does before the step's first delivery.
  void start_step(std::size_t i) {
    const LayerPlacement& layer = layers_[i];
    for (const Operand& state : layer.states) clear_at_restart(state, i);
    if (layer.read_before_update && restart_period(i) > 0) {
      clear_at_restart(layer.activity, i);
      refresh_halo(i, layer.activity, Cadence::first_of(restart_period(i)));
    }
    for (const auto& [lag, frame] : layer.recalled) {
      add({RingRead{layer.history_ring, lag, restart_period(i)}, {layer.history}, {frame}});
      refresh_halo(i, frame);
    }
    if (layer.feed) {
      const Queue& feed = plan_.feeds[*layer.feed];
      add({RingRead{feed.ring()}, {feed.first_slot}, {layer.channels[0]}}, feed.when);
    }
  }

  void trace_deliveries(std::size_t post) {
    for (const std::size_t i : layers_[post].incoming) {
      const ConnectionPlacement& placed = connections_[i];
      if (placed.trace.buffer) add({*model_.connections[i].wiring.adjoint->trace, {placed.activity}, {placed.trace}});
    }
  }

  void deliver_to(std::size_t post) {
    // The first delivery to a channel overwrites it, which saves clearing it.
    std::vector<float> betas(layers_[post].channels.size(), 0);
    for (const std::size_t i : layers_[post].incoming)
      deliver(i, std::exchange(betas[model_.connections[i].channel], 1));
  }

  void deliver(std::size_t i, float beta) {
    const Connection& c = model_.connections[i];
    const ConnectionPlacement& placed = connections_[i];
    const Operand& channel = layers_[c.post].channels[c.channel];
    const std::size_t owner = c.wiring.adjoint_of.value_or(i);
    std::vector<Operand> inputs{placed.activity};
    if (connections_[owner].weights.buffer) inputs.push_back(connections_[owner].weights);
    if (owner != i && connections_[owner].trace.buffer) inputs.push_back(connections_[owner].trace);

    if (placed.spill.buffer) {
      const Connection& original = model_.connections[owner];
      const FoldHalo fold{original.wiring.adjoint->reach, model_.layers[original.pre].border};
      add({c.wiring.op, inputs, {placed.spill}, {c.wiring.scale, 0}, i});
      add({fold, {placed.spill}, {channel}, {1, beta}});
    } else {
      add({c.wiring.op, inputs, {channel}, {c.wiring.scale, beta}, i});
    }
    if (const Operand& bias = placed.bias; bias.buffer) {
      add({Copy{}, {bias.with(bias.layout.broadcast(channel.layout.extent))}, {channel}, Blend::add()});
    }
  }

  void update(std::size_t i) {
    const LayerPlacement& layer = layers_[i];
    const Operand monitor{plan_.monitors, {.extent = {}, .stride = {}, .offset = static_cast<Index>(i)}};
    std::vector<Operand> outputs{layer.activity, monitor};
    outputs.insert(outputs.end(), layer.states.begin(), layer.states.end());
    add({model_.layers[i].dynamics.update, layer.channels, outputs});
    refresh_halo(i, layer.activity);
    if (layer.history.buffer) add({RingWrite{layer.history_ring}, {layer.activity}, {layer.history}});
  }

  void observe(const Queue& tap) {
    const Probe& probe = model_.probes[tap.part];
    const Observation& wanted = probe.observation;
    const LayerPlacement& layer = layers_[probe.layer];
    Operand source = layer.activity;
    if (wanted.variable.kind == Variable::Kind::state) source = layer.states[wanted.variable.index];
    if (wanted.variable.kind == Variable::Kind::channel) source = layer.channels[wanted.variable.index];
    // A channel that nothing writes is zero, as the queue already is.
    if (!source.buffer) return;
    add({RingWrite{tap.ring()}, {source.with(source.layout.crop(wanted.origin, wanted.extent))}, {tap.first_slot}},
        tap.when);
  }

  const Model& model_;
  const std::vector<LayerPlacement>& layers_;
  const std::vector<ConnectionPlacement>& connections_;
  Plan& plan_;
};

}  // namespace

Plan make_plan(const Model& model) {
  Plan plan;
  const Placement placement = place(model, plan);
  StepWriter(model, placement, plan).write();
  return plan;
}

std::map<const Part*, double> bytes_by_owner(const Plan& plan) {
  std::map<const Part*, double> bytes;
  for (const Buffer& buffer : plan.buffers) {
    if (buffer.owner != nullptr) bytes[buffer.owner] += static_cast<double>(buffer.bytes);
  }
  return bytes;
}

}  // namespace gsyn
