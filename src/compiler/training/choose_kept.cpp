#include <ranges>

#include "compiler/training/deliveries.hpp"
#include "compiler/training/passes.hpp"

namespace gsyn {
namespace {

// It does not depend on the free memory, so that no result does.
constexpr Index most_kept_bytes = Index{1} << 30;

// The gradient of a first layer's channel is only for its weights, so a kernel may keep both out of memory.
const Path* inner_path_of(const Unrolling& unrolling, const UnrolledScan& scan) {
  const Router& router = unrolling.target.router();
  for (const Path& path : scan.paths) {
    const Deliver& deliver = unrolling.graph.delivers[path.deliver];
    const auto shares_channel = [&](const Path& other) {
      return other.in_loop || (&other != &path && unrolling.graph.delivers[other.deliver].channel == deliver.channel);
    };
    if (path.passes_gradient || scan.held_channels[deliver.channel] ||
        std::ranges::any_of(scan.paths, shares_channel) || !router.has_packed_route(deliver.task.op) ||
        !router.may_absorb(deliver, router.own_route()))
      continue;
    Task task{scan.gradient.value(), std::vector<Operand>(UpdateGradient::first_channel), {}};
    add_inner_product(unrolling, path, task);
    if (unrolling.has_kernel(task, 1)) return &path;
  }
  return nullptr;
}

double channel_bytes(const Unrolling& unrolling, ScanId i, Range span) {
  std::set<std::size_t> channels;
  for (const Path& path : unrolling.scans[i].paths) channels.insert(unrolling.graph.delivers[path.deliver].channel);
  double frames = 0;
  for (const std::size_t c : channels)
    frames += unrolling.scans[i].held_channels[c] ? 1 : static_cast<double>(span.size());
  return frames * static_cast<double>(float_bytes(unrolling.graph.streams[i].extent.count()));
}

}  // namespace

void choose_kept(Unrolling& unrolling) {
  if (!unrolling.target.options().fusion) return;
  std::vector<ScanId> candidates;
  for (ScanId i = 0; i < unrolling.scans.size(); ++i) {
    UnrolledScan& scan = unrolling.scans[i];
    if (!scan.gradient || !scan.gradient->recomputes()) continue;
    scan.inner_path = inner_path_of(unrolling, scan);
    // Its statistics would have to be taken again, and its channel is its pre layer's activity anyway.
    const bool normalises = std::ranges::any_of(scan.paths, [&](const Path& path) {
      return unrolling.takes_statistics(unrolling.graph.delivers[path.deliver]);
    });
    if (scan.inner_path != nullptr) continue;
    scan.kept_from = normalises ? 0 : unrolling.sample.end;
    candidates.push_back(i);
  }
  double left = most_kept_bytes;
  // Longer spans have larger products. Each layer's gradient then has all steps too.
  double all = 0;
  for (ScanId i = 0; i < unrolling.scans.size(); ++i) {
    if (unrolling.scans[i].needs_gradient) all += 2 * channel_bytes(unrolling, i, unrolling.sample);
  }
  if (all <= left && !unrolling.training.validates) unrolling.spans = {unrolling.sample};
  for (const Range span : unrolling.spans | std::views::reverse) {
    for (const ScanId i : candidates) {
      const double bytes = channel_bytes(unrolling, i, span);
      if (unrolling.scans[i].kept_from != span.end || bytes > left) continue;
      unrolling.scans[i].kept_from = span.begin;
      left -= bytes;
    }
  }
}

}  // namespace gsyn
