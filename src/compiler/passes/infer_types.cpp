#include <fmt/core.h>

#include "compiler/passes/passes.hpp"
#include "compute/ops/traits.hpp"
#include "core/text.hpp"

namespace gsyn {
namespace {

// It may have more than the largest count.
ValueType result_type(const Graph& graph, const Deliver& deliver) {
  const ValueType read = graph.type_of(graph.edges[deliver.edge]);
  if (read.is_real() || !deliver.pooling || deliver.pooling->divisor == 0 || deliver.channel != 0 ||
      deliver.bias.buffer || deliver.scale() <= 0)
    return {};
  const Pool& pool = deliver.pooling->pool;
  return {pool.mode == Pool::Mode::max ? read.most : read.most * pool.window.taps(),
          read.unit * deliver.scale() / static_cast<double>(deliver.pooling->divisor)};
}

// Of a concatenation, in which no two deliveries meet.
ValueType joined_type(const Graph& graph, const Scan& scan) {
  ValueType joined;
  std::map<Index, Index> ends;
  for (const DeliverId i : scan.incoming) {
    const Deliver& deliver = graph.delivers[i];
    const ValueType read = graph.type_of(graph.edges[deliver.edge]);
    const std::optional<CopyFeatures> features = traits_of(deliver.task.op).copied_features;
    if (!features || read.is_real() || deliver.channel != 0 || deliver.scale() != 1 ||
        (!joined.is_real() && joined.unit != read.unit) ||
        !ends.emplace(features->to, features->to + features->count).second)
      return {};
    joined = {std::max(joined.most, read.most), read.unit};
  }
  const auto overlap = [](const auto& first, const auto& next) { return first.second > next.first; };
  return std::ranges::adjacent_find(ends, overlap) == ends.end() ? joined : ValueType{};
}

ValueType relayed_type(const Graph& graph, const Scan& scan) {
  if (const ValueType joined = joined_type(graph, scan); !joined.is_real()) return joined;
  ValueType sum;
  for (const DeliverId i : scan.incoming) {
    const ValueType term = result_type(graph, graph.delivers[i]);
    if (term.is_real() || term.most > ValueType::largest_count || (!sum.is_real() && sum.unit != term.unit)) return {};
    sum = {sum.most + term.most, term.unit};
  }
  return ValueType::counts(sum.most, sum.unit);
}

// What would let a relay of spikes or counts hold counts, or nothing for any other scan.
std::string cure_for(const Graph& graph, const Scan& scan) {
  bool joins = false;
  bool divides_unevenly = false;
  for (const DeliverId id : scan.incoming) {
    const Deliver& deliver = graph.delivers[id];
    const bool is_slice = traits_of(deliver.task.op).copied_features.has_value();
    if ((!is_slice && !deliver.pooling) || graph.type_of(graph.edges[deliver.edge]).is_real()) return "";
    joins = joins || is_slice;
    divides_unevenly = divides_unevenly || (deliver.pooling && deliver.pooling->divisor == 0);
  }
  if (!scan.relays || scan.incoming.empty()) return "";
  if (joins)
    return "A concatenation is as fast if it has only excitatory slices that do not overlap, and a spike counts the "
           "same in each";
  if (divides_unevenly)
    return "An average is as fast if every window has the same number of cells, as with include_border: true";
  return fmt::format("Sums and averages are as fast while they count at most {} spikes of equal positive weight",
                     ValueType::largest_count);
}

// For real values that feed weights.
void explain(Graph& graph, const Deliver& reader) {
  const Scan& scan = graph.scans[graph.edges[reader.edge].stream];
  const std::string cure = cure_for(graph, scan);
  if (cure.empty()) return;
  graph.remark(reader.scan,
               fmt::format("{} multiplies the real values of {}, which takes several times as long as spikes. {}.",
                           quote(reader.owner->name), quote(scan.owner->name), cure));
}

}  // namespace

// A relay that comes later in a loop is still real here, which is safe.
void infer_types(Graph& graph, const Target& /*target*/) {
  for (const ScanId i : by_phase(graph)) {
    Stream& stream = graph.streams[i];
    if (graph.scans[i].relays && !stream.has_initial) stream.type = relayed_type(graph, graph.scans[i]);
  }
  for (const Deliver& deliver : graph.delivers) {
    const Stream& stream = graph.streams[graph.edges[deliver.edge].stream];
    if (deliver.weights.buffer && stream.type.is_real() && !stream.has_initial) explain(graph, deliver);
  }
}

}  // namespace gsyn
