#include "runtime/engine/lone_deliveries.hpp"

#include <algorithm>

#include "core/text.hpp"
#include "runtime/engine/tasks.hpp"

namespace gsyn {
namespace {

// One stage, in which nothing is fused, held or recalled.
Strategy lone_strategy(const Model& model, std::span<const Halo> halos) {
  Strategy strategy;
  strategy.stages.emplace_back();
  for (const Halo& halo : halos) strategy.layers.emplace_back().halo = halo;
  for (const Connection& c : model.connections)
    strategy.connections.push_back(
        {.recall = {}, .storage = model.layers[c.pre].dynamics.spiking ? Storage::spikes : Storage::real});
  return strategy;
}

class LonePlanner {
 public:
  LonePlanner(const Model& model, std::span<const Halo> halos) : model_(model) {
    plan_.strategy = lone_strategy(model, halos);
    placement_ = std::make_shared<Placement>(place(model, plan_));
    plan_.placement = placement_;
    plan_.setup = {tick(plan_.started, plan_.clocks)};
    for (const LayerPlacement& layer : placement_->layers) plan_.buffers[*layer.activity.buffer].bytes = 0;
  }

  LonePlan plan() {
    for (std::size_t i = 0; i < model_.connections.size(); ++i) {
      for (const Task& task : normalising_tasks(model_.connections[i], placement_->connections[i]))
        plan_.setup.push_back(task);
      if (model_.connections[i].set == 0) lone_.deliveries.push_back(plan_delivery(i));
    }
    plan_.stages = {{0, plan_.tasks.size()}};
    return std::move(lone_);
  }

 private:
  BufferId add_buffer(Index bytes, const Part* owner) {
    plan_.buffers.push_back({bytes, owner});
    return plan_.buffers.size() - 1;
  }

  Task tick(BufferId started, BufferId clock) const {
    return {plan_.tick, {{plan_.schedules, {}}}, {{started, {}}, {clock, {}}}};
  }

  Operand add_frames(const Dims& extent, Index frames, const Connection& c) {
    return {add_buffer(float_bytes(checked_count(std::array{frames, extent.count()})), &c), Layout::nhwc(extent)};
  }

  // The history has the halo too, since only the host knows what belongs there. Returns all of it.
  Operand delay(std::size_t first, Index longest) {
    const Connection& c = model_.connections[first];
    const Operand now = placement_->connections[first].activity;
    const Operand history = add_frames(now.layout.extent, longest, c);
    const Ring ring{longest};
    for (std::size_t i = first; i < first + c.sets; ++i) {
      const Index lag = model_.connections[i].delay;
      if (lag == 0) continue;
      const Operand& frame = placement_->connections[i].activity = add_frames(now.layout.extent, 1, c);
      tasks_.add({RingRead{ring, lag}, {history}, {frame}}, &c);
    }
    tasks_.add({RingWrite{ring}, {now}, {history}}, &c);
    return history.with(Layout::flat(longest * now.layout.extent.count()));
  }

  LoneDelivery plan_delivery(std::size_t first) {
    const Connection& c = model_.connections[first];
    const std::span sets(&c, c.sets);
    const Index longest = std::ranges::max_element(sets, {}, &Connection::delay)->delay;
    LoneDelivery lone{
        first,       {std::ssize(plan_.tasks)}, {}, *placement_->layers[c.pre].activity.buffer, add_buffer(0, &c),
        plan_.clocks};
    if (longest > 0 || c.lowered.follows_clock || c.lowered.memory > 0) {
      lone.clock = add_buffer(sizeof(Clock), nullptr);
      tasks_.add(tick(add_buffer(sizeof(Index), nullptr), lone.clock), &c);
    }
    std::vector<Operand> kept;
    if (longest > 0)
      kept.push_back(with_location(c.location, quote(c.declared_name()), [&] { return delay(first, longest); }));
    Operand channel{lone.gsyn, Layout::nhwc(model_.extent_of(c.post))};
    channel.layout.offset = static_cast<Index>(c.channel) * channel.layout.extent.count();
    for (std::size_t i = first; i < first + c.sets; ++i) {
      prepare_delivery(model_, *placement_, i, tasks_);
      deliver(model_, plan_, i, channel, 1, tasks_);
      kept.insert(kept.end(), {placement_->connections[i].trace, placement_->connections[i].memory});
    }
    lone.restarting.begin = lone.delivering.end = std::ssize(plan_.tasks);
    for (const Operand& operand : kept) {
      if (operand.buffer) tasks_.add({Fill{0}, {}, {operand}}, &c);
    }
    for (const Task& start : synapse_starts(c, placement_->connections[first])) {
      plan_.setup.push_back(start);
      tasks_.add(start, &c);
    }
    lone.restarting.end = std::ssize(plan_.tasks);
    return lone;
  }

  const Model& model_;
  LonePlan lone_;
  Plan& plan_ = lone_.plan;
  std::shared_ptr<Placement> placement_;
  TaskList tasks_{plan_.tasks};
};

}  // namespace

LonePlan plan_lone_deliveries(const Model& model, std::span<const Halo> halos) {
  return LonePlanner(model, halos).plan();
}

}  // namespace gsyn
