#include "engine/runner.hpp"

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
std::optional<RunResult::Nan> first_nan(const Model& model, std::span<const Monitor> monitors) {
  std::optional<RunResult::Nan> first;
  for (std::size_t i = 0; i < monitors.size(); ++i) {
    const auto step = static_cast<Index>(monitors[i].first_nan_step);
    const auto order = [&model](const RunResult::Nan& nan) {
      return std::pair(nan.step, model.layers[nan.layer].phase);
    };
    if (step > 0 && (!first || order({i, step}) < order(*first))) first = {i, step};
  }
  return first;
}

}  // namespace

double RunResult::active_share(const Model& model, std::size_t layer) const {
  const double updates =
      static_cast<double>(updates_per_neuron) * static_cast<double>(model.layers[layer].shape.neurons());
  return updates > 0 ? static_cast<double>(active[layer]) / updates : 0;
}

void require_numbers(const Model& model, const RunResult& result) {
  if (!result.nan) return;
  throw std::runtime_error(
      fmt::format("layer {} holds NaN at step {}, so the run stopped. Look for NaN in its input, "
                  "or for feedback that grows without bound",
                  quote(model.layers[result.nan->layer].name), result.nan->step));
}

Runner::Runner(const Model& model, const Program& program, Backend& backend)
    : model_(model),
      plan_(program.plan),
      backend_(backend),
      executor_(model, program, backend),
      monitors_(backend.allocate_staging(2 * plan_.buffers[plan_.monitors].bytes)) {
  for (const Queue& queue : plan_.feeds) {
    feeds_.emplace_back(*model.layers[queue.part].dynamics.source, QueueMirror(queue, executor_, backend));
  }
  for (const Probe& probe : model.probes) taps_.emplace_back(probe.observation, model.simulation.batch);
  for (const Queue& queue : plan_.taps) taps_[queue.part].add(QueueMirror(queue, executor_, backend));
}

RunResult Runner::run(const CreateFile& create, const Progress& progress) {
  for (Tap& tap : taps_) tap.open(create);
  RunResult result = run_steps(Launching::recorded, progress);
  for (Tap& tap : taps_) result.probes.push_back(tap.finish());
  return result;
}

RunResult Runner::rehearse(Launching launching) {
  RunResult result = run_steps(launching, [](Index /*steps*/) { return true; });
  if (result.bad_sample) std::rethrow_exception(result.bad_sample);
  return result;
}

RunResult Runner::run_steps(Launching launching, const Progress& progress) {
  executor_.restart(launching);
  RunResult result;
  const auto start = std::chrono::steady_clock::now();
  const Index total = model_.simulation.steps;
  Index length = 1;
  Chunk running = queue_chunk(length, 0, result);
  for (Index number = 1; running.steps.end < total && !result.bad_sample; ++number) {
    const auto turn_start = std::chrono::steady_clock::now();
    Chunk next = queue_chunk(length, number % 2, result);
    retire(std::exchange(running, std::move(next)), result);
    if (result.nan || !progress(result.steps)) break;
    const Seconds turn = std::chrono::steady_clock::now() - turn_start;
    if (turn < chunk_time) length = std::min(2 * length, plan_.longest_chunk);
    if (turn > 4 * chunk_time) length = ceil_div(length, 2);
  }
  if (!result.nan) retire(running, result);
  backend_.finish();
  result.seconds = Seconds(std::chrono::steady_clock::now() - start).count();
  result.task_seconds = executor_.task_seconds();
  result.tallies.resize(model_.connections.size());
  if (const Index bytes = plan_.buffers[plan_.tallies].bytes; bytes > 0)
    backend_.download(result.tallies.data(), executor_.address(plan_.tallies), bytes);
  backend_.finish();
  return result;
}

Runner::Chunk Runner::queue_chunk(Index length, Index parity, RunResult& result) {
  const Index first = executor_.steps_queued();
  Range steps{first, std::min(plan_.chunk_end(first, length), model_.simulation.steps)};
  for (Feed& feed : feeds_) feed.supply(steps, result.bad_sample);
  executor_.advance_to(steps.end);
  const Index bytes = plan_.buffers[plan_.monitors].bytes;
  std::byte* monitors = monitors_.get() + parity * bytes;
  backend_.snapshot(monitors, executor_.address(plan_.monitors), bytes);
  for (const Tap& tap : taps_) tap.fetch(steps);
  return {steps, {reinterpret_cast<const Monitor*>(monitors), model_.layers.size()}, backend_.fence()};
}

void Runner::retire(const Chunk& chunk, RunResult& result) {
  chunk.wait();
  result.nan = first_nan(model_, chunk.monitors);
  result.steps = result.nan ? result.nan->step : chunk.steps.end;
  for (Tap& tap : taps_) tap.drain({chunk.steps.begin, result.steps});
  result.active.clear();
  for (const Monitor& monitor : chunk.monitors) result.active.push_back(monitor.active);
  for (Index step = chunk.steps.begin; step < chunk.steps.end; ++step) {
    result.updates_per_neuron += plan_.tick.at(step, model_.schedules.data()).live_batch;
  }
}

}  // namespace gsyn
