#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "core/index.hpp"

namespace gsyn {

/// A source pixel along one axis, and its share in a pixel of the result.
struct PixelShare {
  Index pixel;
  double weight;
};
/// For each pixel of the result along one axis.
using Stencils = std::vector<std::vector<PixelShare>>;

/// Calls take(y, x, channels) for each pixel of the result that has source pixels. The sums are in double, so that a
/// flat image stays flat, and normalising finds no ripple to magnify.
template <class Value, class Take>
void resample(const Value* source, Index width, Index channels, const Stencils& rows, const Stencils& columns,
              const Take& take) {
  std::vector<double> line(width * channels);
  std::vector<double> pixel(channels);
  const auto add_up = [](std::vector<double>& sums, const std::vector<PixelShare>& shares, const auto* values) {
    std::ranges::fill(sums, 0.0);
    for (const PixelShare& share : shares) {
      const auto* own = values + share.pixel * std::ssize(sums);
      for (double& sum : sums) sum += share.weight * *own++;
    }
  };
  for (Index y = 0; y < std::ssize(rows); ++y) {
    if (rows[y].empty()) continue;
    add_up(line, rows[y], source);
    for (Index x = 0; x < std::ssize(columns); ++x) {
      if (columns[x].empty()) continue;
      add_up(pixel, columns[x], line.data());
      take(y, x, std::span<const double>(pixel));
    }
  }
}

}  // namespace gsyn
