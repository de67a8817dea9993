#include <fmt/core.h>

#include "compiler/graph/stores.hpp"
#include "compiler/graph/updates.hpp"
#include "compiler/passes/passes.hpp"
#include "compute/ops/traits.hpp"
#include "core/text.hpp"

namespace gsyn {
namespace {

class UpdateFuser {
 public:
  UpdateFuser(Graph& graph, const Target& target, ScanId i, const ScanUses& uses)
      : graph_(graph), target_(target), i_(i), uses_(uses), scan_(graph.scans[i]), store_(graph.stores[i]) {}

  void fuse() {
    if (scan_.fused_into || scan_.coding) {
      // A CodingStep writes floats.
      store_.keeps_values |= graph_.scans[graph_.writer_of(i_)].coding.has_value();
      return;
    }
    const bool takes_blocks = fits_fused_update(graph_, i_, uses_, target_);
    if (takes_blocks && (store_.keeps_packed || !store_.keeps_values) && can_count()) return count();
    if (takes_blocks && target_.options().fusion && !scan_.recurrence) fuse_deliveries();
    if (scan_.relays && can_pack(graph_.streams[i_], target_) && scan_.incoming.size() > most_counted(graph_, i_))
      graph_.remark(i_,
                    fmt::format("It takes spikes as floats, as it has more than {} connections. Two layers in a row "
                                "would keep them as bits.",
                                most_counted(graph_, i_)));
    const bool writes_packed = takes_blocks && graph_.streams[i_].type.packing() == Storage::bits;
    store_.keeps_values |= !takes_blocks || (store_.keeps_packed && !writes_packed);
    scan_.has_fused_update = takes_blocks && (graph_.is_blocked(i_) || scan_.product || scan_.pooling ||
                                              (store_.keeps_packed && writes_packed) || !store_.keeps_values);
  }

 private:
  const Edge& edge_of(const Deliver& deliver) const { return graph_.edges[deliver.edge]; }

  // Why the delivery must be done before the update starts, or nothing.
  std::string why_apart(const Deliver& deliver) const {
    const Edge& edge = edge_of(deliver);
    if (uses_.channels[deliver.channel]) return "a probe records its channel";
    if (deliver.has_partial_sums) return "its results reach beyond the layer or the tile";
    if (!deliver.preparation.empty()) return "its transpose needs its winners";
    if (edge.lag > 0 && edge.store == edge.stream && graph_.scans[edge.stream].phase == scan_.phase)
      return "it reads the step that the same phase overwrites; a delay of 1 would fuse";
    return "";
  }

  bool can_count() const {
    if (uses_.input) return graph_.inputs[*uses_.input].spikes.buffer && !uses_.names_a_channel();
    const auto is_term = [this](DeliverId id) {
      const Deliver& deliver = graph_.delivers[id];
      return is_packed(edge_of(deliver).storage) && why_apart(deliver).empty();
    };
    return target_.options().fusion && scan_.relays && can_pack(graph_.streams[i_], target_) &&
           scan_.incoming.size() <= most_counted(graph_, i_) && std::ranges::all_of(scan_.incoming, is_term);
  }

  void count() {
    scan_.counts_spikes = store_.keeps_packed = true;
    for (const DeliverId id : scan_.incoming) {
      graph_.delivers[id].is_fused = true;
      graph_.delivers[id].period = 1;
    }
  }

  // Why no kernel does this delivery with the update.
  std::string why_unsupported(DeliverId id) const {
    const Deliver& deliver = graph_.delivers[id];
    const Storage storage = edge_of(deliver).storage;
    if (!target_.own_route(graph_, id, storage)) {
      const std::optional<std::string> named = target_.router().named_route(deliver);
      return named ? fmt::format("the route {} was asked for", *named) : "";
    }
    if (!is_packed(storage) && target_.fused_kernel(graph_, id, Storage::bits))
      return "it has too many real inputs for each neuron; spikes would fuse";
    const OpTraits traits = traits_of(deliver.task.op);
    const Conv conv = traits.convolution.value_or(Conv{});
    if (traits.transposed && !ConvTranspose{conv}.as_mirrored_conv())
      return "a strided transpose fuses only on a GPU, into simple neurons with a multiple of 8 features that are not "
             "pooled";
    if (conv.groups > 1 && graph_.streams[i_].extent.f / conv.groups % 8 != 0)
      return "its groups do not fuse; groups with a multiple of 8 features would";
    return fmt::format("the {} neurons have too many states or operations to share a kernel with it",
                       scan_.owner->type);
  }

  void fuse_deliveries() {
    std::vector<DeliverId> products = scan_.incoming;
    std::erase_if(products, [this](DeliverId id) {
      const Deliver& deliver = graph_.delivers[id];
      return deliver.period > 1 || graph_.is_hoisted(deliver) || !target_.router().has_packed_route(deliver.task.op);
    });
    const auto fused = std::ranges::find_if(products, [this](DeliverId id) {
      const Deliver& deliver = graph_.delivers[id];
      return why_apart(deliver).empty() && target_.fused_kernel(graph_, id, edge_of(deliver).storage);
    });
    if (fused != products.end()) {
      scan_.product = *fused;
      graph_.delivers[*fused].is_fused = true;
    }
    for (const DeliverId id : products) {
      const Deliver& deliver = graph_.delivers[id];
      if (deliver.is_fused) continue;
      std::string reason = scan_.product ? "an update takes one delivery with weights" : why_apart(deliver);
      if (reason.empty()) reason = why_unsupported(id);
      if (!reason.empty())
        graph_.remark(i_, fmt::format("{} goes through memory: {}.", quote(deliver.owner->name), reason));
    }
    const auto addend =
        std::ranges::find_if(scan_.incoming, [this](DeliverId id) { return can_add(graph_.delivers[id]); });
    if (!scan_.product || addend == scan_.incoming.end() || graph_.neurons_of(i_, scan_.pooling) != i_) return;
    scan_.addend = *addend;
    graph_.delivers[*addend].is_fused = true;
  }

  bool can_add(const Deliver& deliver) const {
    const Edge& edge = edge_of(deliver);
    if (!is_packed(edge.storage) || deliver.period > 1 || deliver.bias.buffer || !traits_of(deliver.task.op).copies())
      return false;
    const Layout store = FrameGeometry(graph_, edge.stream, graph_.streams[edge.stream], edge.storage).interior;
    return store.stride.x % 8 == 0 && why_apart(deliver).empty();
  }

  Graph& graph_;
  const Target& target_;
  ScanId i_;
  const ScanUses& uses_;
  Scan& scan_;
  Store& store_;
};

}  // namespace

void fuse_updates(Graph& graph, const Target& target) {
  const std::vector<ScanUses> uses = ScanUses::of(graph);
  for (ScanId i = 0; i < graph.scans.size(); ++i) UpdateFuser(graph, target, i, uses[i]).fuse();
}

void confirm_fusion(Graph& graph, const Target& target) {
  const Target own_tile(target.router(), graph);
  for (Scan& scan : graph.scans) {
    if (!scan.product || scan.recurrence) continue;
    Deliver& deliver = graph.delivers[*scan.product];
    const std::optional<Kernel> kernel = own_tile.fused_kernel(graph, *scan.product, graph.edges[deliver.edge].storage);
    if (kernel && !kernel->last_resort) continue;
    deliver.is_fused = false;
    scan.product.reset();
    // The product now adds to its channel in memory.
    for (const DeliverId id : scan.incoming) {
      Deliver& copy = graph.delivers[id];
      if (copy.is_elided && copy.channel == deliver.channel) copy.is_fused = copy.is_elided = false;
    }
  }
}

}  // namespace gsyn
