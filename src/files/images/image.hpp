#pragma once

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

/// Reads a PNG or a JPEG, whatever its name. Whatever is wrong with it is an InputError that names the file.
Image read_image(const DataFiles& files, std::size_t i);

Image decode_png(std::span<const std::uint8_t> bytes);
/// Turns the image upright as its EXIF data says.
Image decode_jpeg(std::span<const std::uint8_t> bytes);

}  // namespace gsyn
