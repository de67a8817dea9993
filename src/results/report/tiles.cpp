#include "results/report/tiles.hpp"

#include <fmt/core.h>

#include "results/report/html.hpp"

namespace gsyn::report {
namespace {

Colour pixel_of(const Tile& tile, Index y, Index x) {
  const Index plane = tile.height * tile.width;
  const Index at = y * tile.width + x;
  if (std::ssize(tile.values) == plane) return tile.colours.of(tile.values[at]);
  Colour colour{};
  for (Index i = 0; i < std::ssize(colour); ++i)
    colour[i] = static_cast<std::uint8_t>(std::lround(255 * tile.colours.share(tile.values[i * plane + at])));
  return colour;
}

}  // namespace

Summary Tile::summary() const {
  Summary all;
  for (const float value : values) all.add(value);
  return all;
}

Tile read_tile(Values& values, Index first, const ImageLayout& layout, Index channel, Index longest_side) {
  const Index stride = ceil_div(std::max(layout.height, layout.width), longest_side);
  Tile tile{ceil_div(layout.height, stride), ceil_div(layout.width, stride), {}};
  for (Index c = channel; c < (layout.is_colour() ? layout.channels : channel + 1); ++c) {
    for (Index y = 0; y < layout.height; y += stride) {
      for (Index x = 0; x < layout.width; x += stride) {
        const Index cell = y * layout.width + x;
        tile.values.push_back(values.at(
            first + (layout.channels_first ? c * layout.height * layout.width + cell : cell * layout.channels + c)));
      }
    }
  }
  return tile;
}

std::string draw(const std::vector<Tile>& tiles, Index columns, const std::string& what) {
  constexpr Index room_across = 566;
  constexpr Index room_down = 400;
  const Index rows = ceil_div(std::ssize(tiles), columns);
  const Tile& any = tiles.front();
  // The lines between small kernels must not pass for their pixels' edges.
  const Index gap = any.width <= 8 && columns * any.width <= 96 ? 5 : 2;
  const Index zoom = std::clamp<Index>(
      std::min(((room_across - gap) / columns - gap) / any.width, ((room_down - gap) / rows - gap) / any.height), 1,
      24);
  const Index down = any.height * zoom + gap;
  const Index across = any.width * zoom + gap;
  const bool needs_dark_lines = gap > 2 && std::ssize(any.values) == any.height * any.width;
  Picture picture(rows * down + gap, columns * across + gap,
                  needs_dark_lines ? Colour{112, 123, 140} : Colour{214, 220, 229});
  for (Index i = 0; i < std::ssize(tiles); ++i) {
    for (Index y = 0; y < down - gap; ++y) {
      for (Index x = 0; x < across - gap; ++x)
        picture.at(i / columns * down + gap + y, i % columns * across + gap + x) =
            pixel_of(tiles[i], y / zoom, x / zoom);
    }
  }
  return fmt::format(R"(<img class="tiles" alt="{}" src="{}">)", escape(what), picture.data_url());
}

}  // namespace gsyn::report
