#pragma once

// Small images, cut from an array and laid side by side.

#include <string>
#include <vector>

#include "results/report/bins.hpp"
#include "results/report/picture.hpp"
#include "results/report/values.hpp"

namespace gsyn::report {

/// How an image with some channels lies in an array.
struct ImageLayout {
  Index height = 1;
  Index width = 1;
  Index channels = 1;
  bool channels_first = false;

  Index size() const { return height * width * channels; }
  bool is_colour() const { return channels == 3; }
};

struct Tile {
  Index height = 0;
  Index width = 0;
  std::vector<float> values;  ///< one plane, or three for red, green and blue
  Colours colours{};

  Summary summary() const;
};

/// One channel of the image that starts at `first`, or all three of a colour image. A side that is too long keeps one
/// pixel in so many.
Tile read_tile(Values& values, Index first, const ImageLayout& layout, Index channel, Index longest_side);

/// Tiles of one size in rows, enlarged to fill a figure. `what` describes the picture to those who cannot see it.
std::string draw(const std::vector<Tile>& tiles, Index columns, const std::string& what);

}  // namespace gsyn::report
