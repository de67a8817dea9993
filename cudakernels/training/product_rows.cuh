#pragma once

// The rows of an ActivityGradient: where their inputs come from, and where their sums go.

#include "cudakernels/training/stage_parts.cuh"
#include "cudakernels/window_sites.cuh"

namespace gsyn::cuda::adjoint {

struct Product {
  Windows windows;
  Unraveller cells;
  int tap_count;
  Divisor by_taps;
  Site taps[most_taps];
  int rows;
  Shape shape;
  const float* in;
  const std::byte* panels;
  const float* column_factors;
  // A strided transpose has the columns of several output cells in each row.
  Windows phases;
  Unraveller by_phases;
  Divisor cell_columns;
  float* out;
  BlendIn<float> blend;

  /// Takes the sums of four neighbouring columns.
  __device__ void store(int row, int column, Lanes<4> sums) const {
    const Site cell = cells(min(row, rows - 1));
    const Site corner = phases.corner(cell.offset, cell.z, cell.y, cell.x);
    const auto factors = Lanes<4>::load(column_factors + column);
    auto rest = static_cast<unsigned>(column);
    const int feature = cell_columns.take(rest);
    const Site phase = by_phases(rest);
    const Site tap = phases.tap(phase.z, phase.y, phase.x, feature);
#pragma unroll
    for (int i = 0; i < 4; ++i) sums.lane[i] *= factors.lane[i];
    if (row < rows && phase.offset == 0 && phases.holds(corner, tap))
      sums.blend_into(out + (corner.offset + tap.offset), blend);
  }
};

class LaneRows {
 public:
  __device__ LaneRows(const Product& p, int first_row) : p_(p) { move_to(first_row); }

  __device__ void move_to(int first_row) {
#pragma unroll
    for (int r = 0; r < 2; ++r) {
      const Site corner = corner_of(p_, first_row + 8 * r);
      firsts_[r] = corner.offset + quad_lane() * vector_width;
      held_taps_[r] = 0;
#pragma unroll 1
      for (int tap = 0; tap < p_.tap_count; ++tap)
        held_taps_[r] |= static_cast<std::uint64_t>(p_.windows.holds(corner, p_.taps[tap])) << tap;
    }
  }

  /// The taps come first, since they read much the same cells.
  __device__ RowValues load(unsigned stage) const {
    const int tap = p_.by_taps.take(stage);
    const auto feature = static_cast<int>(stage * stage_terms);
    const int left = p_.shape.features - feature - quad_lane() * vector_width;
    RowValues values;
#pragma unroll
    for (int r = 0; r < 2; ++r) {
      const bool holds = (held_taps_[r] >> tap & 1U) != 0;
      const auto* first = reinterpret_cast<const float4*>(p_.in + (firsts_[r] + p_.taps[tap].offset + feature));
#pragma unroll
      for (int i = 0; i < stage_panels; ++i)
        values.of[r][i] = holds && i * panel_terms < left ? load_ahead(first + i * quad_size) : float4{};
    }
    return values;
  }

  /// Starts the first features of two rows' middle taps on their way from memory.
  __device__ static void prefetch(const Product& p, int first_row) {
    const Site& tap = p.taps[p.tap_count / 2];
#pragma unroll
    for (int r = 0; r < 2; ++r) {
      const Site corner = corner_of(p, first_row + 8 * r);
      if (p.windows.holds(corner, tap) && quad_lane() * stage_terms < p.shape.features)
        asm volatile("prefetch.global.L2 [%0];"
                     :
                     : "l"(p.in + (corner.offset + tap.offset + quad_lane() * stage_terms)));
    }
  }

 private:
  __device__ static Site corner_of(const Product& p, int row) {
    const Site cell = p.cells(min(row, p.rows - 1));
    return p.windows.corner(cell.offset, cell.z, cell.y, cell.x);
  }

  // The next stage's features come into the second cache with these.
  __device__ static float4 load_ahead(const float4* address) {
    float4 four;
    asm volatile("ld.global.nc.L2::256B.v4.f32 {%0, %1, %2, %3}, [%4];"
                 : "=f"(four.x), "=f"(four.y), "=f"(four.z), "=f"(four.w)
                 : "l"(address));
    return four;
  }

  const Product& p_;
  int firsts_[2];
  std::uint64_t held_taps_[2];  // a bit for each that lies within the input
};

}  // namespace gsyn::cuda::adjoint
