#include <fmt/core.h>

#include "compiler/training/passes.hpp"
#include "compute/ops/traits.hpp"
#include "compute/wiring/wiring.hpp"
#include "core/components.hpp"
#include "core/text.hpp"

namespace gsyn {
namespace {

void list_paths(Unrolling& unrolling, ScanId i) {
  Graph& graph = unrolling.graph;
  for (const DeliverId id : graph.scans[i].incoming) {
    const Deliver& deliver = graph.delivers[id];
    const Edge& edge = graph.edges[deliver.edge];
    const std::optional<Sparse> listed = traits_of(deliver.task.op).listed_synapses;
    for (const Index delay : listed ? listed->wiring->delays() : std::vector{0}) {
      // Any longer lag reads the same blank frames.
      const Index lag = std::min(edge.lag + delay, unrolling.sample.end);
      unrolling.scans[i].paths.push_back({id, edge.stream, lag, delay, deliver.bias.buffer.has_value()});
    }
    if (traits_of(deliver.task.op).product)
      unrolling.scans[i].paths.push_back(
          {.deliver = id, .pre = graph.edges[deliver.task.inputs[1].port->node].stream, .is_second = true});
    if (listed) graph.buffers[*graph.connections[deliver.connection].history.buffer].frame_bytes = 0;
  }
}

void find_groups(Unrolling& unrolling) {
  Graph& graph = unrolling.graph;
  std::vector<std::vector<std::size_t>> sources(graph.scans.size());
  for (ScanId i = 0; i < sources.size(); ++i) {
    for (const Path& path : unrolling.scans[i].paths) sources[i].push_back(path.pre);
  }
  for (std::vector<ScanId>& scans : ordered_components(sources)) {
    const std::set members(scans.begin(), scans.end());
    std::ranges::sort(scans, {}, [&graph](ScanId i) { return std::pair(graph.scans[i].phase, i); });
    ScanGroup& group = unrolling.groups.emplace_back(ScanGroup{std::move(scans)});
    for (const ScanId i : group.scans) {
      for (Path& path : unrolling.scans[i].paths) {
        path.in_loop = members.contains(path.pre);
        if (path.in_loop) graph.ties.push_back({i, i, "a loop"});
        if (path.in_loop && path.lag > 0)
          group.loop_steps = group.loop_steps == 0 ? path.lag : std::min(group.loop_steps, path.lag);
      }
      // A product waits for both its factors.
      std::vector<Path>& paths = unrolling.scans[i].paths;
      for (std::size_t p = 1; p < paths.size(); ++p) {
        if (paths[p].is_second) paths[p].in_loop = paths[p - 1].in_loop = paths[p].in_loop || paths[p - 1].in_loop;
      }
    }
  }
}

// An input keeps one frame only if that is all that any channel which it feeds needs.
void find_held(Unrolling& unrolling) {
  const Graph& graph = unrolling.graph;
  std::vector<UnrolledScan>& scans = unrolling.scans;
  const std::optional<Training::Host>& host = unrolling.training.host;
  for (const Input& input : graph.inputs)
    scans[input.scan].is_held = graph.streams[input.scan].period == unrolling.sample.end &&
                                unrolling.target.options().held_drive &&
                                !(host && host->differentiated_inputs.contains(input.scan));
  if (!host) scans[unrolling.training.figure_layer].is_held = true;
  for (bool changed = true; std::exchange(changed, false);) {
    for (ScanId i = 0; i < scans.size(); ++i) {
      std::vector<bool>& held = scans[i].held_channels;
      held.assign(graph.scans[i].channels.size(), true);
      for (const Path& path : scans[i].paths) {
        const Deliver& deliver = graph.delivers[path.deliver];
        if (!scans[path.pre].is_held || path.lag > 0 || unrolling.takes_statistics(deliver))
          held[deliver.channel] = false;
      }
      for (const Path& path : scans[i].paths) {
        if (!held[graph.delivers[path.deliver].channel]) changed |= std::exchange(scans[path.pre].is_held, false);
      }
    }
  }
}

}  // namespace

void find_paths(Unrolling& unrolling) {
  for (ScanId i = 0; i < unrolling.scans.size(); ++i) list_paths(unrolling, i);
  find_groups(unrolling);
  find_held(unrolling);
  unrolling.spans = unrolling.blocks_in(unrolling.sample);
  for (const UnrolledScan& scan : unrolling.scans) {
    for (const Path& path : scan.paths) {
      const Deliver& deliver = unrolling.graph.delivers[path.deliver];
      if (!unrolling.takes_statistics(deliver)) continue;
      unrolling.spans = {unrolling.sample};
      if (!path.in_loop && path.lag == 0) continue;
      throw InputError(
          deliver.owner->location,
          fmt::format("connection {0} cannot be trained: its statistics are those of all steps, so it can have "
                      "no lag and lie in no loop; with frozen: [{1}.mean, {1}.variance], it can",
                      quote(deliver.owner->name), deliver.owner->name));
    }
  }
}

}  // namespace gsyn
