#include "runtime/engine/strategy.hpp"

#include <algorithm>
#include <bit>
#include <map>
#include <numeric>
#include <set>

#include "compute/ops/linear.hpp"
#include "compute/ops/pool.hpp"
#include "core/components.hpp"
#include "model/layer_graph.hpp"
#include "runtime/engine/coding_loop.hpp"

namespace gsyn {
namespace {

bool is_max_pooling(const Connection& c) {
  return c.lowered.op.is<Pool>() && c.lowered.op.as<Pool>().mode == Pool::Mode::max;
}

bool tiles_its_layer(const Window& window) {
  const auto tiles = [](const WindowAxis& axis) {
    return axis.kernel == axis.stride && axis.dilation == 1 && axis.padding == 0;
  };
  return std::ranges::all_of(window.axes, tiles) && window.taps() > 1 && window.taps() <= FusedUpdate::largest_pool &&
         std::has_single_bit(static_cast<std::uint64_t>(window.taps()));
}

class Strategist {
 public:
  Strategist(const Model& model, const Router& router, Index longest_block)
      : model_(model), router_(router), options_(router.options()) {
    strategy_.layers.resize(model.layers.size());
    strategy_.connections.resize(model.connections.size());
    // A run that may be extended takes the blocks of a longer one.
    strategy_.block_steps =
        model.checkpointing.wanted ? longest_block : std::min(longest_block, model.simulation.steps);
  }

  Strategy choose() {
    survey();
    std::vector<std::size_t> by_phase(layers_.size());
    std::iota(by_phase.begin(), by_phase.end(), 0);
    std::ranges::stable_sort(by_phase, {}, [this](std::size_t i) { return phase(i); });
    for (const std::size_t i : by_phase) {
      find_held_deliveries(i);
      find_binary(i);
      find_clears(i);
    }
    for (const std::size_t i : by_phase) absorb_pooling(i);
    form_stages();
    for (std::size_t i = 0; i < connections_.size(); ++i) choose_source(i);
    for (std::size_t i = 0; i < connections_.size(); ++i) choose_learning_source(i);
    if (options_.fusion) fuse_coding_loops(model_, router_, strategy_);
    for (const std::size_t i : by_phase) fuse_delivery(i);
    for (const std::size_t i : by_phase) choose_stores(i);
    return std::move(strategy_);
  }

 private:
  Index phase(std::size_t layer) const { return model_.layers[layer].phase; }
  std::size_t host_of(std::size_t layer) const { return layers_[layer].host.value_or(layer); }

  bool has_state(std::size_t i) const {
    const Lowered& lowered = model_.connections[i].lowered;
    return lowered.adapt || lowered.memory > 0 || !lowered.states.empty();
  }

  // Whether the same activity gives the same result throughout each period.
  bool repeats(std::size_t i, Index period) const {
    const Connection& owner = model_.connections[model_.owner_of(i)];
    return period > 0 && (!owner.learning || owner.learning->changes.grid() % period == 0) &&
           owner.changed_by.empty() && !has_state(i) && !model_.connections[i].lowered.follows_clock &&
           followed_by(model_, model_.connections[i]).empty();
  }

  bool sees_only_binary(const Connection& c) const {
    const Border& border = model_.layers[c.pre].border;
    return layers_[c.pre].binary &&
           (border.value == 0 || border.value == 1 || router_.everywhere(c.lowered.reach.empty()));
  }

  // The signatures that the router is asked about have the geometry that the tasks will have.
  Signature delivery_signature(std::size_t i, Storage storage) const {
    const Connection& c = model_.connections[i];
    const Connection& owner = model_.connections[model_.owner_of(i)];
    const Layout activity = strategy_.store_of(model_, c.pre).interior();
    return {{c.lowered.reach.add_to(activity), owner.lowered.weights ? owner.lowered.weights->shape.layout : Layout{}},
            {Layout::nhwc(c.tiles.partial_sums.around(model_.extent_of(c.post)))},
            Blend::overwrite(),
            storage,
            options_.precision,
            connections_[i].held_for > 0 ? 1 : strategy_.frames(c.post)};
  }

  bool is_particular(std::size_t i) const {
    return model_.layers[i].dynamics.varies() || model_.layers[i].updates != Schedule{};
  }

  bool can_advance(std::size_t i) const {
    return !is_particular(i) && router_.everywhere(router_.advances(advance_of(model_, i, {}, layers_[i].pools),
                                                                    {{}, {Layout::nhwc(model_.extent_of(i))}, {}}));
  }

  void survey() {
    // Sums are taken in the order of the names, so that the order in the file cannot change a bit.
    std::multimap<std::string_view, std::size_t> by_name;
    for (std::size_t i = 0; i < connections_.size(); ++i) by_name.emplace(model_.connections[i].name, i);
    for (const auto& [name, i] : by_name) {
      const Connection& c = model_.connections[i];
      layers_[c.pre].halo = layers_[c.pre].halo.merged(c.lowered.reach);
      if (c.learning) layers_[c.post].halo = layers_[c.post].halo.merged(c.tiles.partial_sums);
      if (c.learning) layers_[c.post].learners.push_back(i);
      if (c.silent) continue;
      // A coding loop whose reconstruction trails starts from the code.
      layers_[c.pre].lasts |=
          model_.layers[c.pre].dynamics.cost && c.lowered.op.is<ConvTranspose>() && age_of(model_, c) == 0;
      layers_[c.pre].outgoing.push_back(i);
      layers_[c.post].incoming.push_back(i);
      if (reads_trace(model_, c)) traced_poolings_.insert(*c.lowered.adjoint_of);
    }
    for (std::size_t i = 0; i < model_.probes.size(); ++i) {
      const Observation& observation = model_.probes[i].observation;
      for (const Watch& watch : observation.watches) {
        layers_[model_.layer_of(watch)].taps.push_back(strategy_.taps.size());
        strategy_.taps.push_back({i, &watch, observation.schedule.schedule()});
      }
    }
    find_readers();
  }

  void find_readers() {
    const auto read = [this](std::size_t layer, Index period) {
      layers_[layer].read_period = std::gcd(layers_[layer].read_period, period);
    };
    for (const TapStrategy& tap : strategy_.taps) {
      if (tap.watch->variable.kind == Variable::Kind::activity)
        read(tap.watch->part, tap.watch->summed ? 1 : tap.when.grid());
    }
    for (const Connection& c : model_.connections) {
      if (!c.learning) continue;
      if (c.learning->pre_age.value_or(c.silent ? age_of(model_, c) : 0) > 0) read(c.pre, 1);
      for (const std::size_t layer : {c.pre, c.post, c.learning->reward_layer.value_or(c.post)})
        read(layer, c.learning->watches().grid());
    }
    for (std::size_t i = 0; i < layers_.size(); ++i) {
      if (model_.layers[i].read_by_host) read(i, 1);
      layers_[i].updates = model_.layers[i].updates;
      layers_[i].lasts |= layers_[i].updates != Schedule{};
      for (const InputEdge& edge : model_.layers[i].dynamics.input_edges) {
        if (!edge.layer || edge.from.kind != Variable::Kind::activity) continue;
        layers_[*edge.layer].glanced_at = layers_[*edge.layer].lasts = true;
        read(*edge.layer, 1);
      }
      if (const auto& adaptive = model_.layers[i].dynamics.adaptive_step) {
        read(i, 1);
        read(adaptive->error, 1);
      }
    }
  }

  // A channel holds the drive of one period only. A relay of nothing but held drive is held too.
  void find_held_deliveries(std::size_t i) {
    const Dynamics& dynamics = model_.layers[i].dynamics;
    LayerStrategy& layer = layers_[i];
    if (dynamics.source && dynamics.source->frame_steps > 1) layer.held_for = dynamics.source->frame_steps;
    if (!options_.held_drive || layer.updates != Schedule{}) return;
    std::map<std::size_t, Index> channel_periods;
    std::set<Index> periods;
    for (const std::size_t index : layer.incoming) {
      const Connection& c = model_.connections[index];
      const Index period =
          age_of(model_, c) == 0 && repeats(index, layers_[c.pre].held_for) ? layers_[c.pre].held_for : 0;
      if (period > 0 && channel_periods.emplace(c.channel, period).first->second == period)
        connections_[index].held_for = period;
      periods.insert(connections_[index].held_for);
    }
    if (dynamics.relays && periods.size() == 1) layer.held_for = *periods.begin();
  }

  void find_binary(std::size_t i) {
    LayerStrategy& layer = layers_[i];
    layer.binary = model_.layers[i].dynamics.spiking;
    if (!model_.layers[i].dynamics.relays || layer.incoming.size() != 1) return;
    const Connection& c = model_.connections[layer.incoming[0]];
    layer.binary = is_max_pooling(c) && c.channel == 0 && c.lowered.scale == 1 && !model_.has_initial_output(i) &&
                   sees_only_binary(c);
  }

  // Clearing the store costs less than a history, but all that read the step before must want it.
  void find_clears(std::size_t i) {
    LayerStrategy& layer = layers_[i];
    layer.clears = model_.layers[i].restarts;
    if (layer.lasts) return;
    std::vector<const Connection*> readers;
    Restarts wanted;
    for (const std::size_t index : layer.outgoing) {
      const Connection& c = model_.connections[index];
      if (c.delay > 0 || sees_this_step(model_, c)) continue;
      readers.push_back(&c);
      wanted.add(c.restarts);
    }
    for (const Index period : wanted.periods()) {
      if (std::ranges::all_of(readers, [period](const Connection* c) { return c->restarts.covers(period); }))
        layer.clears.add(period);
    }
  }

  // The pooled layer then changes at its host's phase, so nothing in between may want its previous step.
  bool can_absorb(std::size_t index) const {
    const Connection& c = model_.connections[index];
    const auto reads_in_between = [&](std::size_t reader) {
      const Connection& next = model_.connections[reader];
      return next.delay == 0 && phase(next.post) > phase(c.pre) && phase(next.post) <= phase(c.post);
    };
    return is_max_pooling(c) && layers_[c.post].binary && model_.layers[c.post].dynamics.relays &&
           age_of(model_, c) == 0 &&
           router_.everywhere(c.lowered.reach.empty() && tiles_its_layer(c.lowered.op.as<Pool>().window)) &&
           !traced_poolings_.contains(index) && layers_[c.post].learners.empty() && !layers_[c.post].glanced_at &&
           !strategy_.is_watched(c.post, Variable::Kind::channel, 0) &&
           std::ranges::none_of(layers_[c.post].outgoing, reads_in_between) &&
           router_.may_absorb(c, router_.own_route());
  }

  void absorb_pooling(std::size_t i) {
    LayerStrategy& layer = layers_[i];
    if (!options_.fusion || !model_.layers[i].dynamics.spiking) return;
    const auto found = std::ranges::find_if(layer.outgoing, [this](std::size_t c) { return can_absorb(c); });
    if (found == layer.outgoing.end()) return;
    layer.pools = *found;
    if (can_advance(i)) {
      layers_[model_.connections[*found].post].host = i;
    } else {
      layer.pools.reset();
    }
  }

  // A pooled layer is one node with its host.
  std::vector<std::vector<std::size_t>> dependencies() const {
    std::vector<std::vector<std::size_t>> sources(layers_.size());
    // They must then take their steps together, and one by one.
    const auto tie = [&](std::size_t first, std::size_t second) {
      sources[host_of(first)].push_back(host_of(second));
      sources[host_of(second)].push_back(host_of(first));
    };
    for (std::size_t i = 0; i < connections_.size(); ++i) {
      const Connection& c = model_.connections[i];
      if (layers_[c.post].host || (c.silent && !c.learning && c.changed_by.empty())) continue;
      sources[c.post].push_back(host_of(c.pre));
      for (const std::size_t followed : followed_by(model_, c)) tie(c.post, model_.connections[followed].post);
      const Connection& owner = model_.connections[model_.owner_of(i)];
      if (owner.learning) tie(c.post, owner.post);
      for (const std::size_t learner : owner.changed_by) tie(c.post, model_.connections[learner].post);
      if (c.learning && c.learning->reward_layer) tie(c.post, *c.learning->reward_layer);
    }
    for (std::size_t i = 0; i < layers_.size(); ++i) {
      const Dynamics& dynamics = model_.layers[i].dynamics;
      if (dynamics.shows) tie(i, *dynamics.shows);
      for (const InputEdge& edge : dynamics.input_edges) {
        if (edge.layer) tie(i, *edge.layer);
      }
      if (dynamics.adaptive_step) tie(i, dynamics.adaptive_step->error);
    }
    return sources;
  }

  void form_stages() {
    const auto sources = dependencies();
    std::set<Index> cuts;
    for (const std::vector<std::size_t>& members : ordered_components(sources)) {
      const std::size_t first = members.front();
      if (layers_[first].host) continue;
      const Index restarts = model_.layers[first].dynamics.states.empty() ? 0 : restart_period(model_, first);
      const bool loops = members.size() > 1 || std::ranges::count(sources[first], first) > 0;
      const bool blocked =
          strategy_.block_steps > 1 && !loops && restarts != 1 && can_advance(first) &&
          std::ranges::none_of(layers_[first].incoming, [this](std::size_t c) { return has_state(c); });
      auto& stages = strategy_.stages;
      if (blocked || stages.empty() || stages.back().blocked) stages.push_back({{}, blocked});
      if (blocked) cuts.insert(restarts);
      for (const std::size_t i : members) {
        join_last_stage(i);
        if (const auto pooling = layers_[i].pools) join_last_stage(model_.connections[*pooling].post);
      }
    }
    for (const LayerStrategy& layer : layers_) cuts.insert(layer.held_for);
    for (const TapStrategy& tap : strategy_.taps) {
      if (tap.watch->summed && strategy_.is_blocked(tap.watch->part)) cuts.insert(tap.when.period);
    }
    cuts.insert(model_.checkpointing.every);
    cuts.erase(0);
    if (std::ranges::none_of(strategy_.stages, &StageStrategy::blocked)) {
      strategy_.block_steps = 1;
    } else if (!cuts.empty()) {
      strategy_.cuts.assign(cuts.begin(), cuts.end());
      strategy_.block_steps = std::min(strategy_.block_steps, *cuts.begin());
    }
  }

  void join_last_stage(std::size_t layer) {
    layers_[layer].stage = strategy_.stages.size() - 1;
    strategy_.stages.back().layers.push_back(layer);
  }

  // A stage that goes step by step has only the latest frame of each layer, and a blocked one only this block's.
  void choose_source(std::size_t i) {
    const Connection& c = model_.connections[i];
    const LayerStrategy& pre = layers_[c.pre];
    if (c.silent) return;
    ConnectionStrategy& chosen = connections_[i];
    const Index age = age_of(model_, c);
    const bool in_place = pre.stage == layers_[c.post].stage
                              ? c.delay == 0 && (age == 0 || pre.clears.covers(c.restarts))
                              : age == 0 && strategy_.is_blocked(c.pre);
    if (!in_place) chosen.recall = age;
    if (!sees_only_binary(c) || layers_[c.post].host) return;
    const Border& border = model_.layers[c.pre].border;
    const bool halo_is_zero = (!border.copies_cells() && border.value == 0) || router_.everywhere(pre.halo.empty());
    const bool as_bits =
        options_.pruning && in_place && !model_.has_initial_output(c.pre) && halo_is_zero &&
        model_.extent_of(c.pre).f % 8 == 0 && can_advance(host_of(c.pre)) &&
        router_.everywhere(router_.takes_packed(c, c.lowered.op, delivery_signature(i, Storage::bits)));
    chosen.storage = as_bits ? Storage::bits : Storage::spikes;
  }

  // A rule runs after its stage's last update, when the stores have this step's activity.
  void choose_learning_source(std::size_t i) {
    const Connection& c = model_.connections[i];
    if (!c.learning || (!c.silent && !c.learning->pre_age)) return;
    const Index age = c.learning->pre_age.value_or(age_of(model_, c));
    if (age > 0 || (layers_[c.pre].stage != layers_[c.post].stage && !strategy_.is_blocked(c.pre)))
      connections_[i].learning_recall = age;
  }

  bool can_fuse(std::size_t i) const {
    const Connection& c = model_.connections[i];
    const bool source_changes = !connections_[i].recall && layers_[c.pre].stage == layers_[c.post].stage &&
                                phase(host_of(c.pre)) == phase(c.post);
    if (connections_[i].held_for > 0 || c.tiles.has_partial_sums || c.lowered.scale != 1 || source_changes ||
        strategy_.is_watched(c.post, Variable::Kind::channel, c.channel))
      return false;
    return router_.everywhere(router_.takes_packed(c, advance_of(model_, c.post, i, layers_[c.post].pools),
                                                   delivery_signature(i, connections_[i].storage)));
  }

  void fuse_delivery(std::size_t i) {
    LayerStrategy& layer = layers_[i];
    if (!options_.fusion || layer.host || layer.loop || layer.loop_of || layer.updates != Schedule{} ||
        is_particular(i))
      return;
    const auto found = std::ranges::find_if(layer.incoming, [this](std::size_t c) { return can_fuse(c); });
    if (found != layer.incoming.end()) layer.fused = *found;
  }

  void choose_stores(std::size_t i) {
    LayerStrategy& layer = layers_[i];
    bool values_are_read = layer.read_period > 0 || model_.has_initial_output(i) || layer.loop || layer.loop_of;
    for (const std::size_t c : layer.outgoing) {
      if (c != layer.pools) (connections_[c].storage == Storage::bits ? layer.keeps_bits : values_are_read) = true;
    }
    layer.keeps_values = values_are_read || !options_.pruning || !can_advance(host_of(i));
    layer.keeps_values |= layer.lasts || layer.updates != Schedule{};
    layer.advances = !layer.host &&
                     (strategy_.is_blocked(i) || layer.fused || layer.pools || layer.keeps_bits || !layer.keeps_values);
    layer.traced.resize(model_.layers[i].dynamics.states.size());
    for (const std::size_t index : layer.taps) {
      const TapStrategy& tap = strategy_.taps[index];
      const bool ends_block =
          std::ranges::any_of(strategy_.cuts, [&tap](Index cut) { return tap.when.grid() % cut == 0; });
      if (tap.watch->variable.kind == Variable::Kind::state && strategy_.is_blocked(i) && !ends_block)
        layer.traced[tap.watch->variable.index] = true;
    }
  }

  const Model& model_;
  const Router& router_;
  const PlanOptions& options_;
  Strategy strategy_;
  std::vector<LayerStrategy>& layers_ = strategy_.layers;
  std::vector<ConnectionStrategy>& connections_ = strategy_.connections;
  std::set<std::size_t> traced_poolings_;
};

}  // namespace

Strategy choose_strategy(const Model& model, const Router& router, Index longest_block) {
  return Strategist(model, router, longest_block).choose();
}

FusedUpdate advance_of(const Model& model, std::size_t layer, std::optional<std::size_t> fused,
                       std::optional<std::size_t> pools) {
  FusedUpdate op{model.layers[layer].dynamics.update};
  if (fused) {
    op.delivery = model.connections[*fused].lowered.op;
    op.channel = model.connections[*fused].channel;
  }
  if (pools) op.pool = model.connections[*pools].lowered.op.as<Pool>().window.kernel();
  return op;
}

}  // namespace gsyn
