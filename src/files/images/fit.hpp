#pragma once

#include <array>

#include "files/images/image.hpp"

namespace gsyn {

/// How an image is brought to a layer's shape.
struct Fit {
  enum class Resize { cover, contain, stretch, none };

  Resize resize = Resize::cover;
  Index height = 1;
  Index width = 1;
  Index channels = 1;

  /// Writes values from 0 to 1, and 0 where the image does not reach. Along y and x, `position` is the share of the
  /// difference in size that lies before the image.
  void apply(const Image& image, std::array<double, 2> position, float* out) const;
};

}  // namespace gsyn
