// A connection becomes an edge and a Deliver.

#include <fmt/core.h>

#include "compiler/graph/exchange.hpp"
#include "compiler/lowering/lowering.hpp"
#include "compute/ops/shared_moments.hpp"
#include "compute/ops/traits.hpp"
#include "model/layer_graph.hpp"

namespace gsyn {
namespace {

Dims result_of(const Model& model, const Connection& c) { return c.tiles.partial_sums.around(model.extent_of(c.post)); }

// The outputs whose windows need nothing from the halo, if they are most of them.
std::optional<Cells> interior_of(const Model& model, const Connection& c, const Task& task) {
  const std::optional<Sliding> sliding = traits_of(task.op).is_divisible ? Sliding::of(task.op) : std::nullopt;
  const Layer& pre = model.layers[c.pre];
  if (!sliding || pre.tiles.cut.none()) return std::nullopt;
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
      const auto cut = sliding->cut(axis, {output, output + 1}, inputs[axis]);
      if (!cut) return std::nullopt;
      if (cut->inputs.begin >= ready.begin && cut->inputs.end <= ready.end)
        interior[axis] = {std::min(interior[axis].begin, output), output + 1};
    }
  }
  return 2 * Dims::of(1, space_of(interior), 1).cells() > outputs.cells() ? std::optional(interior) : std::nullopt;
}

// It follows from the whole model, and so is the same on every rank.
std::optional<Deliver::Pooling> pooling_of(const Lowering& lowering, std::size_t i) {
  const Connection& c = lowering.whole.connections[i];
  const std::optional<Pool> pool = traits_of(c.lowered.op).pooling;
  if (!pool) return std::nullopt;
  const Dims inputs = c.lowered.reach.around(lowering.whole.extent_of(c.pre));
  const Spatial outputs = lowering.whole.layers[c.post].shape.space;
  const Connection& own = lowering.model.connections[i];
  Deliver::Pooling pooling{*pool, pool->mode == Pool::Mode::average ? pool->window.taps() : 1,
                           own.tiles.reads == lowering.model.layers[c.pre].tiles.partition};
  for (int axis = 0; axis < spatial_axes; ++axis) {
    const WindowAxis& along = pool->window.axes[axis];
    pooling.is_partition &= along.kernel == along.stride && along.dilation == 1 && along.padding == 0;
    pooling.is_whole &= outputs[axis] * along.kernel <= lowering.whole.layers[c.pre].shape.space[axis];
    for (const Index output : {Index{0}, outputs[axis] - 1}) {
      if (pool->mode == Pool::Mode::average && pool->counted_taps(axis, output, inputs.space()[axis]) != along.kernel)
        pooling.divisor = 0;
    }
  }
  return pooling;
}

class DeliveryLowering {
 public:
  DeliveryLowering(Lowering& lowering, std::size_t i)
      : lowering_(lowering),
        model_(lowering.model),
        graph_(lowering.graph),
        i_(i),
        c_(model_.connections[i]),
        arrays_(graph_.connections[i]),
        owner_(graph_.connections[model_.owner_of(i)]),
        channel_(lowering.channel_of(c_.post, c_.channel)) {}

  Deliver lower() {
    const Operand activity = read();
    const Connection& owner = model_.connections[model_.owner_of(i_)];
    deliver_ = {i_, &c_, activity.port->node, c_.post, c_.channel, c_.route, main_task(activity)};
    deliver_.weights = owner_.weights;
    deliver_.bias = arrays_.bias;
    deliver_.pooling = pooling_of(lowering_, i_);
    deliver_.is_pure = !has_state() && !c_.lowered.follows_clock && followed_by(model_, c_).empty();
    if (c_.lowered.second) read_second(*c_.lowered.second);
    if (owner.learning) deliver_.weights_change = owner.learning->changes;
    deliver_.follows_other_weights = !learners_behind(model_, model_.owner_of(i_)).empty();
    if (const std::optional<Sparse> listed = traits_of(c_.lowered.op).listed_synapses) list_synapses(*listed, activity);
    prepare();
    share_batch_statistics(activity);
    if (c_.tiles.has_partial_sums) add_partial_sums();
    if (const Operand& bias = arrays_.bias; bias.buffer)
      deliver_.after.push_back(
          {Copy{}, {bias.with(bias.layout.broadcast(channel_.layout.extent))}, {channel_}, Blend::add()});
    deliver_.interior = interior_of(model_, c_, deliver_.task);
    restart();
    return std::move(deliver_);
  }

 private:
  Operand read() {
    return lowering_.read_pre(i_, age_of(model_, c_), Moment::delivery, model_.layers[c_.post].updates);
  }
  bool has_state() const { return c_.lowered.adapt || arrays_.history.buffer || !c_.lowered.states.empty(); }
  Operand trace() const { return c_.lowered.adjoint_of ? graph_.connections[*c_.lowered.adjoint_of].trace : Operand{}; }

  Task main_task(const Operand& activity) const {
    Task task{c_.lowered.op, {activity}, {channel_}, {c_.lowered.scale, 0}};
    task.delivers = i_;
    task.draw_schedule = c_.draw_schedule;
    if (owner_.weights.buffer) task.inputs.push_back(owner_.weights);
    append(task.inputs, owner_.parameters);
    if (trace().buffer) task.inputs.push_back(trace());
    append(task.outputs, arrays_.states);
    return task;
  }

  void read_second(const SecondPre& second) {
    const Layer& post = model_.layers[c_.post];
    if (age_of(model_, c_) > 0 || model_.layers[second.layer].phase >= post.phase)
      throw InputError(
          "it multiplies activities of the same step, so it needs both layers in earlier phases, and no delay");
    deliver_.task.inputs.push_back(lowering_.read(
        {second.layer, c_.post, &c_, 0, {}, Moment::delivery, post.updates, second.reads}, second.reach));
    deliver_.is_pure = false;
  }

  void list_synapses(const Sparse& op, const Operand& activity) {
    std::vector<Operand> remembered{arrays_.history, {}};
    append(remembered, arrays_.states);
    deliver_.before = {
        {RememberActivity{.longest = op.delays().end - 1, .short_term = op.short_term}, {activity}, remembered}};
    append(deliver_.before, tasks_before_delivery(lowering_, i_));
    const std::vector<Learning::Array> arrays = c_.learning ? c_.learning->arrays : std::vector<Learning::Array>();
    const auto sent = std::ranges::find(arrays, Learning::Array::Kind::sent, &Learning::Array::kind);
    deliver_.task.inputs = {
        activity, owner_.weights, lowering_.table_of(i_, op.transposed),
        sent == arrays.end() ? Operand{} : arrays_.learning[Learning::first_array + (sent - arrays.begin())]};
    deliver_.task.outputs = {channel_, arrays_.history};
    deliver_.restarts = c_.restarts;
  }

  // The sums for each feature over all ranks.
  Operand add_totals(const Operand& x, const Operand& dy, Tasks& tasks) {
    const Index features = x.layout.extent.f;
    const Index bytes = features * Index{sizeof(Totals)};
    Operand totals{deliver_.per_step.emplace_back(graph_.buffers.add(bytes, &c_)), Layout::flat(features)};
    totals.layout.frame = features;
    tasks.push_back({FeatureTotals{}, {x, dy}, {totals}});
    tasks.push_back(message(SumOverRanks{c_.tiles.summed, bytes, true}, totals));
    return totals;
  }

  void prepare() {
    if (!arrays_.trace.buffer && !c_.lowered.adapt) return;
    const Operand activity = read();
    Tasks& tasks = deliver_.preparation;
    if (arrays_.trace.buffer) tasks.push_back({c_.lowered.adjoint->trace->op, {activity}, {arrays_.trace}});
    if (!c_.lowered.adapt) return;
    std::vector<Operand> adapting;
    for (std::size_t p = 0; p < arrays_.parameters.size(); ++p) {
      if (c_.lowered.parameters[p].adapts) adapting.push_back(arrays_.parameters[p]);
    }
    const std::optional<TrackMoments> tracking = traits_of(*c_.lowered.adapt).tracking;
    if (!tracking || c_.tiles.summed.none()) return tasks.push_back({*c_.lowered.adapt, {activity}, adapting});
    const Operand totals = add_totals(activity, {}, tasks);
    tasks.push_back({TrackTotals{*tracking}, {totals}, adapting});
  }

  void share_batch_statistics(const Operand& activity) {
    const std::optional<double> epsilon = traits_of(c_.lowered.op).batch_epsilon;
    if (!epsilon || c_.tiles.summed.none()) return;
    const Operand x = trace().buffer ? trace() : activity;
    const Operand dy = trace().buffer ? activity : Operand{};
    deliver_.task.op = NormaliseByTotals{*epsilon};
    deliver_.task.inputs = {x, dy, owner_.weights, owner_.parameters[0], add_totals(x, dy, deliver_.before)};
  }

  void add_partial_sums() {
    const Operand sums = deliver_.task.outputs[0] = graph_.buffers.add_frame(result_of(model_, c_), c_);
    deliver_.has_partial_sums = true;
    deliver_.per_step.push_back(*sums.buffer);
    const ConnectionTiles& tiles = c_.tiles;
    const LayerTiles& post = model_.layers[c_.post].tiles;
    // What the cells beyond the post layer's edge repeat.
    const Border border = c_.lowered.adjoint_of && c_.lowered.folds_halo
                              ? model_.layers[model_.connections[*c_.lowered.adjoint_of].pre].border
                              : Border{};
    Tasks& tasks = deliver_.after;
    if (post.cut.any() || (tiles.partial.any() && tiles.writes != post.partition)) {
      const Dims& extent = sums.layout.extent;
      const WireBuffers wire =
          add_wire(graph_.buffers, route_partial_sums(model_.coords, post, tiles.writes, border, tiles.partial, extent),
                   {}, extent, c_);
      deliver_.per_step.push_back(*wire.buffer.buffer);
      append(tasks, sending(wire, sums, {}));
      append(tasks, awaiting(wire));
      tasks.push_back({SumCells{}, {wire.buffer, wire.unpacked}, {channel_}});
    } else if (tiles.partial.any()) {
      tasks.push_back(message(SumOverRanks{tiles.partial, float_bytes(sums.layout.frame)}, sums));
      tasks.push_back({Copy{}, {sums}, {channel_}});
    } else {
      tasks.push_back({FoldHalo{tiles.partial_sums, border}, {sums}, {channel_}});
    }
  }

  void restart() {
    const auto clear = [this](const Restarts& restarts, const Operand& array) {
      if (array.buffer) lowering_.at_restarts(c_.post, restarts, {{Fill{0}, {}, {array}}}, c_);
    };
    clear(c_.trace_restarts, arrays_.trace);
    if (synapse_delays(c_).second > 0) clear(c_.restarts, arrays_.history);
    append(graph_.setup, synapse_starts(c_, arrays_));
    lowering_.at_restarts(c_.post, synapse_restarts(model_, c_), synapse_starts(c_, arrays_), c_);
    if (has_state())
      lowering_.tie(c_.post, c_.post, fmt::format("{} keeps a state from step to step", quote(c_.name)), &c_);
  }

  Lowering& lowering_;
  const Model& model_;
  Graph& graph_;
  std::size_t i_;
  const Connection& c_;
  const ConnectionArrays& arrays_;
  const ConnectionArrays& owner_;
  Operand channel_;
  Deliver deliver_;
};

void tie_to_others(Lowering& lowering, std::size_t i) {
  const Model& model = lowering.model;
  const Connection& c = model.connections[i];
  const auto tie = [&](std::size_t other, fmt::format_string<std::string> reason) {
    lowering.tie(c.post, model.connections[other].post, fmt::format(reason, quote(model.connections[other].name)));
  };
  for (const std::size_t followed : followed_by(model, c)) tie(followed, "each delivery of {} is read by another");
  const Connection& owner = model.connections[model.owner_of(i)];
  if (owner.learning) tie(model.owner_of(i), "{} learns");
  for (const std::size_t learner : learners_behind(model, model.owner_of(i))) tie(learner, "{} learns");
}

}  // namespace

Tasks synapse_starts(const Connection& c, const ConnectionArrays& arrays) {
  Tasks tasks;
  for (std::size_t s = 0; s < arrays.states.size(); ++s)
    tasks.push_back({Fill{c.lowered.states[s].start}, {}, {arrays.states[s]}});
  return tasks;
}

void add_connection_arrays(Lowering& lowering, std::size_t i) {
  const Model& model = lowering.model;
  const Connection& c = model.connections[i];
  Buffers& buffers = lowering.graph.buffers;
  ConnectionArrays& arrays = lowering.graph.connections[i];
  arrays.read = c.lowered.reach.around(model.extent_of(c.pre));
  if (c.lowered.weights) arrays.weights = buffers.add_weights(*c.lowered.weights, c);
  for (const Weights& parameter : c.lowered.parameters) arrays.parameters.push_back(buffers.add_weights(parameter, c));
  if (c.lowered.bias) arrays.bias = buffers.add_weights(*c.lowered.bias, c);
  if (const std::optional<Sparse> listed = traits_of(c.lowered.op).listed_synapses)
    arrays.history = buffers.add_tensor(extent_of(ActivityHistory::of(arrays.read, listed->delays().end - 1)), c);
  for (const SynapseState& state : c.lowered.states)
    arrays.states.push_back(buffers.add_tensor(state.of_pre ? arrays.read : result_of(model, c), c));
  add_learning_arrays(lowering, i);
  if (!reads_trace(model, c)) return;
  const Connection& original = model.connections[*c.lowered.adjoint_of];
  Operand& trace = lowering.graph.connections[*c.lowered.adjoint_of].trace;
  const bool of_pre = original.lowered.adjoint->trace->of_pre;
  if (!trace.buffer)
    trace = buffers.add_tensor(of_pre ? model.extent_of(original.pre) : result_of(model, original), original);
}

void lower_delivery(Lowering& lowering, std::size_t i) {
  const Connection& c = lowering.model.connections[i];
  Graph& graph = lowering.graph;
  if (!c.silent || c.learning || !learners_behind(lowering.model, i).empty()) tie_to_others(lowering, i);
  if (c.silent) return;
  const Index age = age_of(lowering.model, c);
  Stream& pre = graph.streams[c.pre];
  pre.past_steps = std::max(pre.past_steps, age);
  // A coding loop whose reconstruction trails starts from the code.
  const OpTraits traits = traits_of(c.lowered.op);
  pre.keeps_previous |= graph.scans[c.pre].is_sparse_code && traits.convolution && traits.transposed && age == 0;
  graph.connections[i].deliver = graph.scans[c.post].incoming.emplace_back(graph.delivers.size());
  graph.delivers.push_back(DeliveryLowering(lowering, i).lower());
}

}  // namespace gsyn
