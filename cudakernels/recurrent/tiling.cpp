#include "cudakernels/recurrent/tiling.hpp"

#include <algorithm>
#include <vector>

namespace gsyn::cuda::recurrent {
namespace {

constexpr int most_warps = 16;
// The tensor cores round towards zero, so no sum of theirs is longer than 1,024 inputs.
constexpr int most_turns = 16;
constexpr int most_teams = 8;
// The rounds are unrolled, and more of them make ptxas spill their addresses.
constexpr int most_rounds = 8;
constexpr int static_shared_bytes = 3072;

// Each quarter of a multiprocessor has its own registers and tensor core, for every fourth warp.
int warps_of_a_quarter(const Tiling& tiling) { return static_cast<int>(ceil_div(tiling.teams * tiling.warps, 4)); }

bool fits_registers(const Tiling& tiling, const Workload& work) {
  constexpr int quarter_registers = 16384;
  const int available = std::min(quarter_registers / warp_size / warps_of_a_quarter(tiling) / 8 * 8, 255);
  const int spare = 36 + std::min(work.cost / 8, 24);
  const int sums = tiling.tiles * tiling.parts * tiling.row_tiles * 4;
  const int weights = tiling.holds_weights ? tiling.weight_bytes() / (tiling.warps * warp_size * 4) : 12;
  const int spikes = (tiling.turns + 2) * tiling.row_tiles;
  return spare + sums + weights + spikes + tiling.rounds() * (work.held_floats + 3) <= available;
}

// For one step of the groups that a thread block has at once. The factors were fitted on an H100, to 190 placements of
// layers with 64 to 2,048 neurons, and are off by about a tenth.
double nanoseconds_of_pass(const Tiling& tiling, const Workload& work) {
  const auto crowd = static_cast<double>(warps_of_a_quarter(tiling));
  const double products = tiling.turns * chunk_products * tiling.tiles * tiling.parts * tiling.row_tiles;
  const double exchange = 550 + 0.087 * tiling.teams * tiling.chunks() * chunk_tiles * tiling.rows();
  const double weights = 0.0016 * tiling.teams * tiling.shared_weight_bytes();
  return exchange + weights + products * (3 + 1.5 * crowd) + tiling.rounds() * (15 + crowd * (35 + work.cost));
}

void add_placements(Tiling tiling, const Workload& work, const Card& card, std::vector<Placement>& all) {
  const Index columns = ceil_div(work.neurons, tiling.tiles * tile_neurons);
  if (columns > card.multiprocessors || tiling.rounds() > most_rounds) return;
  const Index groups = ceil_div(work.batch, tiling.rows());
  const Index shares = std::min(card.multiprocessors / columns, groups);
  for (; tiling.teams * tiling.warps <= most_warps &&
         tiling.teams <= std::min<Index>(ceil_div(groups, shares), most_teams);
       ++tiling.teams) {
    if (tiling.shared_bytes() + static_shared_bytes > card.shared_bytes || !fits_registers(tiling, work)) continue;
    const auto passes = static_cast<double>(ceil_div(groups, shares * tiling.teams));
    all.push_back({tiling, static_cast<int>(columns), static_cast<int>(shares), static_cast<int>(groups),
                   passes * nanoseconds_of_pass(tiling, work)});
  }
}

std::vector<Placement> placements_that_fit(const Workload& work, const Card& card) {
  std::vector<Placement> all;
  const Index chunks = ceil_div(work.neurons, chunk_inputs);
  for (int warps = 1; warps <= most_warps; ++warps) {
    const Index turns = ceil_div(chunks, warps);
    if (turns > most_turns || ceil_div(chunks, turns) < warps) continue;
    for (const int tiles : {1, 2, 4}) {
      for (const int row_tiles : {1, 2, 4}) {
        for (const bool holds_weights : {true, false})
          add_placements({work.parts, tiles, row_tiles, 1, warps, static_cast<int>(turns), holds_weights}, work, card,
                         all);
      }
    }
  }
  return all;
}

}  // namespace

std::optional<Placement> Placement::of(const Workload& work, const Card& card) {
  const std::vector<Placement> all = placements_that_fit(work, card);
  return all.empty() ? std::nullopt : std::optional(*std::ranges::min_element(all, {}, &Placement::nanoseconds));
}

}  // namespace gsyn::cuda::recurrent
