#pragma once

// Cameras store the sensor's rows, and note how they were held.

#include "files/images/image.hpp"

namespace gsyn {

/// From 1 to 8. It is 1, which is upright, where the segment does not say.
int exif_orientation(std::span<const std::uint8_t> segment);
Image upright(const Image& image, int orientation);

}  // namespace gsyn
