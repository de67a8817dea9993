#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "core/index.hpp"

namespace gsyn::report {

using Colour = std::array<std::uint8_t, 3>;

enum class Palette {
  ink,      ///< white to dark blue
  grey,     ///< black to white
  two_way,  ///< blue through white to red
};

/// The colours of a range of values. A value that is not finite is magenta.
struct Colours {
  Palette palette = Palette::ink;
  double least = 0;
  double most = 1;

  /// From 0 where no value is negative, with 0 in the middle where there are both signs, and else over the range.
  static Colours for_range(double least, double most);
  /// Where a value lies in the range, from 0 to 1.
  double share(double value) const;
  Colour of(double value) const;
};

struct Picture {
  Index height = 0;
  Index width = 0;
  std::vector<Colour> pixels;

  Picture(Index rows, Index columns, Colour ground = {255, 255, 255})
      : height(rows), width(columns), pixels(rows * columns, ground) {}
  Colour& at(Index y, Index x) { return pixels[y * width + x]; }
  /// As a PNG file within a URL.
  std::string data_url() const;
};

}  // namespace gsyn::report
