#pragma once

#include <cmath>
#include <vector>

#include "compute/ops/kernel.hpp"
#include "compute/ops/patch_geometry.hpp"
#include "compute/ops/weight_norm.hpp"

namespace gsyn {

/// What is done to each patch, in the order of the members.
struct PatchRule {
  std::array<double, 2> hollow{};  ///< the radius along y and x of the centre that becomes 0
  bool non_negative = false;
  double cutoff = 0;  ///< weights below this share of the largest size among all patches become 0
  WeightNorm norm{};
};

/// A portable op on several arrays of weights, its outputs, in which the patches of equal number count as one.
struct NormalisePatches {
  static constexpr std::string_view name = "normalise_patches";

  PatchRule rule;
  std::vector<PatchOrder> orders;  ///< of each output; none is local
  /// For each output, the number of the family within which patches are joined. The cutoff takes all families.
  std::vector<Index> families;

  enum class Pass { prune, cut, scale };

  struct Body;
  struct FindLargest;

  Index scratch_bytes(const Signature& /*signature*/) const { return (units() + 1) * Index{sizeof(WeightSums)}; }
  Index units() const { return (std::ranges::max(families) + 1) * orders[0].geometry.patches(); }

  template <class Device>
  void run(const Device& device, const Binding& io, Blend blend) const;
};

struct NormalisePatches::Body {
  PatchRule rule;
  PatchOrder order;
  Pass pass;
  bool starts_sums;
  float* weights;
  WeightSums* sums;
  const WeightSums* of_all;

  GSYN_HOST_DEVICE bool is_hollow(Index entry) const {
    const auto is_central = [](Index at, Index size, double radius) {
      const double rim = std::ceil((static_cast<double>(size) - std::floor(2 * radius)) / 2);
      return radius > 0.5 && static_cast<double>(at) >= rim && static_cast<double>(size - at) > rim;
    };
    const PatchGeometry& g = order.geometry;
    const Index cell = entry / g.outputs;
    return is_central(cell / g.x.size, g.y.size, rule.hollow[0]) &&
           is_central(cell % g.x.size, g.x.size, rule.hollow[1]);
  }

  template <class Team>
  GSYN_HOST_DEVICE void operator()(Index patch, const Team& team) const {
    const WeightNorm::Map scale = pass == Pass::scale ? rule.norm.map(sums[patch]) : WeightNorm::Map{};
    WeightSums own;
    for (Index entry = team.member; entry < order.geometry.entries(); entry += Team::size) {
      float& weight = weights[order.at(patch, entry)];
      if (pass == Pass::prune && (is_hollow(entry) || (rule.non_negative && weight < 0))) weight = 0;
      if (pass == Pass::cut && std::abs(weight) < rule.cutoff * of_all->largest) weight = 0;
      if (pass == Pass::scale) scale(weight);
      own.add(weight);
    }
    if (pass == Pass::scale) return;
    own = own.over(team);
    if (team.member != 0) return;
    if (!starts_sums) own.add(sums[patch]);
    sums[patch] = own;
  }
};

struct NormalisePatches::FindLargest {
  WeightSums* sums;
  Index count;

  template <class Team>
  GSYN_HOST_DEVICE void operator()(Index /*unit*/, const Team& team) const {
    WeightSums own;
    for (Index i = team.member; i < count; i += Team::size) own.add(sums[i]);
    const double largest = team.max(own.largest);
    if (team.member == 0) sums[count].largest = largest;
  }
};

template <class Device>
void NormalisePatches::run(const Device& device, const Binding& io, Blend /*blend*/) const {
  auto* sums = reinterpret_cast<WeightSums*>(io.scratch);
  const Index patches = orders[0].geometry.patches();
  const auto make = [&](Pass pass) {
    for (std::size_t i = 0; i < orders.size(); ++i) {
      const bool is_first = std::ranges::find(families, families[i]) == families.begin() + static_cast<Index>(i);
      device.teams(
          patches, 16 * orders[i].geometry.entries(),
          Body{rule, orders[i], pass, is_first, io.output(i).data(), sums + families[i] * patches, sums + units()});
    }
  };
  make(Pass::prune);
  if (rule.cutoff > 0) {
    device.teams(1, units(), FindLargest{sums, units()});
    make(Pass::cut);
  }
  make(Pass::scale);
}

}  // namespace gsyn
