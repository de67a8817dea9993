#include "runtime/engine/state.hpp"

#include <bit>

#include "compute/ops/traits.hpp"
#include "model/flat_layers.hpp"
#include "model/layer_graph.hpp"
#include "runtime/engine/circuit_state.hpp"

namespace gsyn {
namespace {

using Values = std::vector<float>;

// Winners are numbered within the cells that their pooling reads.
Values renumbered(std::span<const float> winners, const Cells& from, const Cells& to) {
  const Dims source = Dims::of(1, space_of(from), 1);
  const Layout target = Layout::nhwc(Dims::of(1, space_of(to), 1));
  const Index shift =
      target.at({0, from[0].begin - to[0].begin, from[1].begin - to[1].begin, from[2].begin - to[2].begin, 0});
  Values numbers(winners.size());
  std::ranges::transform(winners, numbers.begin(), [&](float bits) {
    const Index winner = std::bit_cast<Winner>(bits);
    return std::bit_cast<float>(
        static_cast<Winner>(winner == 0 ? 0 : 1 + shift + target.at(unravel(winner - 1, source))));
  });
  return numbers;
}

class StateLister {
 public:
  StateLister(const Model& model, const Graph& graph, const Arena& arena, Index step)
      : model_(model), graph_(graph), uses_(ScanUses::of(graph)), arena_(&arena), step_(step) {}

  std::vector<StateArray> list() {
    for (std::size_t i = 0; !model_.training && i < model_.layers.size(); ++i) add_layer(i);
    for (std::size_t i = 0; i < model_.connections.size(); ++i)
      model_.training ? add_weights(i, true) : add_connection(i);
    for (const Trained& trained : graph_.trained) add_trained(trained);
    for (const Record& record : graph_.records) {
      if (record.sums.buffer) add_plain("probes/" + record.owner->name + "/sums", sums_shard(record), record.sums);
    }
    return std::move(arrays_);
  }

  std::vector<StateArray> list_fixed() {
    for (std::size_t i = 0; i < model_.connections.size(); ++i) {
      if (!traits_of(model_.connections[i].lowered.op).listed_synapses) add_weights(i, false);
    }
    return std::move(arrays_);
  }

  std::vector<StateArray> list_activity() {
    for (std::size_t i = 0; i < model_.layers.size(); ++i) {
      const Layer& layer = model_.layers[i];
      if (!layer.read_by_host) continue;
      add_plain("layers/" + layer.name + "/activity", model_.shard_of(i, layer.tiles.partition),
                graph_.layers[i].latest)
          .write = {};
    }
    return std::move(arrays_);
  }

 private:
  // A flat layer that is cut has its neurons along x, and is saved with them as features.
  Shard sums_shard(const Record& record) const {
    Shard shard = record.shard;
    if (!is_line(model_.layers[record.scan])) return shard;
    for (Extents* axes : {&shard.whole, &shard.box.origin, &shard.box.extent}) std::swap(axes->at(3), axes->at(4));
    return shard;
  }

  StateArray& add_plain(std::string name, Shard shard, const Operand& operand) {
    const Arena* arena = arena_;
    return arrays_.emplace_back(StateArray{std::move(name), std::move(shard), [=] { return arena->read(operand); },
                                           [=](std::span<const float> values) { arena->write(operand, values); }});
  }

  // The operand has one or more arrays like the weights, one after another.
  StateArray& add_like_weights(std::string name, Shard shard, const Operand& operand, const WeightShape& shape) {
    const auto each = [length = shape.layout.extent.count()](std::span<const float> values, const auto& reorder) {
      Values all;
      for (Index first = 0; first < std::ssize(values); first += length) {
        const Values one = reorder(values.subspan(first, length));
        all.insert(all.end(), one.begin(), one.end());
      }
      return all;
    };
    StateArray& array = add_plain(std::move(name), std::move(shard), operand);
    if (shape.is_as_stored()) return array;
    array.read = [=, read = array.read] {
      return each(read(), [&](std::span<const float> one) { return shape.as_stored(one); });
    };
    array.write = [=, write = array.write](std::span<const float> values) {
      write(each(values, [&](std::span<const float> one) {
        return Weights::of(shape, {one.begin(), one.end()}).load();
      }));
    };
    return array;
  }

  void add_layer(std::size_t i) {
    const Layer& layer = model_.layers[i];
    const LayerArrays& own_arrays = graph_.layers[i];
    const std::string path = "layers/" + layer.name;
    const Shard tile = model_.shard_of(i, layer.tiles.partition);
    const std::vector<std::string>& states = layer.dynamics.states;
    for (std::size_t s = 0; s < states.size(); ++s)
      add_plain(path + "/states/" + states[s], tile, own_arrays.states[s]);
    for (std::size_t s = states.size(); const std::size_t high : layer.dynamics.low_parts)
      add_plain(path + "/low_parts/" + states[high], tile, own_arrays.states[s++]).is_optional = true;
    // Between its updates, probes see what it received last.
    const std::vector<Operand>& channels = graph_.scans[i].channels;
    for (std::size_t c = 0; layer.updates != Schedule{} && c < channels.size(); ++c) {
      if (uses_[i].channels[c] && channels[c].buffer)
        add_plain(path + "/channels/" + std::to_string(c), tile, channels[c]).is_optional = true;
    }
    if (const auto& adaptive = layer.dynamics.adaptive_step) {
      const auto by_element = [&](const std::string& name, const Operand& operand) {
        const Shard row = Shard::all_of({operand.layout.extent.f}, model_.coords.is_owner(batch_axis));
        add_plain(path + name, row.stacked(model_.whole_batch, model_.elements().begin, model_.elements().size()),
                  operand);
      };
      by_element("/time_scale", own_arrays.parameters[adaptive->parameter]);
      by_element("/last_energies", own_arrays.last_energies);
    }
    const Stream& stream = graph_.streams[i];
    const Index ages = std::max<Index>(stream.past_steps, stream.keeps_previous ? 1 : 0);
    if (ages > 0) add_past(path + "/past", tile.stacked(ages, 0, ages), stream, graph_.stores[i], ages);
    if (ages > 0 && graph_.scans[i].circuit) take_past_from_circuit(i, ages, arrays_.back());
  }

  // Each rank's circuit has the spikes of the whole layer, and its stores those of its tile.
  void take_past_from_circuit(std::size_t i, Index ages, StateArray& array) const {
    const PastSpikes spikes = PastSpikes::of_scan(graph_, i, step_, ages);
    Box tile = array.shard.box;
    array.shard =
        model_.shard_of(i, Partition::same(model_.coords.split, model_.layers[i].tiles.whole)).stacked(ages, 0, ages);
    std::ranges::transform(tile.origin, array.shard.box.origin, tile.origin.begin(), std::minus());
    array.read = [spikes, arena = arena_] { return spikes.read(*arena); };
    array.write = [=, arena = arena_, whole = Box::all_of(array.shard.box.extent),
                   write = array.write](std::span<const float> past) {
      spikes.write(*arena, past);
      Values own;
      for_each_stretch(tile, whole, [&](Index first, Index length) {
        std::ranges::copy(past.subspan(first, length), std::back_inserter(own));
      });
      write(own);
    };
  }

  // The activity of the latest step comes first.
  void add_past(std::string name, Shard shard, const Stream& stream, const Store& store, Index ages) {
    const Index length = stream.extent.count();
    const ValueType in_history = stream.packs_history ? stream.type : ValueType{};
    const auto slot = [&stream, &store, length, step = step_](Index age) {
      const Index number = floor_mod(step - 1 - age, stream.history_slots);
      Operand frame =
          stream.history.with(stream.packs_history ? store.packed.layout.at_step(number) : stream.history.layout);
      if (!stream.packs_history) frame.layout.offset = number * length;
      return frame;
    };
    const auto read = [=, &stream, &store, arena = arena_] {
      if (!stream.has_history)
        return store.values.buffer ? arena->read(store.values) : arena->read(store.packed, stream.type);
      Values all(ages * length);
      for (Index age = 0; age < ages; ++age) std::ranges::copy(arena->read(slot(age), in_history), &all[age * length]);
      return all;
    };
    const auto write = [=, &stream, &store, arena = arena_](std::span<const float> values) {
      // A circuit may need older frames than the readers of this ring do.
      for (Index age = 0; stream.has_history && age < std::min(ages, stream.history_slots); ++age)
        arena->write(slot(age), values.subspan(age * length, length), in_history);
      if (store.read_before_update && store.values.buffer) arena->write(store.values, values.first(length));
      if (store.read_before_update && store.packed.buffer)
        arena->write(store.packed, values.first(length), stream.type);
    };
    arrays_.push_back({std::move(name), std::move(shard), read, write});
  }

  void add_weights(std::size_t i, bool adapting) {
    const Connection& c = model_.connections[i];
    const ConnectionArrays& own_arrays = graph_.connections[i];
    std::size_t parameter = 0;
    for (const auto& [name, weights] : named_weights(c)) {
      const auto add = [&, &path = name, &own = *weights](const Shard& shard, const Operand& operand) {
        if (own.adapts == adapting) add_like_weights(path, shard, operand, own.shape);
      };
      if (c.lowered.weights && weights == &*c.lowered.weights) {
        add(c.tiles.stored, own_arrays.weights);
      } else if (parameter < own_arrays.parameters.size()) {
        add(Shard::all_of(weights->shape.fine, model_.coords.is_owner({})), own_arrays.parameters[parameter++]);
      } else {
        add(c.tiles.bias, own_arrays.bias);
      }
    }
  }

  void add_trained(const Trained& trained) {
    const TrainedArray& array = *trained.array;
    const WeightShape& shape = weights_of(model_, array).shape;
    const std::string path = path_of(model_, array);
    const Shard shard = Shard::all_of(shape.fine, model_.coords.is_owner({}));
    if (array.of_layer) add_like_weights(path, shard, trained.values, shape);
    for (std::size_t m = 0; m < trained.moments.size(); ++m) {
      if (trained.moments[m].buffer)
        add_like_weights(path + "_moment_" + std::to_string(m + 1), shard, trained.moments[m], shape);
    }
  }

  // Of an array with a value for each neuron that a connection reads, or for each that it writes.
  Shard side_of(const Connection& c, bool of_pre) const {
    return of_pre ? model_.shard_of(c.pre, c.tiles.reads, c.tiles.view) : model_.shard_of(c.post, c.tiles.writes);
  }

  void add_connection(std::size_t i) {
    const Connection& c = model_.connections[i];
    const ConnectionArrays& own_arrays = graph_.connections[i];
    const std::string path = "connections/" + c.name;
    add_weights(i, true);
    for (std::size_t s = 0; s < own_arrays.states.size(); ++s)
      add_plain(path + "/states/" + c.lowered.states[s].name, side_of(c, c.lowered.states[s].of_pre),
                own_arrays.states[s]);
    if (own_arrays.trace.buffer) add_trace(path + "/trace", c, own_arrays.trace);
    if (const Index ages = synapse_delays(c).second;
        ages > 0 && !c.silent && graph_.in_circuit(graph_.delivers[*own_arrays.deliver])) {
      const PastSpikes spikes = PastSpikes::of_delivery(graph_, graph_.delivers[*own_arrays.deliver], step_, ages);
      arrays_.push_back({path + "/past", side_of(c, true).stacked(ages, 0, ages),
                         [spikes, arena = arena_] { return spikes.read(*arena); },
                         [spikes, arena = arena_](std::span<const float> past) { spikes.write(*arena, past); }});
    } else if (ages > 0) {
      add_history(path + "/past", c, true, own_arrays.history);
    }
    for (std::size_t a = 0; c.learning && a < c.learning->arrays.size(); ++a)
      add_learning(path + "/learning/" + c.learning->arrays[a].name, c, c.learning->arrays[a].kind,
                   own_arrays.learning[Learning::first_array + a]);
  }

  void add_trace(std::string name, const Connection& c, const Operand& trace) {
    const bool of_pre = c.lowered.adjoint->trace->of_pre;
    StateArray& array =
        add_plain(std::move(name),
                  of_pre ? model_.shard_of(c.pre, c.tiles.reads) : model_.shard_of(c.post, c.tiles.writes), trace);
    if (!traits_of(c.lowered.adjoint->trace->op).gives_winners) return;
    const Cells own = model_.coords.cells(c.tiles.reads);
    array.of_integers = true;
    array.read = [&c, own, read = array.read] { return renumbered(read(), own, c.tiles.view); };
    array.write = [&c, own, write = array.write](std::span<const float> values) {
      write(renumbered(values, c.tiles.view, own));
    };
  }

  ActivityHistory history_of(const Connection& c, bool of_pre) const {
    return ActivityHistory::of(
        {model_.simulation.batch, 1, 1, 1, side_of(c, of_pre).box.count() / model_.simulation.batch},
        of_pre ? synapse_delays(c).second : 0);
  }

  // It is saved as past activity, with the latest first.
  void add_history(std::string name, const Connection& c, bool of_pre, const Operand& operand) {
    const ActivityHistory shape = history_of(c, of_pre);
    const Index ages = std::max<Index>(shape.slots - 2, 1);
    StateArray& array = add_plain(std::move(name), side_of(c, of_pre).stacked(ages, 0, ages), operand);
    array.read = [=, read = array.read, latest = step_ - 1] {
      const Values memory = read();
      const ActivityHistory history = shape.at(memory.data(), latest);
      Values past;
      for (Index frame = 0; frame < ages * history.batch; ++frame)
        std::copy_n(history.values(frame / history.batch, frame % history.batch), history.neurons,
                    std::back_inserter(past));
      return past;
    };
    array.write = [=, write = array.write, latest = step_ - 1](std::span<const float> past) {
      Values memory(extent_of(shape).count());
      const ActivityHistory history = shape.at(memory.data(), latest);
      for (Index i = 0; i < std::ssize(past); ++i) {
        if (past[i] == 0) continue;
        const auto [frame, neuron] = std::div(i, history.neurons);
        const auto [age, element] = std::div(frame, history.batch);
        history.values(age, element)[neuron] = past[i];
        history.flags(age, element)[neuron / ActivityHistory::word_bits] |= 1U << neuron % ActivityHistory::word_bits;
        std::uint32_t& peak = history.peaks(age, element)[ActivityHistory::of_values];
        peak = std::max(peak, std::bit_cast<std::uint32_t>(std::abs(past[i])));
      }
      write(memory);
    };
  }

  void add_learning(std::string name, const Connection& c, Learning::Array::Kind kind, const Operand& operand) {
    using Kind = Learning::Array::Kind;
    if (kind == Kind::pre || kind == Kind::post) {
      add_plain(std::move(name), side_of(c, kind == Kind::pre), operand);
      return;
    }
    if (kind == Kind::sent) return;
    if (kind == Kind::pre_history || kind == Kind::post_history)
      return add_history(std::move(name), c, kind == Kind::pre_history, operand);
    if (kind == Kind::pre_traces || kind == Kind::post_traces) {
      const Index slots = history_of(c, kind == Kind::pre_traces).slots;
      add_plain(std::move(name), side_of(c, kind == Kind::pre_traces).stacked(slots, 0, slots), operand);
      return;
    }
    if (kind == Kind::element_states || kind == Kind::element_times) {
      Shard row = c.tiles.stored;
      row.is_owner = model_.coords.is_owner(c.tiles.slice.cut | batch_axis);
      add_plain(std::move(name), row.stacked(model_.whole_batch, model_.elements().begin, model_.elements().size()),
                operand)
          .of_integers = kind == Kind::element_times;
      return;
    }
    if (kind == Kind::changes &&
        (c.learning->changes.due(step_ + c.learning->changes.period - 1) || !c.learning->watches_every_step))
      return;
    if (c.learning->teaches) return;
    Shard shard = c.tiles.stored;
    const RankCoords& coords = model_.coords;
    if (kind == Kind::element_changes)
      shard = shard.stacked(model_.whole_batch, model_.elements().begin, model_.elements().size());
    if (kind != Kind::weights) {
      const SplitAxes terms = kind == Kind::changes ? c.tiles.summed : c.tiles.summed & ~batch_axis;
      shard = shard.stacked(coords.count(terms), coords.index(terms), 1);
      shard.is_owner = coords.is_owner(c.tiles.slice.cut | c.tiles.summed);
    }
    add_like_weights(std::move(name), std::move(shard), operand, c.lowered.weights->shape).has_terms =
        kind != Kind::weights;
  }

  const Model& model_;
  const Graph& graph_;
  std::vector<ScanUses> uses_;
  const Arena* arena_;
  Index step_;
  std::vector<StateArray> arrays_;
};

}  // namespace

std::vector<StateArray> state_arrays(const Model& model, const Graph& graph, const Arena& arena, Index step) {
  return StateLister(model, graph, arena, step).list();
}

std::vector<StateArray> fixed_arrays(const Model& model, const Graph& graph, const Arena& arena) {
  return StateLister(model, graph, arena, 0).list_fixed();
}

std::vector<StateArray> activity_arrays(const Model& model, const Graph& graph, const Arena& arena) {
  return StateLister(model, graph, arena, 0).list_activity();
}

}  // namespace gsyn
