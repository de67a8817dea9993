#include "engine/placement.hpp"

#include <algorithm>

#include "core/stores.hpp"
#include "core/text.hpp"
#include "ops/update.hpp"

namespace gsyn {
namespace {

// A chunk is long enough to hide the host's turn, and its frames are few enough to keep the queues small.
constexpr Index longest_chunk = 256;
constexpr Index chunk_bytes = Index{4} << 20;

class Placer {
 public:
  Placer(const Model& model, Plan& plan)
      : model_(model), plan_(plan), layers_(model.layers.size()), connections_(model.connections.size()) {}

  Placement place() {
    survey_connections();
    choose_chunk_length();
    plan_.tick = {model_.simulation.batch, std::ssize(model_.schedules)};
    plan_.clock = add_buffer(sizeof(Clock));
    plan_.schedules = add_buffer(plan_.tick.schedule_count * Index{sizeof(SampleSchedule)});
    plan_.monitors = add_buffer(std::ssize(layers_) * Index{sizeof(Monitor)});
    place_each(model_.layers, &Placer::place_layer);
    place_each(model_.connections, &Placer::place_connection);
    place_each(model_.probes, &Placer::place_probe);
    return {std::move(layers_), std::move(connections_)};
  }

 private:
  template <class Parts>
  void place_each(const Parts& parts, void (Placer::*place_one)(std::size_t)) {
    for (std::size_t i = 0; i < parts.size(); ++i)
      blame(parts[i].place, quote(parts[i].name), [&] { (this->*place_one)(i); });
  }

  Dims extent_of(std::size_t layer) const { return model_.layers[layer].shape.batched(model_.simulation.batch); }

  bool sees_this_step(const Connection& c) const { return model_.layers[c.pre].phase < model_.layers[c.post].phase; }

  // The age in steps of the frame that a connection reads, or 0 if it reads the layer's latest activity in place.
  Index lag_of(const Connection& c) const { return c.delay == 0 || sees_this_step(c) ? c.delay : c.delay + 1; }

  void survey_connections() {
    plan_.halos.resize(layers_.size());
    // Sums are taken in the order of the names, so that the order in the file cannot change a bit.
    std::map<std::string_view, std::size_t> by_name;
    for (std::size_t i = 0; i < connections_.size(); ++i) by_name.emplace(model_.connections[i].name, i);
    for (const auto& [name, i] : by_name) {
      const Connection& c = model_.connections[i];
      plan_.halos[c.pre] = plan_.halos[c.pre].merged(c.wiring.reach);
      layers_[c.post].incoming.push_back(i);
      if (lag_of(c) > 0) layers_[c.pre].recalled.try_emplace(lag_of(c));
      if (lag_of(c) == 0 && !sees_this_step(c)) layers_[c.pre].read_before_update = true;
    }
  }

  void choose_chunk_length() {
    plan_.longest_chunk = longest_chunk;
    const auto limit = [this](const Dims& frame, Index period) {
      const Index frames = std::clamp<Index>(chunk_bytes / float_bytes(frame.count()), 1, longest_chunk);
      plan_.longest_chunk = std::min(plan_.longest_chunk, frames * period);
    };
    for (std::size_t i = 0; i < layers_.size(); ++i) {
      if (const auto& source = model_.layers[i].dynamics.source) limit(extent_of(i), source->schedule.hold);
    }
    for (const Probe& probe : model_.probes) limit(probe.observation.extent, probe.observation.period);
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
    return {part, add_tensor(frame, owner, slots), slots, when};
  }

  // A channel that nothing writes takes no memory.
  void place_channels(std::size_t i) {
    const Layer& layer = model_.layers[i];
    std::map<std::size_t, Index> slots;
    if (layer.dynamics.source) slots.emplace(0, 0);
    for (const std::size_t c : layers_[i].incoming) slots.emplace(model_.connections[c].channel, std::ssize(slots));
    const GSynStore gsyn(extent_of(i), std::ssize(slots));
    const BufferId buffer = add_buffer(float_bytes(gsyn.elements()), &layer);
    layers_[i].channels.resize(layer.dynamics.source ? 1 : layer.dynamics.channels.size());
    for (const auto& [channel, slot] : slots) layers_[i].channels[channel] = {buffer, gsyn.channel(slot)};
  }

  void place_layer(std::size_t i) {
    const Layer& layer = model_.layers[i];
    LayerPlacement& placed = layers_[i];
    placed.activity = add_store(i);
    placed.states.resize(layer.dynamics.states.size());
    for (Operand& state : placed.states) state = add_tensor(extent_of(i), layer);
    place_channels(i);
    for (auto& [lag, frame] : placed.recalled) frame = add_store(i);
    if (!placed.recalled.empty()) {
      placed.history_ring.slots = placed.recalled.rbegin()->first;
      placed.history = add_tensor(extent_of(i), layer, placed.history_ring.slots);
    }
    if (const auto& source = layer.dynamics.source) {
      placed.feed = plan_.feeds.size();
      plan_.feeds.push_back(add_queue(i, layer, extent_of(i), Cadence::first_of(source->schedule.hold)));
    }
  }

  void place_connection(std::size_t i) {
    const Connection& c = model_.connections[i];
    ConnectionPlacement& placed = connections_[i];
    const Operand& frame = lag_of(c) == 0 ? layers_[c.pre].activity : layers_[c.pre].recalled.at(lag_of(c));
    placed.activity = frame.with(c.wiring.reach.add_to(frame.layout));
    placed.weights = add_weights(c.wiring.weights, c);
    placed.bias = add_weights(c.wiring.bias, c);
    if (!c.wiring.adjoint_of) return;
    const Connection& original = model_.connections[*c.wiring.adjoint_of];
    const Adjoint& adjoint = *original.wiring.adjoint;
    Operand& trace = connections_[*c.wiring.adjoint_of].trace;
    if (adjoint.trace && !trace.buffer) trace = add_tensor(extent_of(original.post), original);
    if (!adjoint.reach.empty()) placed.spill = add_tensor(adjoint.reach.around(extent_of(c.post)), c);
  }

  void place_probe(std::size_t i) {
    const Probe& probe = model_.probes[i];
    plan_.taps.push_back(add_queue(i, probe, probe.observation.extent, Cadence::last_of(probe.observation.period)));
  }

  const Model& model_;
  Plan& plan_;
  std::vector<LayerPlacement> layers_;
  std::vector<ConnectionPlacement> connections_;
};

}  // namespace

Placement place(const Model& model, Plan& plan) { return Placer(model, plan).place(); }

}  // namespace gsyn
