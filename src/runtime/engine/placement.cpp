#include "runtime/engine/placement.hpp"

#include <algorithm>

#include "compute/neurons/rate.hpp"
#include "compute/ops/measure.hpp"
#include "compute/ops/shared_moments.hpp"
#include "core/text.hpp"
#include "runtime/engine/tasks.hpp"

namespace gsyn {
namespace {

// A chunk is long enough to hide the host's turn, and its frames are few enough to keep the queues small.
constexpr Index longest_chunk = 256;
constexpr Index chunk_bytes = Index{4} << 20;
// Without time blocking, this many steps still share one graph, which spreads the cost of launching it.
constexpr Index steps_per_graph = 8;
// Frames start this many elements apart, which aligns floats and bits alike.
constexpr Index frame_alignment = 64;

class Placer {
 public:
  Placer(const Model& model, Plan& plan)
      : model_(model),
        plan_(plan),
        strategy_(plan.strategy),
        layers_(model.layers.size()),
        connections_(model.connections.size()),
        recalled_(plan.strategy.stages.size()) {}

  Placement place() {
    choose_lengths();
    plan_.tick = {model_.whole_batch, std::ssize(model_.schedules), model_.elements().begin, model_.simulation.batch,
                  plan_.longest_block};
    plan_.started = add_buffer(sizeof(Index));
    plan_.clocks = add_buffer(plan_.tick.clock_count() * plan_.longest_block * Index{sizeof(Clock)});
    plan_.schedules = add_buffer(plan_.tick.schedule_count * Index{sizeof(SampleSchedule)});
    plan_.monitors = add_buffer(std::ssize(layers_) * Index{sizeof(Monitor)});
    plan_.tallies = add_buffer(std::ssize(connections_) * Index{sizeof(MethodTally)});
    count_history_slots();
    place_each(model_.layers, &Placer::place_layer);
    place_each(model_.connections, &Placer::place_connection);
    for (std::size_t i = 0; i < connections_.size(); ++i) share_sums(i);
    for (const TapStrategy& tap : strategy_.taps)
      with_location(model_.probes[tap.probe].location, quote(model_.probes[tap.probe].name), [&] { place_tap(tap); });
    for (auto& [buffer, store] : shared_) place_halo_wire(store);
    return {std::move(layers_), std::move(connections_), std::move(taps_), std::move(recalled_), std::move(shared_)};
  }

 private:
  template <class Parts>
  void place_each(const Parts& parts, void (Placer::*place_one)(std::size_t)) {
    for (std::size_t i = 0; i < parts.size(); ++i)
      with_location(parts[i].location, quote(parts[i].name), [&] { (this->*place_one)(i); });
  }

  void choose_lengths() {
    plan_.longest_chunk = longest_chunk;
    const auto limit = [this](const Dims& frame, Index period) {
      const Index frames =
          std::clamp<Index>(chunk_bytes / float_bytes(std::max<Index>(frame.count(), 1)), 1, longest_chunk);
      plan_.longest_chunk = std::min(plan_.longest_chunk, frames * period);
    };
    for (std::size_t i = 0; i < layers_.size(); ++i) {
      if (const auto& source = model_.layers[i].dynamics.source) limit(model_.extent_of(i), source->frame_steps);
    }
    for (const TapStrategy& tap : strategy_.taps) limit(tap.watch->frame(), tap.when.period);
    plan_.longest_chunk = std::max(plan_.longest_chunk, strategy_.block_steps);
    plan_.longest_block = strategy_.block_steps > 1 ? strategy_.block_steps : steps_per_graph;
  }

  BufferId add_buffer(Index bytes, const Part* owner = nullptr, const Weights* weights = nullptr) {
    plan_.buffers.push_back({bytes, owner, weights});
    return plan_.buffers.size() - 1;
  }

  // `frames` of `elements`, each of which holds `layout`.
  Operand add_frames(Layout layout, Index elements, Index frames, const Part& owner, bool as_bits = false) {
    if (frames > 1 || as_bits) elements = round_up(elements, frame_alignment);
    if (frames > 1) layout.frame = elements;
    const Index count = checked_count(std::array{frames, elements});
    return {add_buffer(as_bits ? bit_bytes(count) : float_bytes(count), &owner), layout};
  }

  Operand add_tensor(const Dims& extent, const Part& owner, Index frames = 1) {
    const Layout layout = Layout::nhwc(extent);
    return add_frames(layout, extent.count(), frames, owner);
  }

  Operand add_ring(const Dims& extent, const Part& owner, Index slots) {
    const Layout layout = Layout::nhwc(extent);
    return add_frames(layout, checked_count(std::array{slots, extent.count()}), 1, owner);
  }

  Operand add_weights(const Weights& weights, const Part& owner) {
    return {add_buffer(weights.shape.layout.bytes(), &owner, &weights), weights.shape.layout};
  }

  Operand add_table(std::vector<Index> table, const Part& owner) {
    const BufferId buffer = add_buffer(std::ssize(table) * Index{sizeof(Index)}, &owner);
    plan_.buffers[buffer].table = std::move(table);
    return {buffer, {}};
  }

  WirePlacement add_wire(CellRouting routing, Wire wire, const Dims& extent, Index frames, const Part& owner) {
    Exchange& exchange = routing.exchange;
    exchange.entry_bytes = extent.n * wire.cell_bytes(extent.f);
    const Operand buffer{add_buffer(frames * exchange.received.end * exchange.entry_bytes, &owner), {}};
    return {wire, std::make_shared<const Exchange>(std::move(exchange)), buffer,
            add_table(std::move(routing.packed), owner), add_table(std::move(routing.unpacked), owner)};
  }

  // Notes that something reads these cells of a store, which is the layer's own unless it is a recalled frame.
  void share(std::size_t layer, const Partition& cells, bool early, const Operand& recalled = {}, Index frames = 0) {
    const LayerTiles& tiles = model_.layers[layer].tiles;
    if (tiles.cut.none() || cells.merged(tiles.partition) == tiles.partition) return;
    const LayerPlacement& own = layers_[layer];
    const SharedStore fresh =
        recalled.buffer ? SharedStore{layer, recalled, {}, frames, tiles.partition}
                        : SharedStore{layer, own.activity, own.bits, strategy_.frames(layer), tiles.partition};
    SharedStore& store = shared_.emplace(*(recalled.buffer ? recalled.buffer : own.store()), fresh).first->second;
    store.partition = store.partition.merged(cells);
    store.read_late |= !early;
  }

  void place_halo_wire(SharedStore& store) {
    const Layer& layer = model_.layers[store.layer];
    store.wire = add_wire(route_halo(model_.coords, layer.tiles, store.partition, layer.border, store.values.layout),
                          {strategy_.layers[store.layer].binary}, store.values.layout.extent, store.frames, layer);
  }

  Operand add_store(std::size_t i, Index frames) {
    const Layer& layer = model_.layers[i];
    const DataStore store = strategy_.store_of(model_, i);
    const Operand interior = add_frames(store.interior(), store.elements(), frames, layer);
    for (Index step = 0; step < frames && !store.halo().empty() && layer.border.value != 0; ++step) {
      const Layout frame = interior.layout.at_step(step);
      plan_.setup.push_back({Fill{layer.border.value}, {}, {interior.with(store.halo().add_to(frame))}});
      plan_.setup.push_back({Fill{0}, {}, {interior.with(frame)}});
    }
    return interior;
  }

  Queue add_queue(std::size_t part, const Part& owner, const Dims& frame, Schedule when) {
    const Index slots = std::clamp<Index>(when.count_before(model_.simulation.steps), 1,
                                          2 * ceil_div(plan_.longest_chunk, when.period));
    return {part, add_ring(frame, owner, slots), slots, when};
  }

  // Whether it leads from a trailing reconstruction to the error.
  bool corrects(std::size_t connection) const {
    const auto code = strategy_.layers[model_.connections[connection].post].loop_of;
    return code && strategy_.layers[*code].loop->trails;
  }

  // A channel takes no memory if nothing writes it, or only the delivery within its layer's FusedUpdate.
  void place_channels(std::size_t i, Index frames) {
    const Layer& layer = model_.layers[i];
    const LayerStrategy& strategy = strategy_.layers[i];
    LayerPlacement& placed = layers_[i];
    // A layer without channels of its own has one input, or two for its transfer.
    placed.channels.resize(layer.dynamics.channels.empty() ? layer.dynamics.unnamed_channels
                                                           : layer.dynamics.channels.size());
    placed.held_drives.resize(placed.channels.size());
    if (layer.dynamics.source) placed.channels[0] = add_tensor(model_.extent_of(i), layer, frames);
    if (const auto shown = layer.dynamics.shows) placed.channels[0] = layers_[*shown].states[0];
    for (const std::size_t c : strategy.incoming) {
      if (strategy.host || c == strategy.fused || (strategy_.connections[c].in_loop && !corrects(c))) continue;
      const bool held = strategy_.connections[c].held_for > 0;
      Operand& target = (held ? placed.held_drives : placed.channels)[model_.connections[c].channel];
      if (!target.buffer) target = add_tensor(model_.extent_of(i), layer, held ? 1 : frames);
    }
    for (const InputEdge& edge : layer.dynamics.input_edges) {
      if (edge.to.kind == Variable::Kind::channel && !placed.channels[edge.to.index].buffer)
        placed.channels[edge.to.index] = add_tensor(model_.extent_of(i), layer);
    }
    for (std::size_t c = 0; c < placed.channels.size(); ++c) {
      if (!placed.channels[c].buffer) placed.channels[c] = placed.held_drives[c];
    }
  }

  // A reader in a later stage starts on a block only when all of it has been written.
  void count_history_slots() {
    history_slots_.resize(layers_.size());
    for (std::size_t i = 0; i < connections_.size(); ++i) {
      const Connection& c = model_.connections[i];
      const bool same_stage = strategy_.layers[c.post].stage == strategy_.layers[c.pre].stage;
      for (const auto& age : {strategy_.connections[i].recall, strategy_.connections[i].learning_recall}) {
        if (age)
          history_slots_[c.pre] = std::max(history_slots_[c.pre], *age + (same_stage ? 0 : strategy_.block_steps));
      }
    }
  }

  void place_history(std::size_t i) {
    const Index slots = history_slots_[i];
    if (slots == 0) return;
    layers_[i].history_ring.slots = slots;
    layers_[i].history = add_ring(model_.extent_of(i), model_.layers[i], slots);
  }

  void place_parameters(std::size_t i) {
    const Layer& layer = model_.layers[i];
    LayerPlacement& placed = layers_[i];
    const auto add_if_any = [&](const std::optional<Weights>& values) {
      return values ? add_weights(*values, layer) : Operand{};
    };
    for (const NeuronValues& start : layer.dynamics.starts) placed.starts.push_back(add_if_any(start.by_neuron));
    for (const std::optional<Weights>& values : layer.dynamics.parameters)
      placed.parameters.push_back(add_if_any(values));
    const Index batch = model_.simulation.batch;
    for (const InputEdge& edge : layer.dynamics.input_edges) {
      if (edge.to.kind == Variable::Kind::parameter)
        placed.parameters[edge.to.index] = add_tensor({batch, 1, 1, 1, 1}, layer);
    }
    if (layer.dynamics.starts.size() > layer.dynamics.states.size())
      placed.shown_start = add_tensor(model_.extent_of(i), layer);
    if (!layer.dynamics.adaptive_step) return;
    placed.parameters[layer.dynamics.adaptive_step->parameter] = add_tensor({batch, 1, 1, 1, 1}, layer);
    placed.error_figures = add_tensor(Measure::figures_of(batch), layer);
    placed.own_figures = add_tensor(Measure::figures_of(batch), layer);
    placed.step_memory = add_tensor({batch, 1, 1, 1, AdaptTimeScale::memory_count}, layer);
  }

  void place_layer(std::size_t i) {
    const Layer& layer = model_.layers[i];
    const LayerStrategy& strategy = strategy_.layers[i];
    const Index frames = strategy.held_for > 0 ? 1 : strategy_.frames(i);
    LayerPlacement& placed = layers_[i];
    const DataStore store = strategy_.store_of(model_, i);
    placed.bits.layout = store.interior();
    if (strategy.keeps_bits) placed.bits = add_frames(store.interior(), store.elements(), frames, layer, true);
    placed.activity = strategy.keeps_values ? add_store(i, frames) : Operand{std::nullopt, placed.bits.layout};
    for (const bool traced : strategy.traced) {
      placed.states.push_back(add_tensor(model_.extent_of(i), layer));
      placed.traces.push_back(traced ? add_tensor(model_.extent_of(i), layer, frames) : Operand{});
    }
    placed.monitor = {plan_.monitors, {.extent = {}, .stride = {}, .offset = static_cast<Index>(i)}};
    if (!strategy.is_counted()) placed.monitor = {add_buffer(sizeof(Monitor)), {}};
    placed.read_before_update = strategy.lasts;
    place_parameters(i);
    place_channels(i, frames);
    place_history(i);
    if (const auto& source = layer.dynamics.source; source && source->is_fed()) {
      placed.fed = add_tensor(model_.extent_of(i), layer);
    } else if (source) {
      placed.feed = plan_.feeds.size();
      plan_.feeds.push_back(add_queue(i, layer, model_.extent_of(i), Schedule::first_of(source->frame_steps)));
    }
  }

  Operand source_of(std::size_t i) {
    const Connection& c = model_.connections[i];
    const ConnectionStrategy& strategy = strategy_.connections[i];
    LayerPlacement& pre = layers_[c.pre];
    if (!strategy.recall) {
      pre.read_before_update |= !sees_this_step(model_, c);
      if (i != strategy_.layers[c.pre].pools) share(c.pre, c.tiles.reads, !sees_this_step(model_, c));
      return strategy.storage == Storage::bits ? pre.bits : pre.activity;
    }
    return recalled_frame(c, *strategy.recall);
  }

  Operand recalled_frame(const Connection& c, Index age) {
    Operand& frame = recalled_[strategy_.layers[c.post].stage][Recall::of(c, age)];
    if (!frame.buffer) frame = add_store(c.pre, strategy_.frames(c.post));
    share(c.pre, c.tiles.reads, false, frame, strategy_.frames(c.post));
    return frame;
  }

  void place_connection(std::size_t i) {
    const Connection& c = model_.connections[i];
    ConnectionPlacement& placed = connections_[i];
    const Operand frame = c.silent ? layers_[c.pre].activity : source_of(i);
    placed.activity = frame.with(c.lowered.reach.add_to(frame.layout));
    if (c.lowered.weights) placed.weights = add_weights(*c.lowered.weights, c);
    const auto spans_slices = [&c](const AnyOp& op) { return needs_whole_weights(op, c.tiles); };
    if (std::ranges::any_of(c.normalisers, spans_slices))
      placed.whole_weights = add_tensor(c.tiles.slice.whole.extent, c);
    for (const Weights& parameter : c.lowered.parameters) placed.parameters.push_back(add_weights(parameter, c));
    if (c.lowered.bias) placed.bias = add_weights(*c.lowered.bias, c);
    if (c.lowered.memory > 0) placed.memory = add_tensor(Layout::flat(c.lowered.memory).extent, c);
    for (const SynapseState& state : c.lowered.states)
      placed.states.push_back(add_tensor(state.of_pre ? placed.activity.layout.extent : result_of(c), c));
    if (c.learning) place_learning(i, frame);
    const Index frames = strategy_.connections[i].held_for > 0 ? 1 : strategy_.frames(c.post);
    if (c.tiles.has_partial_sums && !c.silent) place_spill(i, frames);
    if (shares_moments(c)) {
      placed.totals = {add_buffer(frames * frame.layout.extent.f * Index{sizeof(Totals)}, &c),
                       Layout::flat(frame.layout.extent.f)};
      placed.totals.layout.frame = frames > 1 ? frame.layout.extent.f : 0;
    }
    if (!c.lowered.adjoint_of) return;
    const Connection& original = model_.connections[*c.lowered.adjoint_of];
    const Adjoint& adjoint = *original.lowered.adjoint;
    Operand& trace = connections_[*c.lowered.adjoint_of].trace;
    if (adjoint.trace && !trace.buffer)
      trace = add_tensor(adjoint.trace->of_pre ? model_.extent_of(original.pre) : result_of(original), original);
  }

  Dims result_of(const Connection& c) const { return c.tiles.partial_sums.around(model_.extent_of(c.post)); }

  void place_spill(std::size_t i, Index frames) {
    const Connection& c = model_.connections[i];
    const LayerTiles& post = model_.layers[c.post].tiles;
    ConnectionPlacement& placed = connections_[i];
    placed.partial_sums = add_tensor(result_of(c), c, frames);
    if (post.cut.none() && (c.tiles.partial.none() || c.tiles.writes == post.partition)) return;
    placed.partial_sums_wire = add_wire(route_partial_sums(model_.coords, post, c.tiles.writes, fold_border(model_, c),
                                                           c.tiles.partial, placed.partial_sums.layout),
                                        {}, result_of(c), frames, c);
  }

  void place_learning(std::size_t i, const Operand& source) {
    const Connection& c = model_.connections[i];
    ConnectionPlacement& placed = connections_[i];
    const ConnectionStrategy& chosen = strategy_.connections[i];
    const bool as_delivered = !c.silent && !c.learning->pre_age;
    Operand pre = as_delivered && chosen.recall ? source : layers_[c.pre].activity;
    if (chosen.learning_recall) pre = recalled_frame(c, *chosen.learning_recall);
    if (!as_delivered && !chosen.learning_recall) share(c.pre, c.tiles.reads, false);
    pre.layout = c.lowered.reach.add_to(pre.layout);
    if (as_delivered && !chosen.recall && !sees_this_step(model_, c))
      placed.fleeting_pre = std::exchange(pre, add_tensor(pre.layout.extent, c));
    const std::optional<std::size_t> reward = c.learning->reward_layer;
    const Operand post = layers_[c.post].activity.with(c.tiles.partial_sums.add_to(layers_[c.post].activity.layout));
    share(c.post, c.tiles.writes, false);
    placed.learning = {{}, pre, post, reward ? layers_[*reward].activity : Operand{}, placed.weights};
    for (const Learning::Array& array : c.learning->arrays) {
      using Kind = Learning::Array::Kind;
      Dims extent = (array.kind == Kind::pre ? pre : (array.kind == Kind::post ? post : placed.weights)).layout.extent;
      if (array.kind == Kind::element_changes) extent.n = checked_count(std::array{extent.n, model_.simulation.batch});
      const bool is_own = !c.learning->teaches || array.kind == Kind::pre || array.kind == Kind::post;
      placed.learning.push_back(!is_own ? Operand{}
                                        : (array.start ? add_weights(*array.start, c) : add_tensor(extent, c)));
    }
  }

  // A clone that teaches has only the arrays of its two sides.
  void share_sums(std::size_t i) {
    std::vector<Operand>& own = connections_[i].learning;
    for (std::size_t operand = Learning::weights; operand < own.size(); ++operand) {
      if (!own[operand].buffer) own[operand] = connections_[model_.owner_of(i)].learning[operand];
    }
  }

  void place_tap(const TapStrategy& tap) {
    const Probe& probe = model_.probes[tap.probe];
    const Watch& watch = *tap.watch;
    TapPlacement& placed = taps_.emplace_back();
    if (watch.summed) placed.sums = add_tensor(watch.extent, probe);
    if (watch.reduction) placed.reduced = add_tensor(watch.frame(), probe, strategy_.frames(model_.layer_of(watch)));
    plan_.taps.push_back(add_queue(tap.probe, probe, watch.frame(), tap.when));
  }

  const Model& model_;
  Plan& plan_;
  const Strategy& strategy_;
  std::vector<LayerPlacement> layers_;
  std::vector<ConnectionPlacement> connections_;
  std::vector<TapPlacement> taps_;
  std::vector<Index> history_slots_;
  std::vector<std::map<Recall, Operand>> recalled_;
  std::map<BufferId, SharedStore> shared_;
};

}  // namespace

Placement place(const Model& model, Plan& plan) { return Placer(model, plan).place(); }

}  // namespace gsyn
