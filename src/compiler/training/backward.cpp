// The spans go from the last to the first, and within each the groups do. A stream's gradient exists for one span, and
// for the steps before it that a lag reaches.

#include <ranges>

#include "compiler/graph/updates.hpp"
#include "compiler/training/deliveries.hpp"
#include "compiler/training/parameters.hpp"
#include "compiler/training/passes.hpp"
#include "compute/ops/traits.hpp"

namespace gsyn {
namespace {

class StreamGradients {
 public:
  StreamGradients(Unrolling& unrolling, const std::vector<Seed>& seeds)
      : unrolling_(unrolling), seeds_(seeds), streams_(unrolling.scans.size()) {
    for (const UnrolledScan& scan : unrolling.scans) {
      for (const Path& path : scan.paths) {
        Stream& stream = streams_[path.pre];
        if (!path.passes_gradient) continue;
        // A product's gradient may leave some features unwritten.
        stream.starts_at_zero |=
            path.lag > 0 || path.in_loop || traits_of(unrolling.graph.delivers[path.deliver].task.op).product;
        stream.longest_lag = std::max(stream.longest_lag, path.lag);
      }
    }
    for (const Seed& seed : seeds) streams_[seed.scan].starts_at_zero = true;
  }

  /// The next path's result is added to it with this factor.
  double take_beta(ScanId i) { return std::exchange(streams_[i].is_written, true) ? 1 : 0; }

  Operand of(ScanId i, Range span) {
    Stream& stream = streams_[i];
    if (stream.steps.end == span.end) return stream.operand;
    const Range steps{std::max<Index>(span.begin - stream.longest_lag, 0), span.end};
    const Operand later = std::exchange(stream.operand, unrolling_.temporary(i, steps));
    const Range carried{std::exchange(stream.steps, steps).begin, span.end};
    const auto add = [&](Task task, Range own) {
      task.owner = unrolling_.graph.scans[i].owner;
      unrolling_.add(task, own);
    };
    stream.is_written = stream.starts_at_zero;
    if (stream.starts_at_zero)
      add({Fill{0}, {}, {stream.operand}}, {steps.begin, later.buffer ? carried.begin : span.end});
    if (later.buffer) add({Copy{}, {later}, {stream.operand}}, carried);
    for (const Seed& seed : seeds_) {
      if (seed.scan == i)
        add({Copy{}, {seed.gradient}, {stream.operand}, Blend::add()},
            {std::max(seed.steps.begin, span.begin), std::min(seed.steps.end, span.end)});
    }
    return stream.operand;
  }

 private:
  struct Stream {
    bool starts_at_zero = false;
    bool is_written = false;  // in the present span
    Index longest_lag = 0;
    Operand operand;
    Range steps;
  };

  Unrolling& unrolling_;
  const std::vector<Seed>& seeds_;
  std::vector<Stream> streams_;
};

class ScanBackward {
 public:
  ScanBackward(Unrolling& unrolling, StreamGradients& streams, ScanId i)
      : unrolling_(unrolling), streams_(streams), i_(i), scan_(unrolling.graph.scans[i]), own_(unrolling.scans[i]) {
    if (own_.gradient) sums_.resize(own_.gradient->backward.general->state_count());
    if (scan_.trained != nullptr) coefficient_gradients_.resize(scan_.trained->coefficients.size());
  }

  void start(Range span) {
    span_ = span;
    const Graph& graph = unrolling_.graph;
    activity_gradient_ = streams_.of(own_.pools_gradient ? graph.delivers[*scan_.pooling].scan : i_, span);
    if (!own_.gradient) return;
    const auto kept = own_.kept_channels.find(span.begin);
    Channels channels(unrolling_, i_, span, true);
    for (const Path& path : own_.paths) {
      if (kept == own_.kept_channels.end() && own_.gradient->recomputes() && &path != own_.inner_path)
        channels.deliver(path, span);
    }
    channels_ = kept != own_.kept_channels.end() ? kept->second : channels.operands();
    const std::size_t states = scan_.states.size();
    for (std::size_t j = 0; j < sums_.size(); ++j) {
      if (!own_.gradient->backward.general->writes(j) || (j < states && sums_[j].buffer)) continue;
      if (own_.inner_path != nullptr && j == states + unrolling_.graph.delivers[own_.inner_path->deliver].channel)
        continue;
      const bool of_each_step = j >= states && j - states < channels_.size() && !own_.held_channels[j - states];
      if (!of_each_step) sums_[j] = unrolling_.temporary(i_, {});
      // A channel's gradient takes its place.
      if (of_each_step)
        sums_[j] = channels_[j - states].buffer ? channels_[j - states] : unrolling_.temporary(i_, span);
    }
  }

  /// Takes a whole block in one task, if the scan's only loop is one that a kernel can close. Returns whether it did.
  bool close_loop(Range block) {
    const Path& path = *std::ranges::find(own_.paths, true, &Path::in_loop);
    const Deliver& deliver = unrolling_.graph.delivers[path.deliver];
    const Router& router = unrolling_.target.router();
    if (!own_.gradient || !router.options().fusion || std::ranges::count(own_.paths, true, &Path::in_loop) > 1 ||
        !deliver.adjoint || !deliver.adjoint->reach.empty() || !router.may_absorb(deliver, router.own_route()))
      return false;
    Task task = gradient_task(block, block);
    UpdateGradient op = *own_.gradient;
    op.delivery = deliver.adjoint->op;
    op.channel = deliver.channel;
    op.gain = static_cast<float>(deliver.scale());
    op.lag = path.lag;
    task.op = op;
    task.inputs[UpdateGradient::weights] = deliver.weights;
    if (!unrolling_.has_kernel(task, block.size())) return false;
    add(task, block, Role{i_, -block.size()});
    pass_gradients({block.begin, block.begin + path.lag}, true);
    return true;
  }

  /// For a block that is taken in several chunks: finds the states from before each.
  void trace(Range block) {
    if (!own_.gradient || !own_.gradient->recomputes()) return;
    const std::vector<bool> live = own_.gradient->forward.special->live_states();
    const std::vector<Operand> saved = saved_states(block.begin);
    std::vector<Operand> states;
    traces_.assign(live.size(), {});
    for (std::size_t s = 0; s < live.size(); ++s) {
      states.push_back(unrolling_.temporary(i_, {}));
      add(saved[s].buffer ? Task{Copy{}, {saved[s]}, {states[s]}}
                          : Task{Fill{own_.gradient->starts[s]}, {}, {states[s]}},
          {0, 1});
      if (live[s]) traces_[s] = unrolling_.temporary(i_, block);
    }
    std::vector<Operand> inputs = channels_;
    append(inputs, scan_.parameters);
    if (!scan_.has_fused_update) return trace_step_by_step(inputs, states, block);
    const Operand absent{{}, Layout::nhwc(own_.gradient->extent)};
    Task task{fused_update_of(unrolling_.graph, i_, {}, {}),
              std::vector<Operand>(FusedUpdate::first_channel),
              {absent, {}, unrolling_.spare_monitor(), {}, {}, {}}};
    append(task.inputs, inputs);
    append(task.outputs, states);
    append(task.outputs, traces_);
    add(task, {block.begin, block.end - 1}, Role{i_, 1});
  }

  void take(Range chunk, Range block) {
    if (own_.gradient) add(gradient_task(chunk, block), chunk, Role{i_, chunk.size()});
    pass_gradients(chunk, true);
  }

  void finish() {
    if (const Operand& wanted = unrolling_.graph.layers[i_].input_gradient; wanted.buffer)
      add({Copy{}, {activity_gradient_}, {wanted}}, span_);
    pass_gradients(span_, false);
    for (const Path& path : own_.paths) {
      if (const Operand gradient = channel_gradient(path); gradient.buffer)
        add_weight_gradients(unrolling_, path, span_, gradient);
    }
    for (std::size_t k = 0; k < coefficient_gradients_.size(); ++k) {
      const Operand& terms = sums_[sums_.size() - coefficient_gradients_.size() + k];
      if (!terms.buffer) continue;
      Operand& gradient = coefficient_gradients_[k];
      const bool is_first = !gradient.buffer;
      if (is_first) gradient = unrolling_.temporary(Layout::flat(scan_.trained->count).extent, {}, *scan_.owner);
      Task task = sum_of_repeats(terms, gradient, *scan_.owner);
      task.blend.beta = is_first ? 0 : 1;
      unrolling_.add_once(task);
    }
  }

  const std::vector<Operand>& coefficient_gradients() const { return coefficient_gradients_; }

 private:
  void add(Task task, Range steps, std::optional<Role> role = {}) {
    task.owner = scan_.owner;
    unrolling_.add(task, steps, role);
  }

  std::vector<Operand> saved_states(Index step) const {
    const auto found = own_.saved_states.find(step);
    return found != own_.saved_states.end() ? found->second : std::vector<Operand>(scan_.states.size());
  }

  void trace_step_by_step(const std::vector<Operand>& inputs, const std::vector<Operand>& states, Range block) {
    Task task{scan_.update, inputs, {unrolling_.temporary(i_, {}), unrolling_.spare_monitor()}};
    append(task.outputs, states);
    for (Index step = block.begin; step + 1 < block.end; ++step) {
      add(task, {step, step + 1}, Role{i_, 1});
      for (std::size_t s = 0; s < states.size(); ++s) {
        if (traces_[s].buffer) add({Copy{}, {states[s]}, {traces_[s]}}, {step, step + 1});
      }
    }
  }

  Task gradient_task(Range chunk, Range block) const {
    const Graph& graph = unrolling_.graph;
    Task task{*own_.gradient,
              {activity_gradient_,
               own_.pools_gradient ? graph.stores[graph.delivers[*scan_.pooling].scan].packed : Operand{},
               {},
               {},
               {}},
              sums_};
    if (own_.inner_path != nullptr) add_inner_product(unrolling_, *own_.inner_path, task);
    append(task.inputs, channels_);
    append(task.inputs, scan_.parameters);
    std::vector<Operand> states = saved_states(block.begin);
    for (std::size_t s = 0; chunk.begin > block.begin && s < traces_.size(); ++s)
      states[s] = traces_[s].with(traces_[s].layout.at_step(-1));
    append(task.inputs, states);
    const bool is_last = chunk.end == unrolling_.sample.end || unrolling_.truncated(chunk.end) == chunk.end;
    for (std::size_t j = 0; j < sums_.size(); ++j) {
      const bool goes_on = j < states.size() ? !is_last : sums_[j].layout.frame == 0 && chunk.end < span_.end;
      task.inputs.push_back(goes_on ? sums_[j] : Operand{});
      if (j < states.size() && unrolling_.truncated(chunk.begin) == chunk.begin) task.outputs[j] = {};
    }
    return task;
  }

  Operand channel_gradient(const Path& path) const {
    const std::size_t channel = unrolling_.graph.delivers[path.deliver].channel;
    if (own_.gradient) return sums_[scan_.states.size() + channel];
    return channel == 0 ? activity_gradient_ : Operand{};
  }

  void pass_gradients(Range steps, bool in_loop) {
    for (const Path& path : own_.paths) {
      const Operand gradient = channel_gradient(path);
      if (path.in_loop != in_loop || !gradient.buffer || unrolling_.scans[path.pre].pools_gradient) continue;
      const Operand pre = path.passes_gradient ? streams_.of(path.pre, span_) : Operand{};
      pass_gradient(unrolling_, path, steps, gradient, pre, streams_.take_beta(path.pre));
    }
  }

  Unrolling& unrolling_;
  StreamGradients& streams_;
  ScanId i_;
  const Scan& scan_;
  const UnrolledScan& own_;
  std::vector<Operand> sums_;  // the states of its step backwards
  std::vector<Operand> coefficient_gradients_;
  // Of the present span.
  Range span_;
  Operand activity_gradient_;
  std::vector<Operand> channels_;
  std::vector<Operand> traces_;
};

void write_group(const Unrolling& unrolling, const ScanGroup& group, std::vector<ScanBackward>& scans, Range span) {
  for (const ScanId i : group.scans) scans[i].start(span);
  const std::vector<Range> blocks = unrolling.blocks_in(span);
  for (const Range block : blocks | std::views::reverse) {
    const std::vector<Range> chunks = Unrolling::chunks_of(group, block);
    if (chunks.size() > 1 && group.scans.size() == 1 && scans[group.scans[0]].close_loop(block)) continue;
    for (const ScanId i : group.scans) {
      if (chunks.size() > 1) scans[i].trace(block);
    }
    for (const Range chunk : chunks | std::views::reverse) {
      for (const ScanId i : group.scans | std::views::reverse) scans[i].take(chunk, block);
    }
  }
  for (const ScanId i : group.scans) scans[i].finish();
}

}  // namespace

void write_backward_tasks(Unrolling& unrolling, const std::vector<Seed>& seeds) {
  StreamGradients streams(unrolling, seeds);
  std::vector<ScanBackward> scans;
  scans.reserve(unrolling.scans.size());
  for (ScanId i = 0; i < unrolling.scans.size(); ++i) scans.emplace_back(unrolling, streams, i);
  Index first = unrolling.sample.end;
  for (const Seed& seed : seeds) first = std::min(first, unrolling.truncated(seed.steps.begin));
  for (const Range span : unrolling.spans | std::views::reverse) {
    for (const ScanGroup& group : unrolling.groups | std::views::reverse) {
      if (span.end > first && unrolling.scans[group.scans.front()].needs_gradient)
        write_group(unrolling, group, scans, span);
    }
  }
  for (ScanId i = 0; i < scans.size(); ++i) {
    if (unrolling.has_trained_parameters(i)) add_parameter_gradients(unrolling, i, scans[i].coefficient_gradients());
  }
}

}  // namespace gsyn
