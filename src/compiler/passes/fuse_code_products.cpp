// A sparse code that is in no fused loop still has kernels for its two products: its errors are projected within its
// update, and its transposed convolutions reconstruct.

#include "compiler/passes/coding.hpp"
#include "compiler/passes/passes.hpp"
#include "compute/ops/traits.hpp"
#include "core/text.hpp"

namespace gsyn {
namespace {

// The window of a convolution of floats that runs on each step, in this direction.
std::optional<Window> window_of(const Graph& graph, const Deliver& deliver, bool transposed) {
  const bool suits = convolves(deliver, transposed) && !deliver.is_fused && deliver.period == 1 &&
                     !graph.is_hoisted(deliver) && !graph.is_blocked(deliver.scan) &&
                     !is_packed(graph.edges[deliver.edge].storage);
  return suits ? std::optional(traits_of(deliver.task.op).convolution->window) : std::nullopt;
}

// Whether the delivery gives the same in the middle of its phase's updates, and nothing else sees its result.
bool can_join_update(const Graph& graph, const Deliver& deliver) {
  const Edge& edge = graph.edges[deliver.edge];
  const bool may_be_overwritten =
      edge.store == edge.stream && graph.scans[graph.writer_of(edge.stream)].phase == graph.scans[deliver.scan].phase;
  return !may_be_overwritten && deliver.before.empty() && deliver.after.empty() && deliver.channel < 2;
}

const Dims& extent_read(const Deliver& deliver) { return deliver.task.inputs[0].layout.extent; }

// Whether the op does the delivery better than its own kernels would.
bool gains(Graph& graph, const Router& router, const Deliver& deliver, const AnyOp& op, const Signature& signature) {
  if (router.may_replace(std::array{&deliver}, op, signature)) return true;
  if (!router.route_of(op, signature))
    graph.remark(deliver.scan,
                 quote(deliver.owner->name) + " has a shape that the kernels of sparse coding do not take.");
  return false;
}

void project_errors(Graph& graph, const Router& router, ScanId code) {
  Scan& scan = graph.scans[code];
  CodingGroup group{{scan.update, {}, {}}, {}};
  for (const DeliverId id : scan.incoming) {
    const Deliver& deliver = graph.delivers[id];
    const std::optional<Window> window = window_of(graph, deliver, false);
    if (!window || !can_join_update(graph, deliver) || group.delivers.size() == CodingStep::most_errors) continue;
    if (!group.delivers.empty() &&
        (*window != group.op.window || extent_read(deliver) != extent_read(graph.delivers[group.delivers[0]])))
      continue;
    const CodingStep alone{scan.update, *window};
    const Signature signature{{{}, Layout::nhwc(extent_read(deliver))}, {Layout::nhwc(graph.streams[code].extent)}, {}};
    if (!gains(graph, router, deliver, alone, signature)) continue;
    group.op.window = *window;
    group.op.gains.push_back(gain_of(deliver));
    group.delivers.push_back(id);
  }
  for (const DeliverId id : group.delivers) graph.delivers[id].is_fused = graph.delivers[id].in_coding = true;
  if (!group.delivers.empty()) scan.coding = std::move(group);
}

void reconstruct(Graph& graph, const Router& router, Deliver& deliver) {
  const std::optional<Window> window = window_of(graph, deliver, true);
  if (!window) return;
  const Reconstruct op{*window};
  const Signature signature{
      {Layout::nhwc(extent_read(deliver))}, {Layout::nhwc(deliver.task.outputs[0].layout.extent)}, {}};
  if (!gains(graph, router, deliver, op, signature)) return;
  deliver.task.op = op;
  deliver.interior.reset();
}

}  // namespace

// It goes by this rank's own tile, and changes no message between ranks.
void fuse_code_products(Graph& graph, const Target& target) {
  if (!target.options().fusion) return;
  const std::vector<ScanUses> uses = ScanUses::of(graph);
  for (ScanId code = 0; code < graph.scans.size(); ++code) {
    const Scan& scan = graph.scans[code];
    if (!scan.is_sparse_code) continue;
    if (!scan.coding && receives_only_in_steps(scan) && !uses[code].names_a_channel())
      project_errors(graph, target.router(), code);
    for (const DeliverId id : uses[code].outgoing) reconstruct(graph, target.router(), graph.delivers[id]);
  }
}

}  // namespace gsyn
