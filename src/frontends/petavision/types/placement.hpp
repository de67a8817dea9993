#pragma once

#include <array>
#include <vector>

#include "files/images/image.hpp"

namespace gsyn {

/// Values in [y][x][feature] order.
struct Picture {
  Index height = 0;
  Index width = 0;
  Index features = 0;
  std::vector<float> values{};

  /// Values from 0 to 1, as grey, grey and alpha, RGB or RGBA. Grey is 0.30 R + 0.59 G + 0.11 B.
  static Picture of(const Image& image, Index features);
  /// Copies what overlaps of `piece`, whose corner lies at `corner`.
  void paste(const Picture& piece, std::array<Index, 2> corner);
  /// Along y with 0, or along x with 1.
  void flip(int axis);
};

/// Where a picture lies on a target, by an anchor and an offset. Unlike a Fit it samples without smoothing, and keeps
/// the corners' centres in place. Pairs are y, x.
struct PicturePlacement {
  enum class Anchor { start, centre, end };
  enum class Resize { none, cover, contain };
  enum class Interpolation { bicubic, nearest };

  /// The part of the target that a picture reaches.
  struct Piece {
    Picture picture;
    std::array<Index, 2> corner;
  };

  std::array<Index, 2> target{1, 1};
  std::array<Anchor, 2> anchor{};
  /// The target shows what lies this much further on. What a resized picture had beyond the target does not come back.
  std::array<Index, 2> offset{};
  Resize resize = Resize::none;
  Interpolation interpolation = Interpolation::bicubic;

  Piece cut(const Picture& source) const;
};

}  // namespace gsyn
