// A collection starts with "GCOL", its version, 3 spare bytes and its size. An object in it starts with its number in
// 2 bytes, 6 other bytes and its size, and is padded to a multiple of 8. Sizes have 8 bytes, and all is little-endian.

#include "files/formats/hdf5_rows.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <limits>

#include "core/error.hpp"
#include "files/formats/byte_cursor.hpp"

namespace gsyn {
namespace {

using HeapHeader = std::array<std::uint8_t, 16>;

// It stops at a size that no file has, so that sums cannot overflow.
Index number_in(const HeapHeader& bytes, int first, int count) {
  const std::uint64_t number = little_endian(&bytes[first], count);
  return static_cast<Index>(std::min<std::uint64_t>(number, std::numeric_limits<Index>::max() / 4));
}

}  // namespace

Index Hdf5Rows::length_of(Index row) const { return number_in(references[row], 0, 4); }

std::vector<std::uint8_t> Hdf5Rows::read(Index row) const {
  constexpr Index header_bytes = sizeof(HeapHeader);
  const Index bytes = length_of(row) * item_bytes;
  if (bytes == 0) return {};
  const auto require = [&](bool holds) {
    if (!holds) throw InputError(fmt::format("the file is damaged: it lacks a row of {} numbers", length_of(row)));
  };
  // A collection of short rows has thousands of objects, whose headers then take one read.
  ByteCursor cursor(file);
  const auto header_at = [&](Index position, Index end) {
    require(position + header_bytes <= end);
    HeapHeader header{};
    cursor.skip(position - cursor.position());
    std::copy_n(cursor.take(header_bytes), header_bytes, header.begin());
    return header;
  };
  const Index file_bytes = file.size();
  const Index start = base_address + number_in(references[row], 4, 8);
  const HeapHeader collection = header_at(start, file_bytes);
  const Index end = start + number_in(collection, 8, 8);
  require(std::ranges::equal(std::span(collection).first(5), std::string_view("GCOL\1")) && end <= file_bytes);
  for (Index position = start + header_bytes;;) {
    const HeapHeader object = header_at(position, end);
    const Index size = number_in(object, 8, 8);
    position += header_bytes;
    // Object 0 is the free space, which comes last.
    require(number_in(object, 0, 2) != 0 && position + size <= end);
    if (number_in(object, 0, 2) == number_in(references[row], 12, 4)) {
      require(size == bytes);
      const std::uint8_t* numbers = cursor.take(bytes);
      return {numbers, numbers + bytes};
    }
    position += round_up(size, 8);
  }
}

}  // namespace gsyn
