#include "frontends/petavision/types/placement.hpp"

#include <algorithm>
#include <cmath>

#include "files/images/resample.hpp"

namespace gsyn {
namespace {

// The target pixels along one axis that show something.
struct PlacedAxis {
  Index first = 0;
  Stencils stencils{};
};

double cubic_weight(double z) { return z < 1 ? 1 + z * z * (z - 2) : 4 + z * (-8 + z * (5 - z)); }

std::vector<PixelShare> stencil_at(double position, Index length, PicturePlacement::Interpolation interpolation) {
  const double nearest = std::nearbyint(position);
  if (interpolation == PicturePlacement::Interpolation::nearest || nearest == position)
    return {{static_cast<Index>(nearest), 1}};
  std::vector<PixelShare> stencil;
  for (Index pixel = static_cast<Index>(position) - 1; stencil.size() < 4; ++pixel) {
    // The mirror repeats the last pixel, but not the first.
    stencil.push_back({pixel < length ? std::abs(pixel) : 2 * length - 1 - pixel,
                       cubic_weight(std::abs(position - static_cast<double>(pixel)))});
  }
  return stencil;
}

// Each quotient is taken last, so that an exact half stays one, and goes to the even side.
std::array<Index, 2> scaled_extents(const PicturePlacement& placement, std::array<Index, 2> source) {
  if (placement.resize == PicturePlacement::Resize::none) return source;
  const auto product = [&](int from, int to) {
    return static_cast<double>(source[from]) * static_cast<double>(placement.target[to]);
  };
  const bool height_needs_more = product(1, 0) > product(0, 1);
  const int fitted = height_needs_more == (placement.resize == PicturePlacement::Resize::cover) ? 0 : 1;
  std::array<Index, 2> scaled = placement.target;
  const double other = product(1 - fitted, fitted) / static_cast<double>(source[fitted]);
  scaled[1 - fitted] = std::max<Index>(std::llrint(other), 1);
  return scaled;
}

PlacedAxis place_axis(const PicturePlacement& placement, int axis, Index source, Index scaled) {
  const Index target = placement.target[axis];
  const Index offset = placement.offset[axis];
  Index shift = offset;
  if (placement.anchor[axis] == PicturePlacement::Anchor::centre) shift += scaled / 2 - target / 2;
  if (placement.anchor[axis] == PicturePlacement::Anchor::end) shift += scaled - target;
  PlacedAxis placed{std::max<Index>(-shift, 0)};
  Index end = std::min(target, scaled - shift);
  if (placement.resize != PicturePlacement::Resize::none) {
    placed.first = std::max(placed.first, -offset);
    end = std::min(end, target - offset);
  }
  const auto last = static_cast<double>(source - 1);
  for (Index i = placed.first + shift; i < end + shift; ++i) {
    auto position = static_cast<double>(i);
    if (scaled != source && i > 0) position = std::min(position * last / static_cast<double>(scaled - 1), last);
    placed.stencils.push_back(stencil_at(position, source, placement.interpolation));
  }
  return placed;
}

}  // namespace

Picture Picture::of(const Image& image, Index features) {
  Picture picture{image.height, image.width, features, std::vector<float>(image.height * image.width * features)};
  for (Index i = 0; i < image.height * image.width; ++i) {
    Pixel pixel{};
    for (Index c = 0; c < image.channels; ++c) pixel[c] = image.values[i * image.channels + c] / double{Image::full};
    convert_pixel(pixel, image.channels, features, {0.30, 0.59, 0.11}, &picture.values[i * features]);
  }
  return picture;
}

void Picture::paste(const Picture& piece, std::array<Index, 2> corner) {
  const Index left = std::max<Index>(corner[1], 0);
  const Index right = std::min(corner[1] + piece.width, width);
  if (left >= right) return;
  for (Index y = std::max<Index>(corner[0], 0); y < std::min(corner[0] + piece.height, height); ++y) {
    std::copy_n(&piece.values[((y - corner[0]) * piece.width + left - corner[1]) * features], (right - left) * features,
                &values[(y * width + left) * features]);
  }
}

void Picture::flip(int axis) {
  const Index unit = axis == 0 ? width * features : features;
  const Index count = axis == 0 ? height : width;
  for (auto start = values.begin(); start != values.end(); start += unit * count) {
    for (Index i = 0; i < count / 2; ++i)
      std::swap_ranges(start + i * unit, start + (i + 1) * unit, start + (count - 1 - i) * unit);
  }
}

PicturePlacement::Piece PicturePlacement::cut(const Picture& source) const {
  const std::array<Index, 2> scaled = scaled_extents(*this, {source.height, source.width});
  const PlacedAxis rows = place_axis(*this, 0, source.height, scaled[0]);
  const PlacedAxis columns = place_axis(*this, 1, source.width, scaled[1]);
  Piece piece{{std::ssize(rows.stencils), std::ssize(columns.stencils), source.features}, {rows.first, columns.first}};
  Picture& shown = piece.picture;
  shown.values.resize(shown.height * shown.width * shown.features);
  if (shown.values.empty()) return piece;
  if (resize == Resize::none) {
    shown.paste(source, {-rows.stencils[0][0].pixel, -columns.stencils[0][0].pixel});
    return piece;
  }
  float* out = shown.values.data();
  resample(source.values.data(), source.width, source.features, rows.stencils, columns.stencils,
           [&out](Index /*y*/, Index /*x*/, std::span<const double> sums) {
             for (const double sum : sums) *out++ = static_cast<float>(sum);
           });
  return piece;
}

}  // namespace gsyn
