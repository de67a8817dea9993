#include "cudakernels/tiles/tiling.hpp"

#include <algorithm>
#include <limits>

#include "compute/ops/gemm_source.hpp"

namespace gsyn::cuda {
namespace {

constexpr Index most_rows = Index{1} << 30;
constexpr Index few_row_count = 256;
// Places among a tile's weights have 32 bits.
constexpr int most_streamed_segments = 1 << 18;
constexpr Index many_weights = Index{1} << 20;

// Costs are in the time that a warpgroup takes to multiply one segment of its rows.
constexpr double job_cost = 32;
constexpr double staging_cost_per_segment = 2;
constexpr double partial_sums_per_cost = 12000;

// Finds the cut that keeps the multiprocessors evenly busy.
void choose_cut(Tiling& tiling, const Card& card, Index rows, Index steps, bool fused) {
  const int fitting = std::min(weight_bytes(card) / tiling.tensor_bytes() / quad_size * quad_size, most_slice_segments);
  const Index row_tiles = ceil_div(rows, warpgroup_rows);
  const bool fills_card = row_tiles * tiling.tiles() >= Index{most_warpgroups} * card.multiprocessors;
  const bool streams = tiling.segments > fitting && tiling.segments <= most_streamed_segments && !tiling.real &&
                       tiling.method != Method::events && fitting >= ring_slots * quad_size && !tiling.few_rows &&
                       (fused || fills_card);
  const int longest = streams ? tiling.segments : std::min(fitting, tiling.segments);
  const int shortest = longest < tiling.segments || tiling.few_rows ? quad_size : longest;
  double least = std::numeric_limits<double>::infinity();
  Tiling cut = tiling;
  for (cut.slice_segments = longest; cut.slice_segments >= shortest; cut.slice_segments -= quad_size) {
    cut.slices = static_cast<int>(ceil_div(cut.segments, cut.slice_segments));
    const double sums = static_cast<double>(rows) * static_cast<double>(cut.columns()) * cut.slices;
    for (cut.row_shares = 1; cut.row_shares <= std::min<Index>(row_tiles, card.multiprocessors); ++cut.row_shares) {
      const auto passes = static_cast<double>(ceil_div(row_tiles, cut.row_shares) * steps);
      const double job = job_cost + cut.slice_segments * (staging_cost_per_segment + passes);
      const double cost =
          static_cast<double>(ceil_div(cut.jobs(), card.multiprocessors)) * job + sums / partial_sums_per_cost;
      if (cost >= least) continue;
      least = cost;
      tiling = cut;
    }
  }
  tiling.resident_segments = streams ? fitting - ring_slots * quad_size : tiling.slice_segments;
}

// The share of active inputs at which the two methods take equally long. The costs are a multiprocessor's cycles for
// one row, fitted on an H100 to the sweeps in docs/performance.md.
float event_density(const Tiling& tiling, Index rows) {
  if (tiling.of_counts) return 0;
  // Here the weights' way from memory is all that counts, and the tensor cores are slower to take real activity.
  if (tiling.few_rows) return (tiling.real ? 7 : rows < 4 ? 0.55F : 1.4F) / static_cast<float>(rows);
  const double real_cost = tiling.strips == 1 && !tiling.has_product ? 7 : 4;
  const double segment_cost = (tiling.real ? real_cost : 1.4) * tiling.segment_width / Segment::longest;
  const double tensor = tiling.group_tiles * tiling.segments * segment_cost;
  auto passes = static_cast<double>(ceil_div(tiling.gemm.rows.f, row_event_columns));
  auto scan = static_cast<double>(ceil_div(tiling.segments, 2 * warp_size) * 20);
  double event = 6;
  if (!tiling.events_by_row) {
    passes = tiling.group_tiles;
    scan = static_cast<double>(ceil_div(tiling.segments, scanned_segments) * 5 + 6);
    event = (tiling.real ? 4.3 : 1.8) * (tiling.strips == 1 && !tiling.streams() ? 1 : 3);
  }
  return static_cast<float>((tensor / passes - scan) / event / static_cast<double>(tiling.gemm.depth()));
}

struct Regions {
  Index segments = Layout::alignment;
  Index unscale;
  Index panels;
  Index plain;
  Index end;

  explicit Regions(const Tiling& tiling) {
    const Index tile_segments = Index{tiling.tiles()} * tiling.segments;
    // Spikes fall back on events where the weights are too wide for their panels.
    const bool has_plain = tiling.method != Method::dense || (!tiling.real && tiling.precision != Precision::float16);
    unscale = segments + round_up((tiling.segments + scanned_segments) * Index{sizeof(Segment)}, Layout::alignment);
    panels = unscale + round_up(float_bytes(tiling.columns()), Layout::alignment);
    plain =
        panels + (tiling.method == Method::events || tiling.has_product ? 0 : tile_segments * tiling.tensor_bytes());
    end = plain + (has_plain ? tile_segments * tiling.strips * tiling.event_bytes() : 0);
  }
};

}  // namespace

std::optional<Tiling> Tiling::of(const ImplicitGemm& gemm, const Signature& signature, Method method, const Card& card,
                                 Index rows, bool fused, bool offers_product, Index samples) {
  const Index steps = fused ? signature.steps / samples : 1;
  if (samples > 1) rows = round_up(rows, warpgroup_rows) * samples;
  if (rows > most_rows || !GemmSource::can_read(gemm, signature.storage)) return std::nullopt;
  const Storage storage = GemmSource::read_as(gemm, signature.storage);
  if (storage == Storage::counts && method == Method::events) return std::nullopt;
  // A row's place among the words of a block has 32 bits.
  if (signature.steps * (gemm.source.span() / packed_group + 1) > 2 * most_rows) return std::nullopt;
  Tiling tiling{gemm, storage == Storage::real, storage == Storage::counts, signature.precision};
  // Events gain nothing from fewer digits, and are faster with one strip in shared memory.
  tiling.strips = signature.precision == Precision::float32 || method == Method::events ? 1 : 2;
  tiling.group_tiles = static_cast<int>(ceil_div(gemm.rows.f, tiling.tile_columns()));
  if (tiling.columns() > most_rows) return std::nullopt;
  if (gemm.run_length <= Segment::longest / 2) tiling.segment_width /= 2;
  tiling.segments = static_cast<int>(round_up(gemm.segment_count(), quad_size));
  tiling.few_rows = rows * steps <= few_row_count && gemm.depth() * gemm.rows.f * gemm.groups >= many_weights;
  tiling.method = method;
  tiling.events_by_row =
      !fused && !tiling.of_counts && method != Method::dense && (tiling.few_rows || gemm.rows.f > strip_columns);
  tiling.has_product = offers_product && tiling.events_by_row && !tiling.few_rows && method == Method::adaptive;
  choose_cut(tiling, card, rows, steps, fused);
  tiling.event_density = cuda::event_density(tiling, rows * steps);
  return tiling.jobs() > most_rows ? std::nullopt : std::optional(tiling);
}

unsigned alignment_of(const ImplicitGemm& gemm, const GemmInput& input) {
  Index all = Segment::longest | gemm.origin | input.first_bit | (gemm.groups > 1 ? gemm.row_stride.f : 0);
  for (const auto axis : {&Dims::n, &Dims::z, &Dims::y, &Dims::x}) {
    if (gemm.rows.*axis > 1) all |= gemm.row_stride.*axis;
    if (gemm.taps.*axis > 1 && gemm.tap_stride.*axis >= gemm.run_length) all |= gemm.tap_stride.*axis;
  }
  if (input.values != nullptr) {
    const auto address = static_cast<Index>(reinterpret_cast<std::uintptr_t>(input.values) / sizeof(float));
    if ((address | input.value_frame | gemm.run_length) % 4 != 0) return 1;
  }
  return static_cast<unsigned>(all & -all);
}

PackedWeights PackedWeights::in(std::byte* memory, const Tiling& tiling) {
  const Regions at(tiling);
  return {reinterpret_cast<int*>(memory), reinterpret_cast<Segment*>(memory + at.segments),
          reinterpret_cast<float*>(memory + at.unscale), at.plain > at.panels ? memory + at.panels : nullptr,
          at.end > at.plain ? reinterpret_cast<float*>(memory + at.plain) : nullptr};
}

Index PackedWeights::bytes(const Tiling& tiling) { return Regions(tiling).end; }

}  // namespace gsyn::cuda
