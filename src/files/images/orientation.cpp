#include "files/images/orientation.hpp"

#include <algorithm>
#include <string_view>

namespace gsyn {

int exif_orientation(std::span<const std::uint8_t> segment) {
  constexpr std::string_view signature("Exif\0\0", 6);
  constexpr Index orientation_tag = 0x0112;
  constexpr Index entry_bytes = 12;
  if (segment.size() <= signature.size() || !std::ranges::equal(signature, segment.first(signature.size()))) return 1;
  const std::span<const std::uint8_t> tiff = segment.subspan(signature.size());
  const auto number = [tiff](Index at, Index bytes) {
    Index value = 0;
    for (Index i = 0; i < bytes && at + bytes <= std::ssize(tiff); ++i)
      value = value << 8 | tiff[at + (tiff[0] == 'I' ? bytes - 1 - i : i)];
    return value;
  };
  const Index directory = number(4, 4);
  for (Index i = 0; i < number(directory, 2); ++i) {
    const Index entry = directory + 2 + i * entry_bytes;
    const Index value = number(entry + 8, 2);
    if (number(entry, 2) == orientation_tag && value >= 1 && value <= 8) return static_cast<int>(value);
  }
  return 1;
}

Image upright(const Image& image, int orientation) {
  const bool swaps = orientation >= 5;
  const bool flips_rows = orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
  const bool flips_columns = orientation == 2 || orientation == 3 || orientation >= 7;
  Image turned;
  turned.set_size(swaps ? image.width : image.height, swaps ? image.height : image.width, image.channels);
  for (Index row = 0; row < image.height; ++row) {
    for (Index column = 0; column < image.width; ++column) {
      const Index y = flips_rows ? image.height - 1 - row : row;
      const Index x = flips_columns ? image.width - 1 - column : column;
      std::copy_n(&image.values[(row * image.width + column) * image.channels], image.channels,
                  &turned.values[(swaps ? x * turned.width + y : y * turned.width + x) * image.channels]);
    }
  }
  return turned;
}

}  // namespace gsyn
