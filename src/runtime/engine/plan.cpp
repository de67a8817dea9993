// The last part of planning: the tasks of each stage, in order.

#include "runtime/engine/plan.hpp"

#include <algorithm>
#include <map>
#include <utility>

#include "compute/ops/pointwise.hpp"
#include "model/layer_graph.hpp"
#include "model/update_order.hpp"
#include "runtime/engine/tasks.hpp"

namespace gsyn {
namespace {

class TaskWriter {
 public:
  TaskWriter(const Model& model, Plan& plan)
      : model_(model),
        placement_(*plan.placement),
        strategy_(plan.strategy),
        layers_(placement_.layers),
        connections_(placement_.connections),
        recalled_(placement_.recalled),
        plan_(plan) {}

  void write() {
    add({plan_.tick, {{plan_.schedules, {}}}, {{plan_.started, {}}, {plan_.clocks, {}}}}, nullptr);
    plan_.stages.push_back({0, 1, true});
    for (std::size_t i = 0; i < connections_.size(); ++i)
      append(plan_.setup, normalising_tasks(model_.connections[i], connections_[i]));
    for (std::size_t i = 0; i < strategy_.stages.size(); ++i) {
      const std::size_t begin = plan_.tasks.size();
      write_stage(i);
      // Only between blocked stages does every task come equally often.
      const bool goes_on =
          i + 1 < strategy_.stages.size() && strategy_.stages[i].blocked && strategy_.stages[i + 1].blocked;
      if (!goes_on) tasks_.end_exchanges();
      plan_.stages.push_back({begin, plan_.tasks.size(), strategy_.stages[i].blocked});
    }
    if (model_.simulation.step_zero) write_step_zero();
  }

 private:
  void add(Task task, const Part* owner, Schedule when = {}) { tasks_.add(std::move(task), owner, when); }

  // Its clock stands one step before the first.
  void write_step_zero() {
    const std::size_t begin = plan_.tasks.size();
    for (Index i = 0; i < plan_.tick.clock_count(); ++i) {
      const Operand clock{plan_.clocks, {.extent = {}, .stride = {}, .offset = i * plan_.tick.clock_stride}};
      add({SetClock{{-1, 0, model_.elements().begin, -1}}, {}, {clock}}, nullptr);
    }
    const auto receives = [this](std::size_t i) {
      return model_.layers[i].dynamics.initial.kind == InitialOutput::Kind::updates;
    };
    std::vector<std::size_t> order(layers_.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(
        order, {}, [&](std::size_t i) { return std::pair(receives(i), receives(i) ? model_.layers[i].phase : 0); });
    for (const std::size_t i : order) {
      if (!model_.has_initial_output(i)) continue;
      if (receives(i)) receive_in_step_zero(i);
      for (const Task& task : opening_tasks(model_, plan_, i)) add(task, &model_.layers[i]);
      refresh_halo(i, layers_[i].activity, layers_[i].store());
      remember(i);
    }
    for (std::size_t tap = 0; tap < strategy_.taps.size(); ++tap) {
      if (model_.probes[strategy_.taps[tap].probe].observation.schedule.at_step_zero)
        tasks_.append(tap_tasks(model_, placement_, plan_, tap, true));
    }
    tasks_.end_exchanges();
    for (Task& task : std::span(plan_.tasks).subspan(begin)) task.when = Schedule::never();
    plan_.step_zero = plan_.stages.emplace_back(Stage{begin, plan_.tasks.size()});
  }

  // The channels are still zero.
  void receive_in_step_zero(std::size_t post) {
    for (const std::size_t i : strategy_.layers[post].incoming) {
      const Connection& c = model_.connections[i];
      if (age_of(model_, c) > 0) continue;
      if (strategy_.connections[i].recall) recall({c.pre, 0}, recalled_[strategy_.layers[post].stage].at({c.pre, 0}));
      deliver(model_, plan_, i, layers_[post].channels[c.channel], 1, tasks_);
    }
  }

  void recall(const Recall& past, const Operand& frame) {
    const LayerPlacement& layer = layers_[past.layer];
    const Index restarts = past.restart_periods.empty() ? 0 : *past.restart_periods.begin();
    const RingRead read{layer.history_ring, past.age, restarts,
                        model_.has_initial_output(past.layer) && restarts == 0 ? 1 : 0};
    // Before step zero even a constant border is zero.
    const Border& border = model_.layers[past.layer].border;
    const Halo& halo = strategy_.layers[past.layer].halo;
    if (model_.simulation.step_zero && past.age > 1 && border.value != 0 && !halo.empty()) {
      add({Bursts{.begin = static_cast<double>(past.age), .end = HUGE_VAL, .height = border.value},
           {},
           {frame.with(halo.add_to(frame.layout))}},
          &model_.layers[past.layer]);
    }
    add({read, {layer.history}, {frame}}, &model_.layers[past.layer]);
    for (const Index period : past.restart_periods) {
      if (period != restarts) add({ClearAfterRestart{past.age, period}, {}, {frame}}, &model_.layers[past.layer]);
    }
    refresh_halo(past.layer, frame, frame.buffer);
  }

  void write_stage(std::size_t stage) {
    std::map<Index, std::vector<std::size_t>> phases;
    for (const std::size_t i : strategy_.stages[stage].layers) {
      if (!strategy_.layers[i].host) phases[model_.layers[i].phase].push_back(i);
      start_step(i);
    }
    for (const auto& [past, frame] : recalled_[stage]) recall(past, frame);
    for_each_learner(stage, [this](const Connection& c, const ConnectionPlacement& placed) {
      tasks_.append(tasks_before_learning(model_, c, placed));
    });
    for (auto& [phase, members] : phases) {
      std::ranges::sort(members, {}, [this](std::size_t i) { return update_rank(model_, i); });
      // Every delivery of a phase comes before any of its updates, so its layers see each other's previous step.
      for (const std::size_t i : members) {
        for (const std::size_t c : strategy_.layers[i].incoming) prepare_delivery(model_, placement_, c, tasks_);
      }
      for (const std::size_t i : members) deliver_to(i);
      for (const std::size_t i : members) update(i);
    }
    end_step(stage);
  }

  template <class Visit>
  void for_each_learner(std::size_t stage, const Visit& visit) const {
    for (const std::size_t layer : strategy_.stages[stage].layers) {
      for (const std::size_t i : strategy_.layers[layer].learners) visit(model_.connections[i], connections_[i]);
    }
  }

  void end_step(std::size_t stage) {
    for (const bool teaches : {true, false}) {
      for_each_learner(stage, [&](const Connection& c, const ConnectionPlacement& placed) {
        if (c.learning->teaches == teaches) tasks_.append(learning_tasks(c, placed));
      });
    }
    tasks_.append(following_tasks(model_, placement_, stage, strategy_));
    for (const std::size_t i : strategy_.stages[stage].layers) {
      if (model_.layers[i].dynamics.adaptive_step) tasks_.append(adaptive_step_tasks(model_, placement_, i));
      for (const std::size_t tap : strategy_.layers[i].taps) tasks_.append(tap_tasks(model_, placement_, plan_, tap));
    }
  }

  void start_states(std::size_t i) {
    const Dynamics& dynamics = model_.layers[i].dynamics;
    const LayerPlacement& layer = layers_[i];
    const Restarts& restarts = model_.layers[i].restarts;
    const auto start = [&](const Task& task) {
      plan_.setup.push_back(task);
      add_at(restarts, task, model_.layers[i]);
    };
    for (std::size_t s = 0; s < layer.states.size(); ++s) {
      if (s >= dynamics.starts.size()) {
        clear_at(restarts, layer.states[s], i);
      } else {
        start(start_task(model_, placement_, i, s, layer.states[s]));
      }
    }
    if (!dynamics.adaptive_step) return;
    start({Fill{1}, {}, {layer.parameters[dynamics.adaptive_step->parameter]}});
    clear_at(restarts, layer.step_memory, i);
  }

  void start_synapses(std::size_t i) {
    const Connection& c = model_.connections[i];
    clear_at(c.trace_restarts, connections_[i].trace, c.pre);
    if (synapse_delays(c).second > 0) clear_at(c.restarts, connections_[i].memory, c.pre);
    for (const Task& task : synapse_starts(c, connections_[i])) {
      plan_.setup.push_back(task);
      add_at(synapse_restarts(model_, c), task, c);
    }
  }

  void add_at(const Restarts& restarts, const Task& task, const Part& owner) {
    for (const Index period : restarts.periods()) add(task, &owner, Schedule::first_of(period));
  }

  void clear_at(const Restarts& restarts, const Operand& operand, std::size_t layer) {
    if (operand.buffer) add_at(restarts, {Fill{0}, {}, {operand}}, model_.layers[layer]);
  }

  const SharedStore* shared(std::optional<BufferId> store) const {
    const auto found = store ? placement_.shared.find(*store) : placement_.shared.end();
    return found == placement_.shared.end() ? nullptr : &found->second;
  }

  void refresh_halo(std::size_t layer, const Operand& interior, std::optional<BufferId> store, Schedule when = {}) {
    const Layer& part = model_.layers[layer];
    if (const SharedStore* between_tiles = shared(store)) return tasks_.start_exchange(*between_tiles, &part, when);
    const Halo& halo = strategy_.layers[layer].halo;
    if (part.tiles.cut.any() || halo.empty() || !part.border.copies_cells() || !interior.buffer) return;
    add({FillHalo{halo, part.border}, {}, {interior.with(halo.add_to(interior.layout))}}, &part, when);
  }

  // A halo that only the next step reads is exchanged at its start, so that its deliveries overlap with that.
  bool refreshes_early(std::size_t layer) const {
    const SharedStore* store = shared(layers_[layer].store());
    return store != nullptr && !store->read_late;
  }

  // What a layer does before the step's first delivery.
  void start_step(std::size_t i) {
    const LayerPlacement& layer = layers_[i];
    start_states(i);
    for (const std::size_t c : strategy_.layers[i].incoming) start_synapses(c);
    if (layer.read_before_update) {
      const Restarts& clears = strategy_.layers[i].clears;
      clear_at(clears, layer.activity, i);
      if (const auto bits = layer.bits.buffer)
        clear_at(clears, {bits, Layout::flat(plan_.buffers[*bits].bytes / float_bytes(1))}, i);
      refresh_halo(i, layer.activity, layer.store(), Schedule::holding(refreshes_early(i) ? 1 : clears.grid()));
    }
    if (layer.fed.buffer) {
      const Source& source = *model_.layers[i].dynamics.source;
      add({Copy{}, {layer.fed}, {layer.channels[0]}, {source.fed_scale, 0}}, &model_.layers[i],
          Schedule::holding(source.frame_steps));
    }
    if (layer.feed) {
      const Queue& feed = plan_.feeds[*layer.feed];
      add({RingRead{feed.ring()}, {feed.first_slot}, {layer.channels[0]}}, &model_.layers[i],
          Schedule::holding(feed.when.period));
    }
  }

  void deliver_to(std::size_t post) {
    const LayerPlacement& layer = layers_[post];
    // The first delivery to a channel overwrites it, which saves clearing it.
    std::vector<float> betas(layer.channels.size(), 0);
    const auto deliver_all = [&](bool held, const std::vector<Operand>& targets) {
      for (const std::size_t i : strategy_.layers[post].incoming) {
        const std::size_t channel = model_.connections[i].channel;
        const ConnectionStrategy& chosen = strategy_.connections[i];
        if (i != strategy_.layers[post].fused && !chosen.in_loop && (chosen.held_for > 0) == held)
          deliver(model_, plan_, i, targets[channel], std::exchange(betas[channel], 1), tasks_);
      }
    };
    deliver_all(true, layer.held_drives);
    for (std::size_t c = 0; c < layer.channels.size(); ++c) {
      const Operand& held = layer.held_drives[c];
      if (held.buffer && held.buffer != layer.channels[c].buffer)
        add({Copy{}, {held}, {layer.channels[c]}}, &model_.layers[post]);
    }
    deliver_all(false, layer.channels);
  }

  const ConnectionPlacement& weights_owner(std::size_t i) const { return connections_[model_.owner_of(i)]; }

  template <class T>
  static void append(std::vector<T>& items, const std::vector<T>& more) {
    items.insert(items.end(), more.begin(), more.end());
  }

  Task advance_task(std::size_t i) const {
    const LayerPlacement& layer = layers_[i];
    const LayerStrategy& strategy = strategy_.layers[i];
    Task task{advance_of(model_, i, strategy.fused, strategy.pools), {}, {layer.activity, layer.bits, layer.monitor}};
    task.delivers = strategy.fused;
    task.draw_schedule = model_.layers[i].draw_schedule;
    if (const auto c = strategy.fused)
      task.inputs = {connections_[*c].activity, weights_owner(*c).weights, connections_[*c].bias};
    task.inputs.resize(FusedUpdate::first_channel);
    append(task.inputs, layer.channels);
    if (strategy.pools) {
      const std::size_t pooled = model_.connections[*strategy.pools].post;
      append(task.outputs, {layers_[pooled].activity, layers_[pooled].bits, layers_[pooled].monitor});
    }
    task.outputs.resize(FusedUpdate::first_state);
    append(task.outputs, layer.states);
    append(task.outputs, layer.traces);
    return task;
  }

  // The step reconstructs for itself. On the first step and after the weights have changed, that is not what the
  // trailing layer holds, so the error gets the difference.
  void correct_reconstruction(const CodingLoop& loop) {
    const Connection& last = model_.connections[loop.connections[1]];
    const std::size_t backward = loop.connections.front();
    const std::optional<Learning>& learning = model_.connections[model_.owner_of(backward)].learning;
    const Index period = learning ? learning->changes.period : most_steps;
    const Operand& channel = layers_[loop.error].channels[last.channel];
    const Operand& code = connections_[backward].activity;
    add({Copy{}, {layers_[last.pre].activity}, {channel}, {last.lowered.scale, 0}}, &last, {period, 0});
    add({model_.connections[backward].lowered.op,
         {code, weights_owner(backward).weights},
         {channel},
         {-last.lowered.scale, 1},
         backward,
         {},
         nullptr,
         false,
         true},
        &last, {period, 0});
    add({Fill{0}, {}, {channel}}, &last, {period, 1});
  }

  void step_loop(std::size_t i, const CodingLoop& loop) {
    const std::size_t forward = loop.connections.back();
    Task task{loop.op, {weights_owner(forward).weights}, {}, {}, forward};
    if (loop.trails) correct_reconstruction(loop);
    append(task.inputs, layers_[loop.error].channels);
    append(task.inputs, layers_[i].channels);
    append(task.inputs, layers_[i].parameters);
    std::vector members{i, loop.error};
    if (loop.reconstruction && !loop.trails) members.push_back(*loop.reconstruction);
    for (const std::size_t member : members) append(task.outputs, {layers_[member].activity, layers_[member].monitor});
    task.outputs.resize(CodingStep::first_state);
    append(task.outputs, layers_[i].states);
    add(task, &model_.connections[forward]);
    for (const std::size_t member : members) publish(member);
  }

  void update(std::size_t i) {
    const LayerPlacement& layer = layers_[i];
    const LayerStrategy& strategy = strategy_.layers[i];
    if (strategy.loop_of) return;
    tasks_.append(glance_tasks(model_, plan_, i, false));
    if (strategy.loop) return step_loop(i, *strategy.loop);
    if (strategy.advances) {
      const Part& fused_or_layer =
          strategy.fused ? static_cast<const Part&>(model_.connections[*strategy.fused]) : model_.layers[i];
      add(advance_task(i), &fused_or_layer);
    } else {
      add(update_task(model_, layer, i), &model_.layers[i], strategy.updates);
    }
    tasks_.append(glance_tasks(model_, plan_, i, true));
    publish(i);
    if (strategy.pools) publish(model_.connections[*strategy.pools].post);
  }

  void publish(std::size_t i) {
    const LayerPlacement& layer = layers_[i];
    // A restart clears a held layer's halo within its period.
    const bool is_cleared = layer.read_before_update && !strategy_.layers[i].clears.empty();
    const Index held_for = !is_cleared && shared(layer.store()) != nullptr ? strategy_.layers[i].held_for : 0;
    if (!refreshes_early(i))
      refresh_halo(i, layer.activity, layer.store(), Schedule::holding(std::max<Index>(held_for, 1)));
    remember(i);
  }

  void remember(std::size_t i) {
    const LayerPlacement& layer = layers_[i];
    if (layer.history.buffer)
      tasks_.add_meanwhile({RingWrite{layer.history_ring}, {layer.activity}, {layer.history}}, &model_.layers[i]);
  }

  const Model& model_;
  const Placement& placement_;
  const Strategy& strategy_;
  const std::vector<LayerPlacement>& layers_;
  const std::vector<ConnectionPlacement>& connections_;
  const std::vector<std::map<Recall, Operand>>& recalled_;
  Plan& plan_;
  TaskList tasks_{plan_.tasks};
};

}  // namespace

Index Plan::block_start(Index step) const {
  Index last_cut = 0;
  for (const Index cut : strategy.cuts) last_cut = std::max(last_cut, step / cut * cut);
  return step - (step - last_cut) % strategy.block_steps;
}

Index Plan::block_end(Index step) const {
  Index end = block_start(step) + longest_block;
  for (const Index cut : strategy.cuts) end = std::min(end, round_up(step + 1, cut));
  return end;
}

Index Plan::chunk_end(Index step, Index length) const {
  if (strategy.block_steps == 1) return step + length;
  Index end = block_end(step);
  while (block_end(end) <= step + length) end = block_end(end);
  return end;
}

Plan make_plan(const Model& model, Strategy strategy) {
  Plan plan;
  plan.strategy = std::move(strategy);
  plan.placement = std::make_shared<const Placement>(place(model, plan));
  TaskWriter(model, plan).write();
  return plan;
}

}  // namespace gsyn
