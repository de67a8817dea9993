// WeightGradient on the `events` route: each spike in a row's window adds that row's gradient to its weights.

#include <bit>
#include <cstring>

#include "compute/cpu/kernels.hpp"
#include "compute/cpu/parallel.hpp"
#include "compute/cpu/vectors.hpp"
#include "compute/ops/gemm_input.hpp"
#include "compute/ops/product_gradients.hpp"

namespace gsyn::cpu {
namespace {

// The rows are cut into slices by the shape alone, so that no sum depends on the number of threads.
constexpr Index most_slices = 32;
constexpr Index most_partial_bytes = Index{32} << 20;
constexpr Index least_slice_rows = 512;
constexpr Index widest_tile = 64;

class SpikeSums {
 public:
  SpikeSums(const ImplicitGemm& gemm, Index steps)
      : gemm_(gemm),
        tile_(std::min(round_up(gemm.rows.f, 16), widest_tile)),
        tiles_(ceil_div(gemm.rows.f, tile_)),
        slices_(
            std::clamp<Index>(std::min(steps * gemm.row_count() / least_slice_rows, most_partial_bytes / slice_bytes()),
                              1, most_slices)) {
    for (Index i = 0; i < gemm.segment_count(); ++i) segments_.emplace_back(gemm.segment(i), gemm.segment_start(i));
  }

  Index bytes() const { return slices_ * slice_bytes(); }

  void operator()(const Binding& io, Blend blend) const {
    const Index rows = io.steps * gemm_.row_count();
    parallel_for(slices_ * tiles_, rows * tile_, [&, lanes = vector_lanes()](Index job) {
      float* sums = io.scratch_at(0) + job * gemm_.depth() * tile_;
      std::fill_n(sums, gemm_.depth() * tile_, 0.0F);
      const Range own{rows * (job / tiles_) / slices_, rows * (job / tiles_ + 1) / slices_};
      with_vectors(lanes, [&](auto width) {
        if (tile_ == 16) add_rows<width, 16>(io, own, job % tiles_, sums);
        if (tile_ == 32) add_rows<width, 32>(io, own, job % tiles_, sums);
        if (tile_ == 48) add_rows<width, 48>(io, own, job % tiles_, sums);
        if (tile_ == 64) add_rows<width, 64>(io, own, job % tiles_, sums);
      });
    });
    constexpr Index together = 16;
    parallel_for(tiles_ * ceil_div(gemm_.depth(), together), together * tile_ * slices_, [&](Index job) {
      const Index tile = job % tiles_;
      const Index columns = std::min(tile_, gemm_.rows.f - tile * tile_);
      for (Index k = job / tiles_ * together; k < std::min((job / tiles_ + 1) * together, gemm_.depth()); ++k) {
        std::array<double, widest_tile> total{};
        for (Index slice = 0; slice < slices_; ++slice) {
          const float* sums = io.scratch_at(0) + ((slice * tiles_ + tile) * gemm_.depth() + k) * tile_;
          for (Index i = 0; i < columns; ++i) total[i] += sums[i];
        }
        for (Index i = 0; i < columns; ++i)
          blend.store(io.output(0).data()[(tile * tile_ + i) * gemm_.depth() + k], total[i]);
      }
    });
  }

 private:
  Index slice_bytes() const { return float_bytes(tiles_ * gemm_.depth() * tile_); }

  template <int Lanes, int Columns>
  void add_rows(const Binding& io, Range rows, Index tile, float* sums) const {
    using Vector = typename VectorOf<Lanes>::Type;
    const Layout& bits = io.inputs[0].layout;
    const GemmInput input{io.input<std::uint32_t>(0).buffer, bits.offset, bits.frame};
    const Index columns = std::min<Index>(Columns, gemm_.rows.f - tile * Columns);
    const Dims extent = Dims::of(gemm_.rows.n, gemm_.rows.space(), 1);
    Vector gradient[Columns / Lanes]{};  // NOLINT(modernize-avoid-c-arrays)
    for (Index row = rows.begin; row < rows.end;) {
      const auto [step, first] = std::div(row, gemm_.row_count());
      const Dims at = unravel(first, extent);
      const float* from = io.input(1).at_step(step).data() + first * gemm_.rows.f + tile * Columns;
      Index start = input.bit(step, gemm_.first_input(at));
      for (const Index end = std::min(row + extent.x - at.x, rows.end); row < end; ++row) {
        columns == Columns ? std::memcpy(gradient, from, sizeof gradient)
                           : std::memcpy(gradient, from, float_bytes(columns));
        for (const auto& [segment, k] : segments_) {
          for (std::uint32_t left = input.bits_of(start + segment.offset, segment); left != 0; left &= left - 1) {
            auto* own = reinterpret_cast<Vector*>(sums + (k + std::countr_zero(left)) * Columns);
            for (int i = 0; i < Columns / Lanes; ++i) own[i] += gradient[i];
          }
        }
        from += gemm_.rows.f;
        start += gemm_.row_stride.x;
      }
    }
  }

  ImplicitGemm gemm_;
  Index tile_;
  Index tiles_;
  Index slices_;
  std::vector<std::pair<Segment, Index>> segments_;
};

}  // namespace

void add_spike_weight_gradient_kernels(KernelTable& table) {
  const auto plan = [](const WeightGradient& op, const Signature& signature) -> std::optional<Kernel> {
    const std::optional<ImplicitGemm> gemm = signature.storage == Storage::bits ? op.gemm(signature) : std::nullopt;
    if (!gemm) return std::nullopt;
    const SpikeSums sums(*gemm, signature.steps);
    Kernel kernel{.launch = [sums, blend = signature.blend](const Binding& io) { sums(io, blend); },
                  .takes_blocks = true};
    kernel.reserve_scratch(sums.bytes());
    return kernel;
  };
  table.add<WeightGradient>(events_route, plan, true);
}

}  // namespace gsyn::cpu
