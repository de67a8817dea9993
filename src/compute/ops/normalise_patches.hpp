#pragma once

#include <cmath>
#include <limits>
#include <vector>

#include "compute/ops/kernel.hpp"
#include "compute/ops/patch_geometry.hpp"

namespace gsyn {

/// What is done to each patch, in the order of the members.
struct PatchRule {
  enum class Norm { sum, l2, max, contrast };

  std::array<double, 2> hollow{};  ///< the radius along y and x of the centre that becomes 0
  bool non_negative = false;
  double cutoff = 0;  ///< weights below this share of the largest size among all patches become 0
  Norm norm = Norm::sum;
  double target = 1;
  double tolerance = 0;  ///< a patch whose measure is no larger keeps its size
};

/// A portable op on several arrays of weights, its outputs, in which the patches of equal number count as one.
struct NormalisePatches {
  static constexpr std::string_view name = "normalise_patches";

  PatchRule rule;
  std::vector<PatchOrder> orders;  ///< of each output; none is local
  /// For each output, the number of the family within which patches are joined. The cutoff takes all families.
  std::vector<Index> families;

  struct Sums {
    double count = 0;
    double sum = 0;
    double squares = 0;
    double most = -std::numeric_limits<double>::infinity();
    double largest = 0;
  };

  enum class Pass { prune, cut, scale };

  struct Body;
  struct FindLargest;

  Index scratch_bytes(const Signature& /*signature*/) const { return (units() + 1) * Index{sizeof(Sums)}; }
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
  Sums* sums;
  const Sums* of_all;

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

  GSYN_HOST_DEVICE double scaled(double weight, const Sums& all) const {
    using Norm = PatchRule::Norm;
    if (rule.norm == Norm::contrast) {
      const double mean = all.sum / all.count;
      const double variance = all.squares / all.count - mean * mean;
      const bool varies = variance > 1e-14 * mean * mean;
      return std::abs(all.sum) > rule.tolerance && varies ? (weight - mean) * rule.target / std::sqrt(variance)
                                                          : weight;
    }
    const double norm = rule.norm == Norm::sum ? all.sum : (rule.norm == Norm::l2 ? std::sqrt(all.squares) : all.most);
    return (rule.norm == Norm::sum ? std::abs(norm) : norm) > rule.tolerance ? weight * rule.target / norm : weight;
  }

  template <class Team>
  GSYN_HOST_DEVICE void operator()(Index patch, const Team& team) const {
    Sums own;
    for (Index entry = team.member; entry < order.geometry.entries(); entry += Team::size) {
      float& weight = weights[order.at(patch, entry)];
      if (pass == Pass::prune && (is_hollow(entry) || (rule.non_negative && weight < 0))) weight = 0;
      if (pass == Pass::cut && std::abs(weight) < rule.cutoff * of_all->largest) weight = 0;
      if (pass == Pass::scale) weight = static_cast<float>(scaled(weight, sums[patch]));
      const double value = weight;
      own = joined(own, {1, value, value * value, value, std::abs(value)});
    }
    if (pass == Pass::scale) return;
    own = {team.sum(own.count), team.sum(own.sum), team.sum(own.squares), team.max(own.most), team.max(own.largest)};
    if (team.member == 0) sums[patch] = starts_sums ? own : joined(sums[patch], own);
  }

  GSYN_HOST_DEVICE static Sums joined(const Sums& a, const Sums& b) {
    return {a.count + b.count, a.sum + b.sum, a.squares + b.squares, a.most > b.most ? a.most : b.most,
            a.largest > b.largest ? a.largest : b.largest};
  }
};

struct NormalisePatches::FindLargest {
  Sums* sums;
  Index count;

  template <class Team>
  GSYN_HOST_DEVICE void operator()(Index /*unit*/, const Team& team) const {
    Sums own;
    for (Index i = team.member; i < count; i += Team::size) own = Body::joined(own, sums[i]);
    const double largest = team.max(own.largest);
    if (team.member == 0) sums[count].largest = largest;
  }
};

template <class Device>
void NormalisePatches::run(const Device& device, const Binding& io, Blend /*blend*/) const {
  auto* sums = reinterpret_cast<Sums*>(io.scratch);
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
