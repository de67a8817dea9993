// Each group goes through the whole sample before the next starts.

#include "compiler/graph/stores.hpp"
#include "compiler/graph/updates.hpp"
#include "compiler/passes/recurrences.hpp"
#include "compiler/training/deliveries.hpp"
#include "compiler/training/parameters.hpp"
#include "compiler/training/passes.hpp"
#include "compute/ops/traits.hpp"

namespace gsyn {
namespace {

// The trace of that state keeps a channel whose product is fused.
Update with_channel_as_state(Update update, std::size_t channel) {
  for (std::shared_ptr<const equations::Step>* each : {&update.general, &update.special}) {
    equations::Step step = **each;
    step.results.push_back(step.program.leaf(equations::Op::channel, channel));
    *each = std::make_shared<const equations::Step>(std::move(step));
  }
  return update;
}

class ScanForward {
 public:
  ScanForward(Unrolling& unrolling, ScanId i, const ScanGroup& group)
      : unrolling_(unrolling), graph_(unrolling.graph), i_(i), scan_(graph_.scans[i]), own_(unrolling.scans[i]) {
    const auto input = std::ranges::find(graph_.inputs, i, &Input::scan);
    if (input != graph_.inputs.end()) input_ = &*input;
    scan_.has_fused_update = unrolling.target.takes_blocks(graph_, i, scan_.pooling);
    scan_.counts_spikes = can_count();
    if (scan_.has_fused_update && !scan_.counts_spikes && unrolling.target.options().fusion) choose_product(group);
    if (scan_.trained != nullptr) derive_coefficients(unrolling, i);
    if (mask().buffer && !unrolling.training.host) draw_mask();
    if (!restarts_itself())
      std::ranges::for_each(on_behalf(*scan_.owner, scan_.starts), [&](const Task& task) { unrolling.add_once(task); });
  }

  bool closes_its_loop() const { return scan_.recurrence.has_value(); }

  void start(Range span) {
    channels_.emplace(unrolling_, i_, span);
    deliver(span, false);
    span_ = span;
    total_ = {};
    if (product_ != nullptr && span.begin >= own_.kept_from) total_ = unrolling_.temporary(i_, span);
  }

  void save_states(Index step) {
    if (!own_.gradient || !own_.gradient->recomputes() || (step == 0 && scan_.start_values)) return;
    const std::vector<bool> read = own_.gradient->forward.special->reads(equations::Op::state, scan_.states.size());
    std::vector<Operand>& saved = own_.saved_states[step] = std::vector<Operand>(read.size());
    for (std::size_t s = 0; s < read.size(); ++s) {
      if (read[s]) add({Copy{}, {scan_.states[s]}, {saved[s] = unrolling_.temporary(i_, {})}}, {0, 1});
    }
  }

  void take(Range steps) {
    if (own_.is_held && steps.begin > 0) return;
    if (own_.is_held) steps.end = 1;
    if (input_ != nullptr && unrolling_.training.host) return take_from_host(steps);
    deliver(steps, true);
    std::vector<Operand> channels = channels_->operands();
    Operand spikes;
    if (input_ != nullptr) read_input(steps, spikes, channels[0]);
    if (scan_.counts_spikes) return count(steps, spikes);
    const Store& store = graph_.stores[i_];
    const bool packs = store.keeps_packed && (!scan_.has_fused_update || unrolling_.storage_of(i_) != Storage::bits);
    const Operand values = packs ? unrolling_.temporary(i_, steps) : store.values;
    if (scan_.has_fused_update) {
      const Operand bits = packs ? Operand{} : store.packed;
      if (total_.buffer && !unrolling_.has_kernel(fused_task(channels, values, bits), steps.size())) total_ = {};
      unrolling_.add(fused_task(channels, values, bits), steps, Role{i_});
    } else {
      append(channels, scan_.parameters);
      Task task{scan_.update, channels, {values, scan_.monitor}};
      append(task.outputs, scan_.states);
      add(task, steps, Role{i_});
    }
    if (packs) add({PackValues{graph_.streams[i_].type}, {values}, {store.packed}}, steps);
    fill_halo(i_, steps);
    if (scan_.pooling) fill_halo(graph_.delivers[*scan_.pooling].scan, steps);
  }

  void finish() {
    if (span_.begin < own_.kept_from || (product_ != nullptr && !total_.buffer)) return;
    std::vector<Operand>& kept = own_.kept_channels[span_.begin] = channels_->operands();
    if (product_ != nullptr) kept[graph_.delivers[product_->deliver].channel] = total_;
  }

 private:
  void add(Task task, Range steps, std::optional<Role> role = {}) {
    task.owner = scan_.owner;
    unrolling_.add(task, steps, role);
  }

  const Operand& mask() const { return graph_.layers[i_].mask; }
  bool restarts_itself() const { return scan_.has_fused_update && scan_.start_values; }

  bool can_count() const {
    if (!graph_.stores[i_].keeps_packed || mask().buffer) return false;
    if (input_ != nullptr) return input_->spikes.buffer.has_value();
    return scan_.relays && unrolling_.target.options().fusion && own_.paths.size() <= most_counted(graph_, i_) &&
           std::ranges::all_of(own_.paths, [this](const Path& path) {
             return traits_of(graph_.delivers[path.deliver].task.op).on_packed && graph_.stores[path.pre].keeps_packed;
           });
  }

  void choose_product(const ScanGroup& group) {
    const Target& target = unrolling_.target;
    for (const Path& path : own_.paths) {
      const Deliver& deliver = graph_.delivers[path.deliver];
      if (path.in_loop != (group.loop_steps > 0) || own_.held_channels[deliver.channel] ||
          !target.router().has_packed_route(deliver.task.op))
        continue;
      const Storage storage = unrolling_.storage_of(path.pre);
      const bool may_close = group.scans.size() == 1 && std::ranges::count(own_.paths, true, &Path::in_loop) == 1 &&
                             path.lag < unrolling_.block_steps && graph_.streams[i_].type == ValueType::spikes() &&
                             traits_of(deliver.task.op).pairing.value_or(Pairing{}).flattens &&
                             target.router().may_absorb(deliver, target.router().own_route());
      std::optional<Kernel> kernel = may_close ? target.recurrent_kernel(graph_, path.deliver, storage) : std::nullopt;
      if (kernel && !kernel->last_resort) scan_.recurrence = path.deliver;
      if (!scan_.recurrence) kernel = target.fused_kernel(graph_, path.deliver, storage);
      if (!kernel || kernel->last_resort) continue;
      product_ = &path;
      scan_.product = path.deliver;
      return;
    }
  }

  void deliver(Range steps, bool in_loop) {
    for (const Path& path : own_.paths) {
      if (path.in_loop == in_loop && &path != product_ && !scan_.counts_spikes) channels_->deliver(path, steps);
    }
  }

  void draw_mask() {
    using equations::Op;
    const double kept = 1 - unrolling_.training.dropout.at(i_);
    equations::Step step;
    const equations::Term chance{&step.program, step.program.make(Op::chance, {step.program.constant(kept)})};
    step.results = {chance.select(chance(1 / kept), chance(0)).id, step.program.truth(true)};
    Update update = Update::of(std::move(step));
    update.sites.key = scan_.dropout_key;
    add({update, {}, {mask(), unrolling_.spare_monitor()}}, {0, 1});
  }

  void take_from_host(Range steps) {
    if (const Store& store = graph_.stores[i_]; store.keeps_packed)
      add({PackValues{graph_.streams[i_].type}, {graph_.layers[i_].sequence}, {store.packed}}, steps);
    fill_halo(i_, steps);
  }

  void read_input(Range steps, Operand& spikes, Operand& channel) {
    const Queue& feed = graph_.feeds[*input_->queue];
    if (!scan_.counts_spikes) channel = unrolling_.temporary(i_, steps);
    if (!feed.of_spikes) return add({RingRead{feed.ring()}, {feed.first_slot}, {channel}}, steps);
    Operand words = input_->spikes;
    graph_.buffers[*words.buffer].frames = unrolling_.block_steps;
    words.layout = words.layout.at_step(-steps.begin);
    add({RingRead{feed.ring()}, {feed.first_slot}, {words}}, steps);
    spikes = spikes_of(graph_, *input_);
    spikes.layout = spikes.layout.at_step(-steps.begin);
    if (channel.buffer) add({PoolPacked::unpacking(feed_type()), {spikes}, {channel}}, steps);
  }

  // Before its dropout.
  ValueType feed_type() const { return ValueType::counts(1, input_->spike_height); }

  void count(Range steps, const Operand& spikes) {
    std::vector<Operand> terms;
    if (input_ != nullptr) terms.push_back(spikes);
    std::vector<std::pair<DeliverId, Storage>> delivers;
    for (const Path& path : own_.paths) {
      delivers.emplace_back(path.deliver, unrolling_.storage_of(path.pre));
      terms.push_back(unrolling_.stored(path));
    }
    add({counting_op(graph_, i_, delivers), terms, {graph_.stores[i_].packed, scan_.monitor}}, steps);
  }

  Task fused_task(const std::vector<Operand>& channels, const Operand& values, const Operand& bits) const {
    FusedUpdate op = fused_update_of(graph_, i_, scan_.product, scan_.pooling);
    Task task{.op = {},
              .inputs = std::vector<Operand>(FusedUpdate::first_channel),
              .outputs = {values, bits, scan_.monitor},
              .owner = scan_.owner};
    if (restarts_itself()) task.restarts.add(unrolling_.sample.end);
    if (product_ != nullptr) {
      const Deliver& deliver = graph_.delivers[product_->deliver];
      op.gain = static_cast<float>(gain_of(unrolling_, *product_));
      task.inputs = {unrolling_.stored(*product_), deliver.weights, deliver.bias, {}};
      task.owner = deliver.owner;
      task.delivers = deliver.connection;
      task.storage = unrolling_.storage_of(product_->pre);
    }
    if (scan_.pooling) {
      const ScanId pooled = graph_.delivers[*scan_.pooling].scan;
      append(task.outputs, {graph_.stores[pooled].values, graph_.stores[pooled].packed, graph_.scans[pooled].monitor});
    }
    append(task.inputs, channels);
    append(task.inputs, scan_.parameters);
    task.outputs.resize(FusedUpdate::first_state);
    append(task.outputs, scan_.states);
    if (total_.buffer) task.outputs.push_back(unrolling_.temporary(i_, {}));
    task.outputs.resize(task.outputs.size() + scan_.states.size());
    if (total_.buffer) {
      task.outputs.push_back(total_);
      op.update = with_channel_as_state(unrolling_.update_of(i_), op.channel);
      if (!op.starts.empty()) op.starts.push_back(0);
    }
    task.op = scan_.recurrence ? AnyOp(recurrent_update_of(graph_, *scan_.recurrence, op)) : op;
    return task;
  }

  void fill_halo(ScanId i, Range steps) {
    const Stream& stream = graph_.streams[i];
    if (!stream.halo.empty() && stream.border.copies_cells() && graph_.stores[i].keeps_values)
      add({FillHalo{stream.halo, stream.border}, {}, {graph_.stores[i].values.with_halo(stream.halo)}}, steps);
  }

  Unrolling& unrolling_;
  Graph& graph_;
  ScanId i_;
  Scan& scan_;
  UnrolledScan& own_;
  const Input* input_ = nullptr;
  const Path* product_ = nullptr;
  // Of the present span.
  Range span_;
  std::optional<Channels> channels_;
  Operand total_;  // the product's channel, if that is kept
};

void write_group(Unrolling& unrolling, const ScanGroup& group) {
  std::vector<ScanForward> scans;
  scans.reserve(group.scans.size());
  for (const ScanId i : group.scans) scans.emplace_back(unrolling, i, group);
  for (const Range span : unrolling.spans) {
    for (ScanForward& scan : scans) scan.start(span);
    for (const Range block : unrolling.blocks_in(span)) {
      for (ScanForward& scan : scans) scan.save_states(block.begin);
      for (const Range chunk : scans[0].closes_its_loop() ? std::vector{block} : Unrolling::chunks_of(group, block)) {
        for (ScanForward& scan : scans) scan.take(chunk);
      }
    }
    for (ScanForward& scan : scans) scan.finish();
  }
}

}  // namespace

void write_forward_tasks(Unrolling& unrolling) {
  const Graph& graph = unrolling.graph;
  const Operand clocks{graph.clocks, {.extent = {}, .stride = {}, .frame = 1}};
  unrolling.add({graph.tick, {{graph.schedules, {}}}, {{graph.started, {}}, clocks}}, unrolling.sample);
  for (const ScanGroup& group : unrolling.groups) {
    const ScanId first = group.scans.front();
    const bool has_figures = !unrolling.training.host && first == unrolling.training.figure_layer;
    if (!graph.scans[first].fused_into && !has_figures) write_group(unrolling, group);
  }
}

}  // namespace gsyn
