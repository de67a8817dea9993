#pragma once

// Spreads the synapses of the active neurons over the card, whether a few neurons are active or all.

#include "compute/ops/active_synapses.hpp"
#include "cudakernels/threads.cuh"

namespace gsyn::cuda {

/// Each lane brings one stretch of links, or an empty one, and takes every `stride`-th of its groups of 32. The warp
/// goes through them together, and calls take(lane that brought it, its links from this lane's first on, stride in
/// links).
template <class Take>
__device__ void share_stretches(const Range& own, int stride, const Take& take) {
  for (unsigned left = __ballot_sync(whole_warp, own.begin < own.end); left != 0; left &= left - 1) {
    const int lane = __ffs(static_cast<int>(left)) - 1;
    take(lane, Range{__shfl_sync(whole_warp, own.begin, lane) + lane_index(), __shfl_sync(whole_warp, own.end, lane)},
         stride * warp_size);
  }
}

/// `parts` warps share the neurons of 32 words of flags, of which each lane has one. Where few are active, several
/// warps share a row. Each lane calls links_of(neuron within the words) for some, and the warp then take(neuron, links,
/// stride).
template <class LinksOf, class Take>
__device__ void share_rows(unsigned flags, int part, int parts, const LinksOf& links_of, const Take& take) {
  int through = __popc(flags);
  for (int distance = 1; distance < warp_size; distance *= 2) {
    const int before = __shfl_up_sync(whole_warp, through, distance);
    if (lane_index() >= distance) through += before;
  }
  const int active = __shfl_sync(whole_warp, through, warp_size - 1);
  const int pieces = max(parts / max(active, 1), 1);
  for (int first = part; first < active * pieces; first += parts * warp_size) {
    const int item = first + lane_index() * parts;
    const int wanted = min(item / pieces, active - 1);
    int word = 0;
    for (int distance = warp_size / 2; distance > 0; distance /= 2) {
      if (__shfl_sync(whole_warp, through, word + distance - 1) <= wanted) word += distance;
    }
    const unsigned bits = __shfl_sync(whole_warp, flags, word);
    const int skipped = wanted - (__shfl_sync(whole_warp, through, word) - __popc(bits));
    const int neuron = word * warp_size + static_cast<int>(__fns(bits, 0, skipped + 1));
    Range links = item < active * pieces ? links_of(neuron) : Range{};
    links.begin += item % pieces * warp_size;
    // Where many lanes have a few links each, they are sooner done side by side.
    const bool goes_alone = __popc(__ballot_sync(whole_warp, links.size() > 0)) > links.size() && pieces == 1;
    if (goes_alone) take(neuron, links, 1);
    share_stretches(goes_alone ? Range{} : links, pieces, [&](int lane, const Range& own, int stride) {
      take(__shfl_sync(whole_warp, neuron, lane), own, stride);
    });
  }
}

/// The warps of a launch: `parts` for each 1,024 neurons of each frame.
struct RowWarps {
  static constexpr Index group_neurons = warp_size * warp_size;

  Index groups;
  Index frames;
  int parts;

  static RowWarps of(Index words, Index frames, Index links) {
    // About as many as a large card runs at once.
    constexpr Index card_warps = 8192;
    const Index groups = ceil_div(words, warp_size);
    const Index useful = std::min(links / (groups * warp_size), card_warps / (groups * frames));
    return {groups, frames, static_cast<int>(std::max(std::min(useful, group_neurons), Index{1}))};
  }
  static RowWarps of(const ActiveSynapses& active) {
    return of(active.history.words(), active.elements() * active.ages(), active.table.synapses / active.ages());
  }
  GSYN_HOST_DEVICE Index count() const { return groups * frames * parts; }

  struct Own {
    Index frame;
    Index group;
    int part;

    __device__ Index word() const { return group * warp_size + lane_index(); }
  };
  __device__ Own operator[](Index warp) const {
    return {warp / parts / groups, warp / parts % groups, static_cast<int>(warp % parts)};
  }
};

/// Calls visit(age, neuron, link) for this warp's share of the synapses. `start` gets the element first, unless there
/// are none.
template <class Start, class Visit>
__device__ void for_each_active(const ActiveSynapses& active, const RowWarps& warps, Index warp, const Start& start,
                                const Visit& visit) {
  const RowWarps::Own own = warps[warp];
  const Index element = own.frame / active.ages();
  const Index age = active.age(own.frame % active.ages());
  const unsigned flags = own.word() < active.history.words() ? active.flags(age, element, own.word()) : 0;
  if (!__any_sync(whole_warp, flags != 0)) return;
  start(element);
  const Index first = own.group * RowWarps::group_neurons;
  share_rows(
      flags, own.part, warps.parts, [&](int neuron) { return active.links(age, first + neuron); },
      [&](int neuron, const Range& links, int stride) {
        for (Index link = links.begin; link < links.end; link += stride) visit(age, first + neuron, link);
      });
}

}  // namespace gsyn::cuda
