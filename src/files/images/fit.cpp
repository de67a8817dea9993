#include "files/images/fit.hpp"

#include <algorithm>
#include <cmath>

#include "files/images/resample.hpp"

namespace gsyn {
namespace {

// ITU-R BT.601
constexpr std::array luma{0.299, 0.587, 0.114};

// A triangle filter. It is widened where the image shrinks, so that fine detail does not alias.
Stencils stencils_of(Index source, Index resized, Index target, double position) {
  const double step = static_cast<double>(source) / static_cast<double>(resized);
  const double radius = std::max(step, 1.0);
  const Index spare = std::abs(resized - target);
  const Index before = std::min(static_cast<Index>(position * static_cast<double>(spare + 1)), spare);
  Stencils all(target);
  for (Index i = 0; i < target; ++i) {
    const Index at = resized > target ? i + before : i - before;
    if (at < 0 || at >= resized) continue;
    const double centre = (static_cast<double>(at) + 0.5) * step - 0.5;
    double sum = 0;
    for (Index j = std::max<Index>(static_cast<Index>(std::floor(centre - radius)) + 1, 0);
         j < source && static_cast<double>(j) < centre + radius; ++j)
      sum += all[i].emplace_back(PixelShare{j, 1 - std::abs(static_cast<double>(j) - centre) / radius}).weight;
    for (PixelShare& share : all[i]) share.weight /= sum;
  }
  return all;
}

std::array<Index, 2> resized_size(const Fit& fit, const Image& image) {
  if (fit.resize == Fit::Resize::none) return {image.height, image.width};
  if (fit.resize == Fit::Resize::stretch) return {fit.height, fit.width};
  const double by_height = static_cast<double>(fit.height) / static_cast<double>(image.height);
  const double by_width = static_cast<double>(fit.width) / static_cast<double>(image.width);
  const double factor =
      fit.resize == Fit::Resize::cover ? std::max(by_height, by_width) : std::min(by_height, by_width);
  const auto scaled = [factor](Index length) {
    return std::max<Index>(std::llround(factor * static_cast<double>(length)), 1);
  };
  return {scaled(image.height), scaled(image.width)};
}

}  // namespace

void Fit::apply(const Image& image, std::array<double, 2> position, float* out) const {
  const std::array<Index, 2> size = resized_size(*this, image);
  std::fill_n(out, height * width * channels, 0.0F);
  resample(image.values.data(), image.width, image.channels, stencils_of(image.height, size[0], height, position[0]),
           stencils_of(image.width, size[1], width, position[1]), [&](Index y, Index x, std::span<const double> sums) {
             Pixel pixel{};
             std::ranges::transform(sums, pixel.begin(), [](double sum) { return sum / Image::full; });
             convert_pixel(pixel, image.channels, channels, luma, out + (y * width + x) * channels);
           });
}

}  // namespace gsyn
