#include "files/images/fit.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace gsyn {
namespace {

// ITU-R BT.601
constexpr std::array luma{0.299, 0.587, 0.114};

// The source pixels that make one pixel of the result.
struct Taps {
  Index first = 0;
  std::vector<double> weights;
};

// A triangle filter. It is widened where the image shrinks, so that fine detail does not alias.
std::vector<Taps> axis_taps(Index source, Index resized, Index target, double position) {
  const double step = static_cast<double>(source) / static_cast<double>(resized);
  const double radius = std::max(step, 1.0);
  const Index spare = std::abs(resized - target);
  const Index before = std::min(static_cast<Index>(position * static_cast<double>(spare + 1)), spare);
  std::vector<Taps> all(target);
  for (Index i = 0; i < target; ++i) {
    const Index at = resized > target ? i + before : i - before;
    if (at < 0 || at >= resized) continue;
    const double centre = (static_cast<double>(at) + 0.5) * step - 0.5;
    Taps& taps = all[i];
    taps.first = std::max<Index>(static_cast<Index>(std::floor(centre - radius)) + 1, 0);
    for (Index j = taps.first; j < source && static_cast<double>(j) < centre + radius; ++j)
      taps.weights.push_back(1 - std::abs(static_cast<double>(j) - centre) / radius);
    const double sum = std::accumulate(taps.weights.begin(), taps.weights.end(), 0.0);
    for (double& weight : taps.weights) weight /= sum;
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
  const std::vector<Taps> rows = axis_taps(image.height, size[0], height, position[0]);
  const std::vector<Taps> columns = axis_taps(image.width, size[1], width, position[1]);
  std::fill_n(out, height * width * channels, 0.0F);
  // Sums are in double, so that a flat image stays flat, and normalising finds no ripple to magnify.
  std::vector<double> line(image.width * image.channels);
  for (Index y = 0; y < height; ++y) {
    if (rows[y].weights.empty()) continue;
    std::ranges::fill(line, 0.0);
    const std::uint16_t* source = &image.values[rows[y].first * line.size()];
    for (const double weight : rows[y].weights) {
      for (double& sum : line) sum += weight * *source++;
    }
    for (Index x = 0; x < width; ++x) {
      if (columns[x].weights.empty()) continue;
      Pixel pixel{};
      const double* from = &line[columns[x].first * image.channels];
      for (const double weight : columns[x].weights) {
        for (Index c = 0; c < image.channels; ++c) pixel[c] += weight * *from++;
      }
      for (double& value : pixel) value /= Image::full;
      convert_pixel(pixel, image.channels, channels, luma, out + (y * width + x) * channels);
    }
  }
}

}  // namespace gsyn
