#pragma once

// Ops whose arithmetic is written once for every device.
//
// Such an op has `run(device, binding, blend)`, and `scratch_bytes(signature)` if it needs any. The device offers:
//   each(extent, body)        calls body(position) for every element;
//   teams(count, cost, body)  calls body(unit, team) on each member of a team for every unit. A team has a `size`, a
//                             `member` number, and `sum` and `max` of a double over its members, which all must call.

#include "compute/ops/cell_transfer.hpp"
#include "compute/ops/copy_arrays.hpp"
#include "compute/ops/copy_features.hpp"
#include "compute/ops/kernel_table.hpp"
#include "compute/ops/learning.hpp"
#include "compute/ops/listed_spikes.hpp"
#include "compute/ops/loss.hpp"
#include "compute/ops/measure.hpp"
#include "compute/ops/normalise.hpp"
#include "compute/ops/normalise_patches.hpp"
#include "compute/ops/normalising_map.hpp"
#include "compute/ops/optimiser.hpp"
#include "compute/ops/packed_winners.hpp"
#include "compute/ops/patches.hpp"
#include "compute/ops/pointwise.hpp"
#include "compute/ops/shared_moments.hpp"
#include "compute/ops/sparse_learning.hpp"
#include "compute/ops/sparse_products.hpp"
#include "compute/ops/summaries.hpp"

namespace gsyn {

template <class Op, class Device>
void add_portable(KernelTable& table, const std::string& route, const Device& device) {
  table.add<Op>(route, [device](const Op& op, const Signature& signature) {
    Kernel kernel{[device, op, blend = signature.blend](const Binding& io) { op.run(device, io, blend); }};
    if constexpr (requires { op.scratch_bytes(signature); }) kernel.reserve_scratch(op.scratch_bytes(signature));
    if constexpr (requires { Op::takes_blocks; }) kernel.takes_blocks = Op::takes_blocks;
    return kernel;
  });
}

template <class Device>
void add_portable_ops(KernelTable& table, const std::string& route, const Device& device) {
  add_portable<Measure>(table, route, device);
  add_portable<JoinNorms>(table, route, device);
  add_portable<Accumulate>(table, route, device);
  add_portable<PackFlags>(table, route, device);
  add_portable<AdaptTimeScale>(table, route, device);
  add_portable<FollowActivity>(table, route, device);
  add_portable<Correlate>(table, route, device);
  add_portable<GateByReward>(table, route, device);
  add_portable<ChangeWeights>(table, route, device);
  add_portable<Normalise>(table, route, device);
  add_portable<NormaliseSynapses>(table, route, device);
  add_portable<SettleChange>(table, route, device);
  add_portable<NormalisePatches>(table, route, device);
  add_portable<Patches>(table, route, device);
  add_portable<CorrelatePatches>(table, route, device);
  add_portable<Total>(table, route, device);
  add_copy_features(table, route);
  add_portable<CopyArrays>(table, route, device);
  add_portable<Rescale>(table, route, device);
  add_portable<Where>(table, route, device);
  add_portable<ScaleDecay>(table, route, device);
  add_portable<ResetSoftCode>(table, route, device);
  add_portable<ListedSpikes>(table, route, device);
  add_portable<Bursts>(table, route, device);
  add_portable<ClearAfterRestart>(table, route, device);
  add_portable<FlagNotFinite>(table, route, device);
  add_portable<SetClock>(table, route, device);
  add_portable<PackValues>(table, route, device);
  add_portable<PackedWinners>(table, route, device);
  add_portable<PackCells>(table, route, device);
  add_portable<UnpackCells>(table, route, device);
  add_portable<SumCells>(table, route, device);
  add_portable<FeatureTotals>(table, route, device);
  add_portable<TrackTotals>(table, route, device);
  add_portable<NormaliseByTotals>(table, route, device);
  add_portable<GradientsOfTotals>(table, route, device);
  add_portable<Loss>(table, route, device);
  add_portable<RatePenalty>(table, route, device);
  add_portable<NormalisingMap>(table, route, device);
  add_portable<ClearSpare>(table, route, device);
  add_portable<PlanChange>(table, route, device);
  add_portable<Optimise>(table, route, device);
  add_portable<SparseProduct>(table, route, device);
  add_portable<SparseWeightGradient>(table, route, device);
}

}  // namespace gsyn
