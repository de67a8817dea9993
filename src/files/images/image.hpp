#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <span>
#include <vector>

#include "core/index.hpp"
#include "files/formats/data_files.hpp"

namespace gsyn {

/// Pixels as the file has them, without gamma or colour profiles.
struct Image {
  static constexpr Index most_pixels = Index{1} << 27;
  static constexpr float full = 65535;

  Index height = 0;
  Index width = 0;
  Index channels = 0;                 ///< grey, grey and alpha, RGB or RGBA
  std::vector<std::uint16_t> values;  ///< row by row from the top

  /// Throws InputError where there would be too many.
  void set_size(Index new_height, Index new_width, Index new_channels);
};

/// The first few of grey and alpha, or of red, green, blue and alpha.
using Pixel = std::array<double, 4>;

/// Writes a pixel of `from` channels as one of `to`. `luma` has the shares of the three colours in grey.
inline void convert_pixel(const Pixel& pixel, Index from, Index to, const std::array<double, 3>& luma, float* out) {
  const bool has_colour = from >= 3;
  if (to >= 3) {
    for (int c = 0; c < 3; ++c) out[c] = static_cast<float>(pixel[has_colour ? c : 0]);
  } else {
    out[0] = static_cast<float>(has_colour ? luma[0] * pixel[0] + luma[1] * pixel[1] + luma[2] * pixel[2] : pixel[0]);
  }
  if (to % 2 == 0) out[to - 1] = from % 2 == 0 ? static_cast<float>(pixel[from - 1]) : 1;
}

/// Reads a PNG or a JPEG, whatever its name. Whatever is wrong with it is an InputError that names the file.
Image read_image(const DataFiles& files, std::size_t i);

Image decode_png(std::span<const std::uint8_t> bytes);
/// Turns the image upright as its EXIF data says.
Image decode_jpeg(std::span<const std::uint8_t> bytes);

}  // namespace gsyn
