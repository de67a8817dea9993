#include "runtime/engine/runner.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <utility>

#include "core/text.hpp"

namespace gsyn {
namespace {

using Seconds = std::chrono::duration<double>;

// Chunks grow and shrink towards this time, which keeps a run responsive. Their length changes no result.
constexpr Seconds chunk_time{0.1};

// Among the layers that went wrong on the earliest step, the one that updated first is the cause.
std::optional<RunResult::Fault> first_fault(const Model& model, std::span<const Monitor> monitors, Group& ranks) {
  constexpr Index never = std::numeric_limits<Index>::max();
  std::vector<Index> steps;
  for (const Monitor& monitor : monitors) {
    for (const std::uint64_t step :
         {model.simulation.stops_at_nan ? monitor.first_nan_step : 0, monitor.first_breach_step})
      steps.push_back(step > 0 ? static_cast<Index>(step) : never);
  }
  ranks.reduce(steps, Group::Reduce::least);
  const auto order = [&model](const RunResult::Fault& fault) {
    return std::pair(fault.step, model.layers[fault.layer].phase);
  };
  std::optional<RunResult::Fault> first;
  for (std::size_t i = 0; i < steps.size(); ++i) {
    const RunResult::Fault fault{i / 2, steps[i], i % 2 == 1};
    if (fault.step != never && (!first || order(fault) < order(*first))) first = fault;
  }
  return first;
}

}  // namespace

double RunResult::active_share(const Model& model, std::size_t layer) const {
  const double due = static_cast<double>(model.layers[layer].updates.count_before(steps)) /
                     static_cast<double>(std::max<Index>(steps, 1));
  const double updates =
      due * static_cast<double>(updates_per_neuron) * static_cast<double>(model.layers[layer].shape.neurons());
  return updates > 0 ? static_cast<double>(active[layer]) / updates : 0;
}

void require_numbers(const Model& model, const RunResult& result) {
  if (!result.fault) return;
  const Layer& layer = model.layers[result.fault->layer];
  if (model.training && result.fault->layer == model.training->figure_layer)
    throw Diverged(
        fmt::format("the loss or its gradient is not finite in batch {}, so the training stopped. Lower the "
                    "learning rate, or clip the gradients",
                    ceil_div(result.fault->step, model.training->sample_steps())));
  if (result.fault->is_breach)
    throw Diverged(fmt::format("layer {} stopped the run at step {}: {}", quote(layer.name), result.fault->step,
                               layer.dynamics.breach));
  throw Diverged(
      fmt::format("layer {} holds NaN or infinity at step {}, so the run stopped. Look for such values in its input, "
                  "or for feedback that grows without bound",
                  quote(layer.name), result.fault->step));
}

Runner::Runner(const Model& model, const Program& program, Backend& backend, Group& ranks)
    : model_(model),
      graph_(program.graph),
      backend_(backend),
      ranks_(ranks),
      executor_(model, program, backend, ranks),
      monitors_(backend.allocate_staging(2 * graph_.buffers[graph_.monitors].bytes())),
      settled_steps_(program.settled_steps(model.simulation.steps)) {
  for (const Queue& queue : graph_.feeds)
    feeds_.emplace_back(model, queue.part, QueueMirror(queue, executor_, backend));
  for (const Probe& probe : model.probes) taps_.emplace_back(model, probe.observation, ranks);
  for (const Queue& queue : graph_.taps) taps_[queue.part].add(QueueMirror(queue, executor_, backend));
  executor_.warm_up();
  restart();
}

void Runner::restart() {
  executor_.restart(Launching::recorded);
  start_ = {};
  start_.active.resize(model_.layers.size());
  start_.tallies.resize(model_.connections.size());
}

void Runner::open(const CreateFile& create) {
  for (Tap& tap : taps_) tap.open(create);
}

void Runner::for_each_count(RunResult& result, const Counts& visit) {
  result.active.resize(model_.layers.size());
  result.tallies.resize(model_.connections.size());
  visit("updates_per_neuron", result.updates_per_neuron);
  for (std::size_t i = 0; i < model_.layers.size(); ++i)
    visit("layers/" + model_.layers[i].name + "/active", result.active[i]);
  for (std::size_t i = 0; i < model_.connections.size(); ++i) {
    auto steps = static_cast<Index>(result.tallies[i].event_steps);
    visit("connections/" + model_.connections[i].name + "/event_steps", steps);
    result.tallies[i].event_steps = steps;
  }
  for (std::size_t i = 0; i < taps_.size(); ++i) {
    Index number = 0;
    for (Index* count : taps_[i].counts())
      visit(fmt::format("probes/{}/count_{}", model_.probes[i].name, number++), *count);
  }
}

void Runner::resume(const RunResult& so_far) {
  start_ = so_far;
  start_.first_step = so_far.steps;
  executor_.resume_at(so_far.steps);
}

RunResult Runner::run(const Poll& poll, const Save& save) {
  executor_.launch_as(Launching::sampled);
  return run_steps(start_, model_.simulation.steps, poll, save, model_.checkpointing.wanted);
}

RunResult Runner::advance(RunResult so_far, Index end, const Poll& poll, const Save& save) {
  return run_steps(std::move(so_far), end, poll, save, false);
}

void Runner::close_probes(RunResult& result) {
  for (Tap& tap : taps_) result.probes.push_back(tap.finish());
}

std::exception_ptr Runner::probe_failure() const {
  const auto failed = std::ranges::find_if(taps_, [](const Tap& tap) { return tap.failure() != nullptr; });
  return failed != taps_.end() ? failed->failure() : nullptr;
}

RunResult Runner::rehearse(Launching launching) {
  executor_.restart(launching);
  chunk_length_ = 1;
  RunResult result = advance(start_, model_.simulation.steps, [](Index /*steps*/) { return Wish{}; });
  if (!result.bad_sample.empty()) throw InputError::placed_already(result.bad_sample);
  return result;
}

Index Runner::next_checkpoint(Index step) const {
  const Checkpointing& checkpointing = model_.checkpointing;
  const Index periodic =
      checkpointing.every > 0 ? round_up(step + 1, checkpointing.every) : std::numeric_limits<Index>::max();
  return checkpointing.wanted && step < settled_steps_ ? std::min(periodic, settled_steps_) : periodic;
}

RunResult Runner::run_steps(RunResult result, Index end, const Poll& poll, const Save& save, bool saves_last) {
  if (executor_.awaits_initial_step()) take_initial_step();
  const auto start = std::chrono::steady_clock::now();

  std::optional<Chunk> running;
  for (Index saved = result.steps; !result.fault;) {
    const auto turn_start = std::chrono::steady_clock::now();
    const Wish own = running ? poll(result.steps) : Wish{};
    std::array<Index, 3> wishes{own.stop || probe_failure() ? 1 : 0, own.save ? 1 : 0, -chunk_length_};
    ranks_.reduce(wishes, Group::Reduce::most);
    chunk_length_ = -wishes[2];
    const Index queued = executor_.steps_queued();
    const bool ends = wishes[0] != 0 || queued == end || !result.bad_sample.empty();
    const bool is_due = wishes[1] != 0 || (ends && saves_last) || next_checkpoint(saved) == queued;
    const bool pauses = running && pause_.action && queued % pause_.period == 0 && running->steps.size() > 0;
    if (running && (ends || is_due || pauses)) {
      retire(*std::exchange(running, std::nullopt), result);
      add_up_counts(result);
      if (pauses && !result.fault) pause_.action(result);
      if (is_due && save && !result.fault && std::exchange(saved, queued) < queued) save(result);
    }
    if (ends || result.fault) break;
    if (const std::optional<Chunk> earlier = std::exchange(running, queue_chunk(end, result))) retire(*earlier, result);
    const Seconds turn = std::chrono::steady_clock::now() - turn_start;
    // A chunk that `end` cut short says nothing of a longer one.
    if (turn < chunk_time && executor_.steps_queued() < end)
      chunk_length_ = std::min(2 * chunk_length_, graph_.longest_chunk);
    if (turn > 4 * chunk_time) chunk_length_ = ceil_div(chunk_length_, 2);
  }
  backend_.finish();
  result.seconds += Seconds(std::chrono::steady_clock::now() - start).count();
  result.task_times = executor_.task_times();
  return result;
}

void Runner::take_initial_step() {
  for (Feed& feed : feeds_) {
    // The first chunk meets a bad sample again, and reports it.
    Range first{0, 1};
    std::string failure;
    feed.supply(first, true, failure);
  }
  executor_.take_initial_step();
  for (const Tap& tap : taps_) tap.fetch_initial_step();
  backend_.fence()();
  for (Tap& tap : taps_) tap.drain_initial_step();
}

std::string Runner::changed_input() const {
  try {
    for (const auto& file : model_.scope.streamed) file->require_unchanged(0);
  } catch (const InputError& error) {
    return error.what();
  }
  return "";
}

Runner::Chunk Runner::queue_chunk(Index end, RunResult& result) {
  const Index first = executor_.steps_queued();
  Range steps{first, std::min({graph_.windows.chunk_end(first, chunk_length_), end, next_checkpoint(first),
                               round_up(first + 1, pause_.period)})};
  const Index planned_end = steps.end;
  for (Feed& feed : feeds_) feed.supply(steps, first == start_.steps, result.bad_sample);
  if (graph_.training != nullptr) steps.end = graph_.windows.start(steps.end);
  // Any of the chunk's samples may have been read after the change.
  if (std::string change = changed_input(); !change.empty()) {
    result.bad_sample = std::move(change);
    steps.end = steps.begin;
  }
  const Index own_end = std::exchange(steps.end, ranks_.reduced(steps.end, Group::Reduce::least));
  if (steps.end < planned_end) {
    const Index finder = ranks_.reduced(own_end == steps.end ? ranks_.rank() : ranks_.size(), Group::Reduce::least);
    result.bad_sample = ranks_.broadcast(result.bad_sample, finder);
  }
  executor_.advance_to(steps.end);
  const Index bytes = graph_.buffers[graph_.monitors].bytes();
  std::byte* monitors = monitors_.get() + chunks_++ % 2 * bytes;
  backend_.snapshot(monitors, executor_.address(graph_.monitors), bytes);
  for (const Tap& tap : taps_) tap.fetch(steps);
  return {steps, {reinterpret_cast<const Monitor*>(monitors), model_.layers.size()}, backend_.fence()};
}

void Runner::retire(const Chunk& chunk, RunResult& result) {
  chunk.wait();
  result.fault = first_fault(model_, chunk.monitors, ranks_);
  result.steps = result.fault ? result.fault->step : chunk.steps.end;
  drain_taps({chunk.steps.begin, result.steps});
  for (std::size_t i = 0; i < chunk.monitors.size(); ++i) {
    const bool is_owner = model_.coords.is_owner(model_.layers[i].tiles.cut | batch_axis);
    result.active[i] = is_owner ? static_cast<Index>(chunk.monitors[i].active) : 0;
  }
  for (Index step = chunk.steps.begin; step < chunk.steps.end; ++step)
    result.updates_per_neuron += graph_.tick.of_whole_batch(step, model_.schedules.data()).live_batch;
}

// A GPU can make spikes and figures faster than one thread writes them down.
void Runner::drain_taps(Range steps) {
  std::vector<Tap*> side_by_side;
  for (Tap& tap : taps_) {
    if (tap.is_slow_to_write() && ranks_.size() == 1) {
      side_by_side.push_back(&tap);
    } else {
      tap.drain(steps);
    }
  }
  const Index count = std::ssize(side_by_side);
#pragma omp parallel for schedule(dynamic) if (count > 1)
  for (Index i = 0; i < count; ++i) side_by_side[i]->drain(steps);
}

// From what this rank has counted since its start to the counts of the whole run.
void Runner::add_up_counts(RunResult& result) const {
  ranks_.reduce(result.active, Group::Reduce::sum);
  for (const Input& input : graph_.inputs) {
    // A training updates an input with one frame only once for each sample.
    const Store& store = graph_.stores[input.scan];
    if (graph_.training != nullptr && (store.keeps_packed ? store.packed : store.values).layout.frame == 0)
      result.active[input.scan] *= graph_.training->sample_steps();
  }
  if (const Index bytes = graph_.buffers[graph_.tallies].bytes(); bytes > 0)
    backend_.download(result.tallies.data(), executor_.address(graph_.tallies), bytes);
  backend_.finish();
  for (std::size_t i = 0; i < result.active.size(); ++i) result.active[i] += start_.active[i];
  for (std::size_t i = 0; i < result.tallies.size(); ++i)
    result.tallies[i].event_steps += start_.tallies[i].event_steps;
}

}  // namespace gsyn
