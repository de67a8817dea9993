#include "compiler/passes/passes.hpp"
#include "compute/ops/traits.hpp"

namespace gsyn {

void specialise_neurons(Graph& graph, const Target& /*target*/) {
  const std::vector<ScanUses> uses = ScanUses::of(graph);
  for (ScanId i = 0; i < graph.scans.size(); ++i) {
    Scan& scan = graph.scans[i];
    const OpTraits traits = traits_of(scan.update);
    if (!traits.within) continue;
    Surroundings around{{}, std::vector<bool>(scan.states.size()), scan.sample_steps > 0};
    for (std::size_t c = 0; c < scan.channels.size(); ++c)
      around.silent_channels.push_back(!uses[i].input && !uses[i].written_channels[c] && !scan.channels[c].buffer);
    for (const DeliverId id : scan.incoming) around.silent_channels[graph.delivers[id].channel] = false;
    const bool is_private = !graph.host_writes_states && !uses[i].has_assigns && !scan.initial;
    for (std::size_t s = 0; is_private && s < scan.states.size(); ++s)
      around.private_zero_states[s] = scan.starts_at_zero[s];
    scan.update = traits.within(around);
  }
}

}  // namespace gsyn
