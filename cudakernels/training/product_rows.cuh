#pragma once

// The rows of an ActivityGradient: where their inputs come from, and where their sums go.

#include "cudakernels/training/stage_parts.cuh"
#include "cudakernels/window_sites.cuh"

namespace gsyn::cuda::adjoint {

struct Product {
  Windows windows;
  Unraveller cells;
  Unraveller taps;
  Site middle;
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

  __device__ Site middle_tap() const { return windows.tap(middle.z, middle.y, middle.x, 0); }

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
      const Site cell = p_.cells(min(first_row + 8 * r, p_.rows - 1));
      corners_[r] = p_.windows.corner(cell.offset, cell.z, cell.y, cell.x);
    }
  }

  /// The taps come first, since they read much the same cells.
  __device__ RowValues load(int stage) const {
    RowValues values;
    const Site place = p_.taps(stage);
    const int feature = place.offset * stage_terms + quad_lane() * vector_width;
    const Site tap = p_.windows.tap(place.z, place.y, place.x, feature);
#pragma unroll
    for (int r = 0; r < 2; ++r) {
      const bool holds = p_.windows.holds(corners_[r], tap);
      const auto* first = reinterpret_cast<const float4*>(p_.in + (corners_[r].offset + tap.offset));
#pragma unroll
      for (int i = 0; i < stage_panels; ++i)
        values.of[r][i] =
            holds && feature + i * panel_terms < p_.shape.features ? load_ahead(first + i * quad_size) : float4{};
    }
    return values;
  }

  /// Starts the first features of the rows' middle taps on their way from memory.
  __device__ void prefetch() const {
#pragma unroll
    for (const Site& corner : corners_) {
      if (p_.windows.holds(corner, p_.middle_tap()) && quad_lane() * stage_terms < p_.shape.features)
        asm volatile("prefetch.global.L2 [%0];"
                     :
                     : "l"(p_.in + (corner.offset + p_.middle_tap().offset + quad_lane() * stage_terms)));
    }
  }

 private:
  // The next stage's features come into the second cache with these.
  __device__ static float4 load_ahead(const float4* address) {
    float4 four;
    asm volatile("ld.global.nc.L2::256B.v4.f32 {%0, %1, %2, %3}, [%4];"
                 : "=f"(four.x), "=f"(four.y), "=f"(four.z), "=f"(four.w)
                 : "l"(address));
    return four;
  }

  const Product& p_;
  Site corners_[2];
};

}  // namespace gsyn::cuda::adjoint
