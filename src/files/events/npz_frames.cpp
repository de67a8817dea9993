#include "files/events/npz_frames.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "core/text.hpp"
#include "files/events/refusals.hpp"
#include "files/events/stored_numbers.hpp"
#include "files/formats/npz_array.hpp"

namespace gsyn {
namespace {

// The frames, the polarities, y and x.
using FrameAxes = std::array<Index, 4>;

FrameAxes checked_axes(const InputFile& file, const std::vector<Index>& shape, const Binning& binning) {
  const auto [height, width] = binning.sensor_extents();
  FrameAxes axes{};
  if (shape.size() == 2) axes = {shape[0], 1, 1, shape[1]};
  if (shape.size() == 3) axes = {shape[0], shape[1], 1, shape[2]};
  if (shape.size() == 4) std::ranges::copy(shape, axes.begin());
  if ((axes[1] != 2 && axes[1] != binning.polarities) || axes[2] != height || axes[3] != width) {
    const bool is_row = height == 1 && binning.polarities == 1;
    refuse_file(file, fmt::format("has frames of shape {}, expected [frames, {}{}]", format_list(shape),
                                  is_row ? "" : fmt::format("2, {}, ", height), width));
  }
  if (axes[0] > binning.frames.value_or(Binning::most_frames) && !(binning.frames && binning.trims)) {
    refuse_file(file, fmt::format("has {} frames, expected at most {}; raise the key frames, or set trim: true",
                                  axes[0], binning.frames.value_or(Binning::most_frames)));
  }
  return axes;
}

FrameAxes place_of_item(Index item, const FrameAxes& axes, bool fortran_order) {
  FrameAxes place{};
  for (std::size_t i = 0; i < axes.size(); ++i) {
    const std::size_t axis = fortran_order ? i : axes.size() - 1 - i;
    place[axis] = item % axes[axis];
    item /= axes[axis];
  }
  return place;
}

// Calls visit(item, value) for each value but 0.
template <class Visit>
void for_each_count(const InputFile& file, NpzArray& array, Index items, const Visit& visit) {
  constexpr Index items_at_once = 4096;
  const NpyField field = as_field(array.header(), "frames");
  const auto convert = StoredNumbers::of(field).to_reals;
  if (convert == nullptr)
    refuse_file(file, fmt::format("has frames of type {}; expected at most 8 bytes for a number", quote(field.type)));
  std::vector<double> values;
  for (Index first = 0; first < items; first += items_at_once) {
    values.resize(std::min(items_at_once, items - first));
    convert(array.take(std::ssize(values)), array.header().item_bytes, values);
    for (Index i = 0; i < std::ssize(values); ++i) {
      if (values[i] != 0) visit(first + i, values[i]);
    }
  }
  array.finish();
}

}  // namespace

BinnedEvents read_npz_frames(const InputFile& file, const Binning& binning) {
  if (std::ranges::count(NpzArray::names_in(file), "frames") == 0)
    refuse_file(file, "has no array 'frames'; events need a layer of type events, with bin_width or split_by");
  NpzArray array(file, "frames");
  const FrameAxes axes = checked_axes(file, array.header().shape, binning);
  const Index frames = std::min(axes[0], binning.frames.value_or(axes[0]));
  const Index file_bytes = file.size();
  BinnedEvents binned(frames, binning);
  Index kept = 0;
  for_each_count(file, array, axes[0] * axes[1] * axes[2] * axes[3], [&](Index item, double count) {
    const auto [frame, polarity, y, x] = place_of_item(item, axes, array.header().fortran_order);
    if (!(count > 0 && count <= 0x1p24))
      refuse_file(file, fmt::format("has {} in frame {}; expected counts of events, from 0 to 2^24", count, frame));
    if (frame >= frames) return;
    limit_unpacked_events(file, file_bytes, ++kept);
    binned.add_count(frame, binning.cell_of(x, y, polarity > 0), static_cast<float>(count));
  });
  return binned;
}

}  // namespace gsyn
