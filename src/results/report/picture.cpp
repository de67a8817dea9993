#include "results/report/picture.hpp"

#include <png.h>
#include <yaml-cpp/binary.h>

#include <algorithm>
#include <cmath>
#include <span>
#include <stdexcept>

namespace gsyn::report {
namespace {

// In few shades, since those compress well.
Colour blend(std::span<const Colour> stops, double share) {
  constexpr double shades = 128;
  const double place = std::round(share * shades) / shades * static_cast<double>(stops.size() - 1);
  const std::size_t before = std::min(static_cast<std::size_t>(place), stops.size() - 2);
  Colour colour{};
  for (std::size_t i = 0; i < colour.size(); ++i) {
    colour[i] = static_cast<std::uint8_t>(
        std::lround(std::lerp(stops[before][i], stops[before + 1][i], place - static_cast<double>(before))));
  }
  return colour;
}

}  // namespace

Colours Colours::for_range(double least, double most) {
  if (least >= 0) return {Palette::ink, 0, most > 0 ? most : 1};
  if (most < 0) return {Palette::ink, least, most};
  const double size = std::max(-least, most);
  return {Palette::two_way, -size, size};
}

double Colours::share(double value) const {
  const double place = (value - least) / (most - least);
  return std::isfinite(place) ? std::clamp(place, 0.0, 1.0) : 0.5;
}

Colour Colours::of(double value) const {
  static constexpr std::array<Colour, 3> ink{{{255, 255, 255}, {74, 134, 200}, {12, 28, 72}}};
  static constexpr std::array<Colour, 2> grey{{{0, 0, 0}, {255, 255, 255}}};
  static constexpr std::array<Colour, 5> two_way{
      {{22, 66, 132}, {106, 162, 212}, {255, 255, 255}, {236, 138, 104}, {152, 24, 38}}};
  if (!std::isfinite(value)) return {255, 0, 255};
  if (palette == Palette::ink) return blend(ink, share(value));
  return palette == Palette::grey ? blend(grey, share(value)) : blend(two_way, share(value));
}

std::string Picture::data_url() const {
  png_image image{};
  image.version = PNG_IMAGE_VERSION;
  image.width = static_cast<png_uint_32>(width);
  image.height = static_cast<png_uint_32>(height);
  image.format = PNG_FORMAT_RGB;
  png_alloc_size_t bytes = PNG_IMAGE_PNG_SIZE_MAX(image);
  std::vector<unsigned char> file(bytes);
  if (png_image_write_to_memory(&image, file.data(), &bytes, 0, pixels.data(), 0, nullptr) == 0)
    throw std::runtime_error(std::string("cannot make a picture: ") + image.message);
  return "data:image/png;base64," + YAML::EncodeBase64(file.data(), bytes);
}

}  // namespace gsyn::report
