#include "files/formats/npy_fortran.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cerrno>
#include <cmath>
#include <cstring>
#include <system_error>
#include <utility>

#include "core/environment.hpp"
#include "core/error.hpp"
#include "core/text.hpp"
#include "files/formats/nameless_file.hpp"

namespace gsyn {
namespace {

constexpr Index most_band_bytes = Index{16} << 20;

struct TransposedAxis {
  Index extent;
  Index from_stride;  // in bytes
  Index to_stride;
};

template <std::size_t bytes>
void copy_strided(const std::byte* from, std::byte* to, const TransposedAxis* axis, const TransposedAxis* last) {
  const auto [extent, from_stride, to_stride] = *axis;
  if (axis == last) {
    for (Index i = 0; i < extent; ++i) std::memcpy(to + i * to_stride, from + i * from_stride, bytes);
  } else {
    for (Index i = 0; i < extent; ++i) copy_strided<bytes>(from + i * from_stride, to + i * to_stride, axis + 1, last);
  }
}

// Halves the longest axis until both sides of a block fit in the cache.
template <std::size_t bytes>
void transpose_blocks(const std::byte* from, std::byte* to, std::vector<TransposedAxis> axes, Index count) {
  constexpr Index block_items = 8192;
  std::ranges::sort(axes, {}, &TransposedAxis::extent);
  if (count <= block_items) return copy_strided<bytes>(from, to, &axes.front(), &axes.back());
  const auto [extent, from_stride, to_stride] = axes.back();
  const Index half = extent / 2;
  axes.back().extent = half;
  transpose_blocks<bytes>(from, to, axes, count / extent * half);
  axes.back().extent = extent - half;
  transpose_blocks<bytes>(from + half * from_stride, to + half * to_stride, axes, count / extent * (extent - half));
}

// From a box in Fortran order to its place within a box in C order, which may be longer on the last axis.
void transpose_items(const std::byte* from, std::byte* to, const Box& box, const Box& within, Index item_bytes) {
  std::vector<TransposedAxis> axes;
  axes.reserve(box.extent.size());
  Index before = 1;
  Index after = within.count();
  for (std::size_t axis = 0; axis < box.extent.size(); ++axis) {
    after /= within.extent[axis];
    axes.push_back({box.extent[axis], before * item_bytes, after * item_bytes});
    before *= box.extent[axis];
  }
  to += (box.origin.back() - within.origin.back()) * item_bytes;
  constexpr std::array by_size{transpose_blocks<1>, transpose_blocks<2>, transpose_blocks<4>, transpose_blocks<8>,
                               transpose_blocks<16>};
  by_size.at(std::countr_zero(static_cast<std::size_t>(item_bytes)))(from, to, axes, box.count());
}

Box with_axes_reversed(Box box) {
  std::ranges::reverse(box.origin);
  std::ranges::reverse(box.extent);
  return box;
}

Extents without_ones(Extents shape) {
  std::erase(shape, 1);
  return shape;
}

// A block of at most side² items, whose contiguous stretches have about `side` items in either order.
Extents block_extents(const Extents& shape, Index side) {
  Extents block(shape.size(), 1);
  Index leading = side;
  Index trailing = side;
  for (std::size_t axis = 0, mirrored = shape.size() - 1; axis < shape.size(); ++axis, --mirrored) {
    block[axis] = std::max(block[axis], std::min(shape[axis], leading));
    block[mirrored] = std::max(block[mirrored], std::min(shape[mirrored], trailing));
    leading /= shape[axis];
    trailing /= shape[mirrored];
  }
  return block;
}

// Moves to the next block, and returns false after the last.
bool advance_block(Box& block, const Extents& shape) {
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    block.origin[axis] += block.extent[axis];
    if (block.origin[axis] < shape[axis]) return true;
    block.origin[axis] = 0;
  }
  return false;
}

// Not /tmp, which often lies in main memory.
std::string temporary_folder() {
  const std::string named = environment_variable("TMPDIR");
  return named.empty() ? "/var/tmp" : named;
}

void require_call(bool succeeded) {
  if (!succeeded) throw std::system_error(errno, std::generic_category());
}

std::unique_ptr<std::FILE, FileCloser> room_for(Index bytes) {
  if (std::filesystem::space(temporary_folder()).available < static_cast<std::uintmax_t>(bytes))
    throw std::system_error(std::make_error_code(std::errc::no_space_on_device));
  return nameless_file(temporary_folder());
}

// `transfer` is pread or pwrite, either of which may do a part only.
template <class Transfer>
void transfer_all(const Transfer& transfer, std::FILE* file, Index offset, std::span<std::byte> bytes) {
  while (!bytes.empty()) {
    const ssize_t count = transfer(fileno(file), bytes.data(), bytes.size(), offset);
    require_call(count > 0);
    bytes = bytes.subspan(count);
    offset += count;
  }
}

}  // namespace

FortranItems::FortranItems(InputFile file, const NpyHeader& header)
    : file_(std::move(file)),
      data_offset_(header.data_offset),
      item_bytes_(header.item_bytes),
      whole_(Box::all_of(without_ones(header.shape))),
      row_bytes_(whole_.count() / whole_.extent[0] * item_bytes_),
      band_rows_(std::min(most_band_bytes / row_bytes_, whole_.extent[0])) {}

bool FortranItems::are_needed(const NpyHeader& header) {
  return header.fortran_order && std::ranges::count(header.shape, 0) == 0 && without_ones(header.shape).size() > 1;
}

void FortranItems::read(Index first, std::span<std::byte> into) {
  const std::scoped_lock lock(mutex_);
  Index offset = first * item_bytes_;
  while (!into.empty() && !copy_) {
    if (offset < band_offset_ || offset >= band_offset_ + std::ssize(band_)) {
      if (!bands_pay()) break;
      load_band(offset / row_bytes_ / band_rows_);
    }
    const Index bytes = std::min(std::ssize(into), band_offset_ + std::ssize(band_) - offset);
    std::memcpy(into.data(), &band_[offset - band_offset_], bytes);
    into = into.subspan(bytes);
    offset += bytes;
    served_bytes_ += bytes;
  }
  if (into.empty()) return;
  try {
    if (!copy_) make_copy();
    transfer_all(pread, copy_.get(), offset, into);
  } catch (const std::system_error& error) {
    throw InputError(fmt::format(
        "{} is in Fortran order, and needs a temporary copy of {} in {}: {}. Set TMPDIR to another folder, or save "
        "numpy.ascontiguousarray of the array",
        quote(file_.path().string()), format_size(static_cast<double>(whole_.count() * item_bytes_)),
        quote(temporary_folder()), error.code().message()));
  }
}

// A band takes one read for each column, so it must not be thin, and a fair share of what is gathered must be used.
bool FortranItems::bands_pay() const {
  constexpr Index shortest_read = 256;
  constexpr Index most_waste = 16;
  if (band_rows_ == whole_.extent[0]) return true;
  return band_rows_ * item_bytes_ >= shortest_read && gathered_bytes_ <= most_band_bytes + most_waste * served_bytes_;
}

void FortranItems::gather(const Box& box, std::vector<std::byte>& stored, std::vector<std::byte>& reordered) const {
  reordered.resize(box.count() * item_bytes_);
  // In parts, so that not all items are in memory twice.
  constexpr Index parts = 8;
  const Index end = box.origin.back() + box.extent.back();
  for (Box part = box; part.origin.back() < end; part.origin.back() += part.extent.back()) {
    part.extent.back() = std::min(ceil_div(box.extent.back(), parts), end - part.origin.back());
    stored.resize(part.count() * item_bytes_);
    Index done = 0;
    for_each_stretch(with_axes_reversed(part), with_axes_reversed(whole_), [&](Index first, Index length) {
      file_.read_at(data_offset_ + first * item_bytes_, std::span(stored).subspan(done, length * item_bytes_));
      done += length * item_bytes_;
    });
    transpose_items(stored.data(), reordered.data(), part, box, item_bytes_);
  }
}

void FortranItems::load_band(Index band) {
  Box rows = whole_;
  rows.origin[0] = band * band_rows_;
  rows.extent[0] = band_rows_;
  std::vector<std::byte> stored;
  gather(rows.overlap(whole_), stored, band_);
  band_offset_ = rows.origin[0] * row_bytes_;
  gathered_bytes_ += std::ssize(band_);
}

void FortranItems::make_copy() {
  auto copy = room_for(whole_.count() * item_bytes_);
  std::vector<std::byte> stored;
  std::vector<std::byte> reordered = std::exchange(band_, {});
  const Index most_items = most_band_bytes / item_bytes_;
  const auto side = static_cast<Index>(std::sqrt(static_cast<double>(most_items)));
  Box block = Box::all_of(block_extents(whole_.extent, side));
  do {
    const Box part = block.overlap(whole_);
    gather(part, stored, reordered);
    Index done = 0;
    for_each_stretch(part, whole_, [&](Index first, Index length) {
      transfer_all(pwrite, copy.get(), first * item_bytes_, std::span(reordered).subspan(done, length * item_bytes_));
      done += length * item_bytes_;
    });
  } while (advance_block(block, whole_.extent));
  copy_ = std::move(copy);
}

}  // namespace gsyn
