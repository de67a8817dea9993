#include <fmt/core.h>

#include <numeric>

#include "compiler/passes/passes.hpp"
#include "core/text.hpp"

namespace gsyn {
namespace {

// The queues hold two windows, on the device and again on the host.
Index with_room_for_queues(Graph& graph, const Target& target, Index steps) {
  struct Traffic {
    ScanId scan;
    const Part* owner;
    double bytes;
    Index period;
  };
  std::vector<Traffic> all;
  for (const Queue& feed : target.tile().feeds)
    all.push_back({feed.part, graph.streams[feed.part].owner, static_cast<double>(feed.bytes()), feed.when.period});
  for (const Record& record : graph.records) {
    if (record.queue) all.push_back({record.scan, record.owner, record.typical_bytes, record.when.period});
  }
  const auto added_bytes = [&steps](const Traffic& each) {
    return 2 * each.bytes * static_cast<double>(ceil_div(steps, each.period) - 1);
  };
  const auto total = [&] { return std::transform_reduce(all.begin(), all.end(), 0.0, std::plus(), added_bytes); };
  if (total() <= target.block_budget()) return steps;
  const Traffic largest = *std::ranges::max_element(all, {}, added_bytes);
  while (total() > target.block_budget()) steps = ceil_div(steps, 2);
  graph.remark(
      largest.scan,
      fmt::format("{} moves {} a frame between the host and the device, so all layers take at most {} steps at "
                  "a time. Smaller or rarer frames would allow more.",
                  quote(largest.owner->name), format_size(largest.bytes), steps));
  return steps;
}

// The frames of a circuit's spikes stay for a window. A CPU's launches cost little, and it wants them in its cache.
Index longest_window(const Graph& graph, const Target& target) {
  if (graph.circuits.empty() || target.router().device() == Device::cpu) return Windows::longest_block;
  double frame_bytes = 0;
  for (ScanId i = 0; i < graph.scans.size(); ++i)
    frame_bytes += target.frame_bytes(i) / (graph.scans[i].fires && !graph.scans[i].circuit ? 32 : 1);
  Index steps = Windows::longest;
  while (steps > Windows::longest_block && frame_bytes * static_cast<double>(steps) > target.block_budget()) steps /= 2;
  return steps;
}

}  // namespace

// Where windows hold whole samples, they are all alike, and one recorded graph serves them.
void choose_windows(Graph& graph, const Target& target) {
  if (!target.options().time_blocking) return;
  Index steps = with_room_for_queues(graph, target, std::min(longest_window(graph, target), graph.steps));
  std::set<Index> periods;
  for (const Stream& stream : graph.streams) periods.insert(stream.period);
  for (const Scan& scan : graph.scans) periods.insert(scan.restarts.periods().begin(), scan.restarts.periods().end());
  // Otherwise a probe's step would fall on ever new places of a long window, and each needs a graph of its own.
  for (const Record& record : graph.records) {
    if (steps > Windows::longest_block && record.when.period < most_steps) periods.insert(record.when.period);
  }
  Index together = 1;
  for (const Index period : periods) {
    if (period <= steps && together <= steps) together = std::lcm(together, period);
  }
  if (together <= steps && steps < graph.steps) steps -= steps % together;
  Windows& windows = graph.windows = {steps};
  for (const Index period : periods) {
    if (period >= steps && period > 1) windows.cuts.insert(period);
  }
  if (graph.checkpoint_steps > 0) windows.cuts.insert(graph.checkpoint_steps);
  if (!windows.cuts.empty()) windows.steps = std::min(steps, *windows.cuts.begin());
}

}  // namespace gsyn
