#pragma once

#include <span>

#include "compiler/passes/target.hpp"

namespace gsyn {

/// The deliveries into scans that go step by step together which can take a whole window before them, since their
/// activity comes from earlier stages. Their channels then hold a window of frames.
std::vector<DeliverId> hoistable_deliveries(const Graph& graph, const Target& target, std::span<const ScanUses> uses,
                                            std::span<const ScanId> scans);

}  // namespace gsyn
