#include "frontends/petavision/saved_column.hpp"

#include <fmt/format.h>

#include "core/text.hpp"
#include "files/formats/pvp_reader.hpp"
#include "model/patch_order.hpp"

namespace gsyn::pv {

Index count_frames(const std::filesystem::path& path, const std::vector<Index>& shape) {
  const PvpHeader found = PvpReader(path).header();
  if (!found.has_weights() && found.frames > 0 && std::vector{found.ny, found.nx, found.nf} == shape)
    return found.frames;
  throw InputError(fmt::format("{} has {} frames of {} with ny, nx and nf of {}, expected activity of {}",
                               quote(path.string()), found.frames, found.description(),
                               format_list(std::vector{found.ny, found.nx, found.nf}), format_list(shape)));
}

SavedColumn::SavedColumn(const std::filesystem::path& folder) {
  const auto is_there = [](const std::filesystem::path& path) {
    std::error_code unreadable;
    return exists(path, unreadable);
  };
  const auto block = [&folder](Index element, Index row, Index column) {
    return folder / fmt::format("block_col{}row{}elem{}", column, row, element);
  };
  if (!is_there(folder)) throw InputError("there is no folder " + quote(folder.string()));
  if (is_there(folder / "timeinfo.bin") || !is_there(block(0, 0, 0))) {
    blocks_ = {folder};
  } else {
    while (is_there(block(0, rows_, 0))) ++rows_;
    while (is_there(block(0, 0, columns_))) ++columns_;
    for (Index element = 0; is_there(block(element, 0, 0)); ++element) {
      for (Index i = 0; i < rows_ * columns_; ++i) blocks_.push_back(block(element, i / columns_, i % columns_));
    }
  }
  for (const std::filesystem::path& path : blocks_) {
    if (!is_there(path / "timeinfo.bin"))
      throw InputError(quote(path.string()) +
                       " has no timeinfo.bin; expected a complete checkpoint, such as Checkpoints/Checkpoint100");
  }
}

SavedColumn::Read SavedColumn::activity(const std::string& name, const std::vector<Index>& shape) const {
  // Each block has the whole of a broadcast layer.
  const Index rows = shape[1] > 1 ? rows_ : 1;
  const Index columns = shape[2] > 1 ? columns_ : 1;
  const std::vector tile{ceil_div(shape[1], rows), ceil_div(shape[2], columns), shape[3]};
  if (tile[0] * rows != shape[1] || tile[1] * columns != shape[2])
    throw InputError(fmt::format("the checkpoint's {} by {} blocks do not divide this layer", rows, columns));
  const Index frames = count_frames(file(name), tile);
  for (const std::filesystem::path& block : blocks_) {
    if (count_frames(block / name, tile) != frames)
      throw InputError(quote((block / name).string()) + " has another number of frames than the first block");
  }
  return [=, *this] {
    std::vector<float> all(checked_count(shape));
    std::vector<float> frame(checked_count(tile));
    const Index line = tile[1] * tile[2];
    for (Index b = 0; b < shape[0]; ++b) {
      const Index first_block = b / frames * rows_ * columns_ % std::ssize(blocks_);
      for (Index i = 0; i < rows * columns; ++i) {
        const auto [row, column] = std::div(i, columns);
        PvpReader(blocks_[first_block + row * columns_ + column] / name).read(b % frames, frame.data());
        for (Index y = 0; y < tile[0]; ++y)
          std::copy_n(&frame[y * line], line, &all[((b * shape[1] + row * tile[0] + y) * columns + column) * line]);
      }
    }
    return all;
  };
}

SavedColumn::Read SavedColumn::patches(const std::string& name, const PatchGeometry& geometry, Index arbors) const {
  if (geometry.shared || rows_ * columns_ == 1) return patch_file(file(name), geometry, arbors, 0);
  PatchGeometry tile = geometry;
  for (const auto& [axis, parts] : {std::pair(&tile.y, rows_), {&tile.x, columns_}}) {
    if (axis->pre % (parts * axis->stride) != 0)
      throw InputError("non-shared weights are not supported where the checkpoint's blocks do not divide both layers");
    axis->pre /= parts;
  }
  std::vector<Read> parts;
  for (const std::filesystem::path& block : std::span(blocks_).first(rows_ * columns_))
    parts.push_back(patch_file(block / name, tile, arbors, 0));
  // Patches near a seam are in both blocks, and each has the entries that feed its own neurons.
  return [=, columns = columns_] {
    std::vector<float> all(arbors * geometry.patches() * geometry.entries());
    const std::vector<std::uint8_t> live = live_entries(tile);
    for (Index part = 0; part < std::ssize(parts); ++part) {
      const std::vector<float> values = parts[part]();
      for (Index i = 0; i < std::ssize(values); ++i) {
        if (live[i % std::ssize(live)] == 0) continue;
        const auto [patch, entry] = std::div(i, tile.entries());
        Dims pre = tile.pre_of(patch % tile.patches());
        pre.y += part / columns * tile.y.pre;
        pre.x += part % columns * tile.x.pre;
        all[(patch / tile.patches() * geometry.patches() + geometry.patch_of(pre)) * tile.entries() + entry] =
            values[i];
      }
    }
    return all;
  };
}

std::vector<Index> SavedColumn::numbers(const std::string& name, Index batch) const {
  std::vector<Index> all;
  for (std::size_t block = 0; block < blocks_.size(); block += rows_ * columns_) {
    const InputFile saved(blocks_[block] / name);
    std::vector<std::int32_t> own(std::min(saved.size() / Index{sizeof(std::int32_t)}, batch - std::ssize(all)));
    saved.read_at(0, std::as_writable_bytes(std::span(own)));
    all.insert(all.end(), own.begin(), own.end());
  }
  if (std::ssize(all) < batch || std::ranges::min(all) < 0)
    throw InputError(
        fmt::format("{} lacks a frame's number for each of {} batch elements", quote(file(name).string()), batch));
  return all;
}

}  // namespace gsyn::pv
