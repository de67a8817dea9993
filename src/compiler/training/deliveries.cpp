#include "compiler/training/deliveries.hpp"

#include "compiler/training/normalising.hpp"
#include "compute/ops/bias.hpp"
#include "compute/ops/packed_winners.hpp"
#include "compute/ops/product_gradients.hpp"
#include "compute/ops/sparse_products.hpp"
#include "compute/ops/traits.hpp"

namespace gsyn {
namespace {

Role role_of(const Path& path) { return {path.deliver, path.delay}; }

std::vector<Range> stretches_of(const Unrolling& unrolling, const Path& path, Range steps) {
  const Graph& graph = unrolling.graph;
  return unrolling.stretches_in(steps, std::max(graph.streams[path.pre].extent.count(),
                                                graph.streams[graph.delivers[path.deliver].scan].extent.count()));
}

// A task of the delivery, which follows its route where it can, and is not counted as a delivery.
Task task_of(const Deliver& deliver, AnyOp op, std::vector<Operand> inputs, const Operand& output, Blend blend) {
  return {.op = std::move(op),
          .inputs = std::move(inputs),
          .outputs = {output},
          .blend = blend,
          .owner = deliver.owner,
          .delivers = deliver.connection,
          .is_rim = true};
}

// Whether a kernel that is made for training suits the task, and the user has asked for no other route.
bool takes(const Unrolling& unrolling, const Deliver& deliver, const Task& task, Index steps) {
  const Router& router = unrolling.target.router();
  const std::optional<std::string> named = router.named_route(deliver);
  const Signature signature = signature_of(task, router.options().precision, steps);
  const std::optional<std::string> route = router.route_of(task.op, signature);
  return route && (named ? named == route : !router.best(task.op, signature).kernel.last_resort);
}

Operand table_of(Graph& graph, const Deliver& deliver, bool by_post) {
  const auto owner = std::ranges::find(graph.connections, deliver.weights.buffer,
                                       [](const ConnectionArrays& arrays) { return arrays.weights.buffer; });
  Operand& table = owner->tables[by_post ? 1 : 0];
  const Sparse synapses = traits_of(deliver.task.op).listed_synapses.value();
  if (!table.buffer)
    table = graph.buffers.add_table(synapses.table_by(by_post).bytes(),
                                    std::bind_front(&Sparse::write_table_by, synapses, by_post), *deliver.owner);
  return table;
}

struct Factors {
  Product op;
  std::vector<Operand> operands{};
};

// As they are stored.
Factors factors_of(const Unrolling& unrolling, const Deliver& deliver) {
  const Graph& graph = unrolling.graph;
  Factors factors{traits_of(deliver.task.op).product.value()};
  for (HeadMatrices* matrices : {&factors.op.first, &factors.op.second}) {
    const ScanId stream = graph.edges[deliver.task.inputs[factors.operands.size()].port->node].stream;
    factors.operands.push_back(unrolling.stored(stream));
    if (graph.stores[stream].keeps_packed) matrices->packed = graph.streams[stream].type;
  }
  return factors;
}

void pass_to_factor(Unrolling& unrolling, const Path& path, Range steps, const Operand& channel, const Operand& pre) {
  const Deliver& deliver = unrolling.graph.delivers[path.deliver];
  const Factors factors = factors_of(unrolling, deliver);
  std::vector inputs{factors.operands[path.is_second ? 0 : 1], channel};
  if (factors.op.gradient_comes_first(path.is_second)) std::swap(inputs[0], inputs[1]);
  unrolling.add(task_of(deliver, factors.op.gradient(path.is_second), inputs, pre, {deliver.scale(), 1}), steps);
}

void write_delivery(Unrolling& unrolling, const Path& path, Range steps, const Operand& channel, double beta,
                    bool again) {
  Graph& graph = unrolling.graph;
  const Deliver& deliver = graph.delivers[path.deliver];
  const OpTraits traits = traits_of(deliver.task.op);
  const Operand stored = unrolling.stored(path);
  Task task = task_of(deliver, deliver.task.op, deliver.task.inputs, channel, {deliver.scale(), beta});
  task.is_rim = again;
  if (traits.listed_synapses) {
    task.op = SparseProduct{traits.listed_synapses->table_by(true), path.delay};
    task.inputs = {unrolling.as_floats(path.pre, stored, steps, false), deliver.weights,
                   table_of(graph, deliver, true)};
    return unrolling.add(task, steps, role_of(path));
  }
  if (traits.product) {
    Factors factors = factors_of(unrolling, deliver);
    task.op = factors.op;
    task.inputs = std::move(factors.operands);
    return unrolling.add(task, steps);
  }
  task.inputs[0] = stored;
  task.storage = unrolling.storage_of(path.pre);
  if (is_packed(task.storage) && traits.on_packed) {
    task.op = traits.on_packed(graph.streams[path.pre].type);
    task.storage = Storage::real;
    return unrolling.add(task, steps, role_of(path));
  }
  if (is_packed(task.storage) && unrolling.target.own_route(graph, path.deliver, task.storage)) {
    task.blend.alpha = gain_of(unrolling, path);
  } else if (is_packed(task.storage)) {
    task.inputs[0] = unrolling.as_floats(path.pre, stored, steps, true);
    task.storage = Storage::real;
  }
  // A plugin's op may know the batch.
  traits.pairing || traits.pooling ? unrolling.add_as_batch(task, steps, role_of(path))
                                   : unrolling.add(task, steps, role_of(path));
}

void pass_block(Unrolling& unrolling, const Path& path, Range steps, const Operand& channel, const Operand& pre,
                double beta) {
  Graph& graph = unrolling.graph;
  const Deliver& deliver = graph.delivers[path.deliver];
  const OpTraits traits = traits_of(deliver.task.op);
  if (traits.product) return pass_to_factor(unrolling, path, steps, channel, pre);
  const Adjoint& adjoint = *deliver.adjoint;
  Task task = task_of(deliver, adjoint.op, deliver.task.inputs, pre.with(pre.layout.at_step(-path.lag)),
                      {deliver.scale(), beta});
  task.inputs[0] = channel;
  const Role role{path.deliver, -1 - path.delay};
  if (traits.listed_synapses) {
    task.op = SparseProduct{traits.listed_synapses->table_by(false), path.delay};
    task.inputs = {channel, deliver.weights, table_of(graph, deliver, false)};
    return unrolling.add(task, steps, role);
  }
  if (const Storage storage = unrolling.storage_of(path.pre); adjoint.trace && traits.pooling && is_packed(storage)) {
    task.inputs.push_back(unrolling.temporary(channel.layout.extent, steps, *deliver.owner));
    unrolling.add({.op = PackedWinners{*traits.pooling, storage},
                   .inputs = {unrolling.stored(path)},
                   .outputs = {task.inputs.back()},
                   .owner = deliver.owner},
                  steps);
  } else if (adjoint.trace) {
    task.inputs.push_back(unrolling.as_floats(path.pre, unrolling.stored(path), steps, true));
    if (!adjoint.trace->of_pre) {
      const Operand trace = unrolling.temporary(channel.layout.extent, steps, *deliver.owner);
      unrolling.add_as_batch({.op = adjoint.trace->op,
                              .inputs = {std::exchange(task.inputs.back(), trace)},
                              .outputs = {trace},
                              .owner = deliver.owner},
                             steps, role);
    }
  }
  const auto add = [&](const Task& each) {
    traits.pairing || traits.pooling ? unrolling.add_as_batch(each, steps, role) : unrolling.add(each, steps, role);
  };
  const auto add_product = [&] {
    Task special = task;
    special.op = ActivityGradient{adjoint.op};
    const std::optional<Task> joined = Unrolling::as_batch(special, steps.size());
    add(takes(unrolling, deliver, joined.value_or(special), 1) ? special : task);
  };
  if (adjoint.reach.empty()) return add_product();
  const Operand whole = unrolling.temporary(adjoint.reach.around(pre.layout.extent), steps, *deliver.owner);
  const Task fold{.op = FoldHalo{adjoint.reach, graph.streams[path.pre].border},
                  .inputs = {whole},
                  .outputs = {std::exchange(task.outputs[0], whole)},
                  .blend = {1, std::exchange(task.blend.beta, 0)},
                  .owner = deliver.owner};
  add_product();
  add(fold);
}

void add_product_gradient(Unrolling& unrolling, const Path& path, Range steps, const Operand& channel,
                          const Operand& gradient) {
  const Deliver& deliver = unrolling.graph.delivers[path.deliver];
  const Router& router = unrolling.target.router();
  const Operand stored = unrolling.stored(path);
  Task task =
      task_of(deliver, WeightGradient{deliver.task.op}, {stored, channel}, gradient, {gain_of(unrolling, path), 1});
  task.storage = unrolling.storage_of(path.pre);
  if (takes(unrolling, deliver, task, steps.size())) return unrolling.add_whole(task, steps, role_of(path));

  const Pairing pairing = Pairing::of(deliver.task.op);
  task = task_of(deliver, Correlate{pairing}, {unrolling.as_floats(path.pre, stored, steps, false), channel}, gradient,
                 {deliver.scale(), 1});
  // The CPU's Correlate is made for sparse activity on both sides.
  if (router.device() == Device::cpu && !pairing.local) {
    task.op = ConvWeightGradient{pairing.conv};
    if (!pairing.pre_is_wide) std::swap(task.inputs[0], task.inputs[1]);
    for (Operand& side : task.inputs) side.layout = pairing.side(side.layout);
  }
  unrolling.add_as_batch(task, steps, role_of(path));
}

}  // namespace

Channels::Channels(Unrolling& unrolling, ScanId scan, Range span, bool again)
    : unrolling_(&unrolling),
      scan_(scan),
      span_(span),
      again_(again),
      operands_(unrolling.graph.scans[scan].channels),
      first_writers_(operands_.size()) {}

void Channels::deliver(const Path& path, Range steps) {
  const Deliver& deliver = unrolling_->graph.delivers[path.deliver];
  if (path.is_second) return;
  if (unrolling_->takes_statistics(deliver)) {
    operands_[path.own_channel] = normalise_by_batch(*unrolling_, path);
    return;
  }
  Operand& channel = operands_[deliver.channel];
  const bool is_held = unrolling_->scans[scan_].held_channels[deliver.channel];
  if (!channel.buffer) {
    channel = unrolling_->temporary(scan_, is_held ? std::nullopt : std::optional(span_));
    first_writers_[deliver.channel] = &path;
  }
  if (is_held) steps.end = steps.begin + 1;
  write_delivery(*unrolling_, path, steps, channel, first_writers_[deliver.channel] == &path ? 0 : 1, again_);
  if (!path.adds_bias) return;
  const Operand bias = deliver.bias.with(deliver.bias.layout.broadcast(channel.layout.extent));
  unrolling_->add({.op = Copy{}, .inputs = {bias}, .outputs = {channel}, .blend = Blend::add(), .owner = deliver.owner},
                  steps);
}

double gain_of(const Unrolling& unrolling, const Path& path) {
  const Graph& graph = unrolling.graph;
  return graph.delivers[path.deliver].scale() *
         (graph.stores[path.pre].keeps_packed ? graph.streams[path.pre].type.unit : 1);
}

void pass_gradient(Unrolling& unrolling, const Path& path, Range steps, const Operand& channel, const Operand& pre,
                   double beta) {
  if (unrolling.takes_statistics(unrolling.graph.delivers[path.deliver]))
    return add_normalising_gradients(unrolling, path, steps, channel, pre, beta);
  for (Range block : pre.buffer ? stretches_of(unrolling, path, steps) : std::vector<Range>()) {
    block.begin = std::max(block.begin, unrolling.truncated(block.begin) + path.lag);
    if (block.size() > 0) pass_block(unrolling, path, block, channel, pre, beta);
  }
}

void add_inner_product(const Unrolling& unrolling, const Path& path, Task& task) {
  const Deliver& deliver = unrolling.graph.delivers[path.deliver];
  UpdateGradient op = task.op.as<UpdateGradient>();
  op.delivery = deliver.task.op;
  op.channel = deliver.channel;
  op.gain = static_cast<float>(gain_of(unrolling, path));
  task.op = op;
  task.storage = unrolling.storage_of(path.pre);
  task.inputs[UpdateGradient::source] = unrolling.stored(path);
  task.inputs[UpdateGradient::weights] = deliver.weights;
  task.inputs[UpdateGradient::bias] = deliver.bias;
  append(task.outputs, {unrolling.gradient_of(deliver.weights), unrolling.gradient_of(deliver.bias)});
}

void add_weight_gradients(Unrolling& unrolling, const Path& path, Range steps, const Operand& channel) {
  Graph& graph = unrolling.graph;
  const Deliver& deliver = graph.delivers[path.deliver];
  const OpTraits traits = traits_of(deliver.task.op);
  if (channel.layout.frame == 0) steps.end = steps.begin + 1;
  if (const Operand gradient = unrolling.gradient_of(deliver.bias); gradient.buffer) {
    // One with a value for each neuron sees the layer as a single cell.
    const Index features = gradient.layout.extent.count();
    const Dims& extent = channel.layout.extent;
    const Layout cells = Layout::nhwc({extent.n, 1, 1, extent.per_sample() / features, features});
    const Layout flat = Layout::flat(features);
    unrolling.add_as_batch(
        {.op = BiasGradient{},
         .inputs = {channel.with({cells.extent, cells.stride, channel.layout.offset, channel.layout.frame})},
         .outputs = {gradient.with({flat.extent, flat.stride, gradient.layout.offset})},
         .blend = Blend::add(),
         .owner = deliver.owner},
        steps, role_of(path));
  }
  if (traits.batch_norm) {
    if (!unrolling.takes_statistics(deliver)) add_normalising_gradients(unrolling, path, steps, channel, {}, 0);
    return;
  }
  const Operand gradient = unrolling.gradient_of(deliver.weights);
  if (!gradient.buffer) return;
  for (const Range block : stretches_of(unrolling, path, steps)) {
    if (traits.pairing) add_product_gradient(unrolling, path, block, channel, gradient);
    if (!traits.listed_synapses) continue;
    const Operand activity = unrolling.as_floats(path.pre, unrolling.stored(path), block, false);
    unrolling.add(task_of(deliver, SparseWeightGradient{traits.listed_synapses->table_by(true), path.delay},
                          {activity, channel, table_of(graph, deliver, true)}, gradient, {deliver.scale(), 1}),
                  block, role_of(path));
  }
}

}  // namespace gsyn
