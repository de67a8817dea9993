#include "engine/plan.hpp"

#include <algorithm>
#include <map>
#include <numeric>

#include "core/stores.hpp"
#include "core/text.hpp"
#include "ops/update.hpp"

namespace gsyn {
namespace {

// A chunk is long enough to hide the host's turn, and its frames are few enough to keep the queues small.
constexpr Index longest_chunk = 256;
constexpr Index chunk_bytes = Index{4} << 20;

// The position of each part, sorted by a key.
template <class Parts, class Key>
std::vector<std::size_t> sorted_by(const Parts& parts, const Key& key) {
  std::vector<std::size_t> order(parts.size());
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(), [&](auto a, auto b) { return key(parts[a]) < key(parts[b]); });
  return order;
}

// All operands are interiors. A store's halo lies around its interior.
struct LayerMemory {
  Operand activity;
  std::vector<Operand> channels;
  std::vector<Operand> states;
  std::map<Index, Operand> recalled;  // by lag: the frames that delayed connections read
  Operand history;
  Ring history_ring;
  bool read_before_update = false;
  std::vector<std::size_t> incoming;
};

struct ConnectionMemory {
  Operand weights;
  Operand bias;
  Operand trace;
};

class PlanBuilder {
 public:
  explicit PlanBuilder(const Model& model)
      : model_(model), layers_(model.layers.size()), connections_(model.connections.size()) {}

  Plan build() {
    survey();
    plan_.tick = {model_.simulation.batch, std::ssize(model_.schedules)};
    plan_.clock = add_buffer(sizeof(Clock));
    plan_.schedules = add_buffer(plan_.tick.schedule_count * Index{sizeof(SampleSchedule)});
    plan_.monitors = add_buffer(std::ssize(layers_) * Index{sizeof(Monitor)});
    for (std::size_t i = 0; i < layers_.size(); ++i) for_part(model_.layers[i], [&] { place_layer(i); });
    for (std::size_t i = 0; i < connections_.size(); ++i) place_connection(i);

    plan_.step.push_back({plan_.tick, {{plan_.schedules, {}}}, {{plan_.clock, {}}}});
    for (std::size_t i = 0; i < layers_.size(); ++i) start_step(i);
    for (std::size_t i = 0; i < connections_.size(); ++i) restart_trace(i);
    const auto order = sorted_by(model_.layers, [](const Layer& layer) { return layer.phase; });
    for (auto first = order.begin(); first != order.end();) {
      const Index phase = model_.layers[*first].phase;
      const auto last = std::find_if(first, order.end(), [&](auto i) { return model_.layers[i].phase != phase; });
      // Every delivery of a phase comes before any of its updates, so its layers see each other's previous step.
      std::for_each(first, last, [this](auto i) { trace_deliveries(i); });
      std::for_each(first, last, [this](auto i) { deliver_to(i); });
      std::for_each(first, last, [this](auto i) { update(i); });
      first = last;
    }
    for (std::size_t i = 0; i < model_.probes.size(); ++i) observe(i);
    return std::move(plan_);
  }

 private:
  template <class Action>
  static void for_part(const Part& part, const Action& action) {
    blame(part.place, quote(part.name), action);
  }

  Dims extent_of(std::size_t layer) const { return model_.layers[layer].shape.batched(model_.simulation.batch); }

  bool sees_this_step(const Connection& c) const { return model_.layers[c.pre].phase < model_.layers[c.post].phase; }

  // The age in steps of the frame that a connection reads, or 0 if it reads the layer's latest activity in place.
  Index lag_of(const Connection& c) const { return c.delay == 0 || sees_this_step(c) ? c.delay : c.delay + 1; }

  Index restart_period(std::size_t layer) const {
    const std::optional<std::size_t> input = model_.layers[layer].restart_on;
    return input ? model_.layers[*input].dynamics.source->schedule.hold : 0;
  }

  // Finds what the graph asks of each layer, and how many steps the queues can cover.
  void survey() {
    plan_.halos.resize(layers_.size());
    plan_.longest_chunk = longest_chunk;
    const auto limit_chunk = [this](const Dims& frame, Index period) {
      const Index frames = std::clamp<Index>(chunk_bytes / float_bytes(frame.count()), 1, longest_chunk);
      plan_.longest_chunk = std::min(plan_.longest_chunk, frames * period);
    };
    for (std::size_t i = 0; i < layers_.size(); ++i) {
      const Dynamics& dynamics = model_.layers[i].dynamics;
      layers_[i].channels.resize(dynamics.source ? 1 : dynamics.channels.size());
      if (dynamics.source) limit_chunk(extent_of(i), dynamics.source->schedule.hold);
    }
    for (const Probe& probe : model_.probes) limit_chunk(probe.observation.extent, probe.observation.period);
    // Sums are taken in the order of the names, so that the order in the file cannot change a bit.
    for (const std::size_t i : sorted_by(model_.connections, [](const Connection& c) { return c.name; })) {
      const Connection& c = model_.connections[i];
      plan_.halos[c.pre] = plan_.halos[c.pre].merged(c.wiring.reach);
      layers_[c.post].incoming.push_back(i);
      if (lag_of(c) > 0) layers_[c.pre].recalled[lag_of(c)];
      if (lag_of(c) == 0 && !sees_this_step(c)) layers_[c.pre].read_before_update = true;
    }
  }

  BufferId add_buffer(Index bytes, const Part* owner = nullptr, const Weights* weights = nullptr) {
    plan_.buffers.push_back({bytes, owner, weights});
    return plan_.buffers.size() - 1;
  }

  Operand add_tensor(const Dims& extent, const Part& owner, Index frames = 1) {
    const Layout layout = Layout::nhwc(extent);
    return {add_buffer(float_bytes(checked_count(std::array{frames, extent.count()})), &owner), layout};
  }

  Operand add_weights(const std::optional<Weights>& weights, const Part& owner) {
    if (!weights) return {};
    const Layout& layout = weights->shape.layout;
    return {add_buffer(float_bytes(layout.extent.count()), &owner, &*weights), layout};
  }

  Operand add_store(std::size_t i) {
    const Layer& layer = model_.layers[i];
    const DataStore store(extent_of(i), plan_.halos[i]);
    const Operand interior{add_buffer(float_bytes(store.elements()), &layer), store.interior()};
    if (!store.halo().empty() && layer.border.value != 0) {
      plan_.setup.push_back({Fill{layer.border.value}, {}, {interior.with(store.whole())}});
      plan_.setup.push_back({Fill{0}, {}, {interior}});
    }
    return interior;
  }

  Queue add_queue(std::size_t part, const Part& owner, const Dims& frame, Cadence when) {
    const bool single = when.count_before(model_.simulation.steps) <= 1;
    const Index slots = single ? 1 : 2 * ceil_div(plan_.longest_chunk, when.period);
    return {part, *add_tensor(frame, owner, slots).buffer, frame.count(), slots, when};
  }

  void place_layer(std::size_t i) {
    const Layer& layer = model_.layers[i];
    LayerMemory& memory = layers_[i];
    memory.activity = add_store(i);
    for (std::size_t s = 0; s < layer.dynamics.states.size(); ++s)
      memory.states.push_back(add_tensor(extent_of(i), layer));

    // A channel that nothing writes takes no memory.
    std::map<std::size_t, Index> slots;
    if (layer.dynamics.source) slots.emplace(0, 0);
    for (const std::size_t c : memory.incoming) slots.emplace(model_.connections[c].channel, std::ssize(slots));
    const GSynStore gsyn(extent_of(i), std::ssize(slots));
    const BufferId channels = add_buffer(float_bytes(gsyn.elements()), &layer);
    for (const auto& [channel, slot] : slots) memory.channels[channel] = {channels, gsyn.channel(slot)};

    for (auto& [lag, frame] : memory.recalled) frame = add_store(i);
    if (!memory.recalled.empty()) {
      memory.history_ring.slots = memory.recalled.rbegin()->first;
      memory.history = add_tensor(extent_of(i), layer, memory.history_ring.slots);
    }
  }

  void place_connection(std::size_t i) {
    const Connection& c = model_.connections[i];
    connections_[i].weights = add_weights(c.wiring.weights, c);
    connections_[i].bias = add_weights(c.wiring.bias, c);
    if (!c.wiring.adjoint_of) return;
    const Connection& original = model_.connections[*c.wiring.adjoint_of];
    Operand& trace = connections_[*c.wiring.adjoint_of].trace;
    if (original.wiring.adjoint->trace && !trace.buffer) trace = add_tensor(extent_of(original.post), original);
  }

  void refresh_halo(std::size_t layer, const Operand& interior, Cadence when = {}) {
    const Halo& halo = plan_.halos[layer];
    const Border& border = model_.layers[layer].border;
    if (halo.empty() || !border.copies_cells()) return;
    plan_.step.push_back({.op = FillHalo{halo, border},
                          .inputs = {},
                          .outputs = {interior.with(halo.add_to(interior.layout))},
                          .when = when});
  }

  void clear(const Operand& operand, Index period) {
    plan_.step.push_back({.op = Fill{0}, .inputs = {}, .outputs = {operand}, .when = Cadence::first_of(period)});
  }

  // Everything that precedes the step's first delivery.
  void start_step(std::size_t i) {
    const Layer& layer = model_.layers[i];
    const LayerMemory& memory = layers_[i];
    if (const Index period = restart_period(i); period > 0) {
      for (const Operand& state : memory.states) clear(state, period);
      if (memory.read_before_update) {
        clear(memory.activity, period);
        refresh_halo(i, memory.activity, Cadence::first_of(period));
      }
    }
    for (const auto& [lag, frame] : memory.recalled) {
      plan_.step.push_back({RingRead{memory.history_ring, lag, restart_period(i)}, {memory.history}, {frame}});
      refresh_halo(i, frame);
    }
    if (layer.dynamics.source) {
      const Cadence when = Cadence::first_of(layer.dynamics.source->schedule.hold);
      const Queue& feed = plan_.feeds.emplace_back(add_queue(i, layer, extent_of(i), when));
      const Operand ring{feed.buffer, Layout::nhwc(extent_of(i))};
      plan_.step.push_back(
          {RingRead{{feed.slots, when.period}}, {ring}, {memory.channels[0]}, Blend::overwrite(), when});
    }
  }

  void restart_trace(std::size_t i) {
    const Index period = restart_period(model_.connections[i].pre);
    if (connections_[i].trace.buffer && period > 0) clear(connections_[i].trace, period);
  }

  Operand activity_for(const Connection& c) const {
    const LayerMemory& pre = layers_[c.pre];
    const Operand& frame = lag_of(c) == 0 ? pre.activity : pre.recalled.at(lag_of(c));
    return frame.with(c.wiring.reach.add_to(frame.layout));
  }

  void trace_deliveries(std::size_t post) {
    for (const std::size_t i : layers_[post].incoming) {
      const Connection& c = model_.connections[i];
      const Operand& trace = connections_[i].trace;
      if (trace.buffer) plan_.step.push_back({*c.wiring.adjoint->trace, {activity_for(c)}, {trace}});
    }
  }

  void deliver_to(std::size_t post) {
    // The first delivery to a channel overwrites it, which saves clearing it.
    std::vector<bool> written(layers_[post].channels.size());
    for (const std::size_t i : layers_[post].incoming) {
      const Connection& c = model_.connections[i];
      for_part(c, [&] { deliver(i, written[c.channel] ? 1.0F : 0.0F); });
      written[c.channel] = true;
    }
  }

  void deliver(std::size_t i, float beta) {
    const Connection& c = model_.connections[i];
    const Operand& channel = layers_[c.post].channels[c.channel];
    const std::size_t owner = c.wiring.adjoint_of.value_or(i);
    Task task{c.wiring.op, {activity_for(c)}, {channel}, {c.wiring.scale, beta}, {}, i};
    if (connections_[owner].weights.buffer) task.inputs.push_back(connections_[owner].weights);
    if (owner != i && connections_[owner].trace.buffer) task.inputs.push_back(connections_[owner].trace);

    const Connection& original = model_.connections[owner];
    const Halo spill = owner != i ? original.wiring.adjoint->reach : Halo{};
    if (spill.empty()) {
      plan_.step.push_back(task);
    } else {
      task.outputs = {add_tensor(spill.around(channel.layout.extent), c)};
      task.blend.beta = 0;
      plan_.step.push_back(task);
      plan_.step.push_back({FoldHalo{spill, model_.layers[original.pre].border}, task.outputs, {channel}, {1, beta}});
    }
    if (const Operand& bias = connections_[i].bias; bias.buffer) {
      plan_.step.push_back(
          {Copy{}, {bias.with(bias.layout.broadcast(channel.layout.extent))}, {channel}, Blend::add()});
    }
  }

  void update(std::size_t i) {
    const LayerMemory& memory = layers_[i];
    const Operand monitor{plan_.monitors, {.extent = {}, .stride = {}, .offset = static_cast<Index>(i)}};
    Task task{model_.layers[i].dynamics.update, memory.channels, {memory.activity, monitor}};
    task.outputs.insert(task.outputs.end(), memory.states.begin(), memory.states.end());
    plan_.step.push_back(task);
    refresh_halo(i, memory.activity);
    if (memory.history.buffer)
      plan_.step.push_back({RingWrite{memory.history_ring}, {memory.activity}, {memory.history}});
  }

  void observe(std::size_t i) {
    const Probe& probe = model_.probes[i];
    const Observation& wanted = probe.observation;
    const LayerMemory& memory = layers_[probe.layer];
    Operand source = memory.activity;
    if (wanted.variable.kind == Variable::Kind::state) source = memory.states[wanted.variable.index];
    if (wanted.variable.kind == Variable::Kind::channel) source = memory.channels[wanted.variable.index];

    const Cadence when = Cadence::last_of(wanted.period);
    const Queue& tap = plan_.taps.emplace_back(add_queue(i, probe, wanted.extent, when));
    // A channel that nothing writes is zero, as the queue already is.
    if (!source.buffer) return;
    plan_.step.push_back({RingWrite{{tap.slots, when.period}},
                          {source.with(source.layout.crop(wanted.origin, wanted.extent))},
                          {{tap.buffer, Layout::nhwc(wanted.extent)}},
                          Blend::overwrite(),
                          when});
  }

  const Model& model_;
  std::vector<LayerMemory> layers_;
  std::vector<ConnectionMemory> connections_;
  Plan plan_;
};

}  // namespace

Plan make_plan(const Model& model) { return PlanBuilder(model).build(); }

}  // namespace gsyn
