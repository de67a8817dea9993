#include "cudakernels/coding/tiling.hpp"

#include "compute/ops/coding_step.hpp"

namespace gsyn::cuda {
namespace {

// These keep every position within a sample, and within shared memory, in an int.
constexpr Index largest_sample = Index{1} << 30;
constexpr Index longest_row = Index{1} << 13;

std::optional<CodingAxis> cut(const WindowAxis& window, Index cells, Index length, Index features, int tile) {
  const Index tiles = ceil_div(cells, tile);
  const Index pitch = tile * window.stride;
  const Index footprint = window.span(tile);
  if (window.kernel < window.stride || window.kernel * features > longest_row || (tiles > 1 && footprint > 2 * pitch) ||
      window.span(tiles * tile) < length + window.padding)
    return std::nullopt;
  const auto along = [features](Index count) { return static_cast<int>(count * features); };
  return CodingAxis{static_cast<int>(cells), along(length),         along(window.kernel),
                    along(window.stride),    along(window.padding), tile,
                    static_cast<int>(tiles), along(pitch),          along(footprint)};
}

}  // namespace

std::optional<CodingTiling> CodingTiling::choose(const Card& card, const CodingStep& op, const Signature& signature) {
  const Dims& code = signature.outputs[CodingStep::activity].extent;
  const Dims& error = signature.outputs[CodingStep::error].extent;
  const auto is_too_large = [](const Layout& layout) { return layout.stride.n > largest_sample; };
  if (!op.is_planar(error) || code.f % 4 != 0 || code.f > longest_row ||
      std::ranges::any_of(signature.outputs, is_too_large))
    return std::nullopt;
  std::optional<CodingTiling> chosen;
  // A larger tile reads the weights less often, so it is halved only while multiprocessors would idle.
  for (int cells = 64; cells >= 16 && (!chosen || 2 * chosen->tiles() <= card.multiprocessors); cells /= 2) {
    std::optional<CodingTiling> best;
    for (int width = cells; width >= 1; width /= 2) {
      const auto y = cut(op.window.y(), code.y, error.y, 1, cells / width);
      const auto x = cut(op.window.x(), code.x, error.x, error.f, width);
      if (!y || !x || Index{y->footprint} * x->footprint > card.shared_bytes) continue;
      const CodingTiling tiling{*y, *x, static_cast<int>(code.f), code.n};
      if (tiling.shared_bytes() + static_shared_bytes > card.shared_bytes ||
          std::max(tiling.tiles(), Index{x->tiles} * tiling.footprint) > largest_sample)
        continue;
      if (!best || std::pair(tiling.tiles(), tiling.footprint) < std::pair(best->tiles(), best->footprint))
        best = tiling;
    }
    if (best) chosen = best;
  }
  return chosen;
}

}  // namespace gsyn::cuda
