#include "formats/npy_reader.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

namespace gsyn {
namespace {

constexpr Index read_bytes = Index{1} << 20;
constexpr Index gathered_bytes = Index{32} << 20;
constexpr Index page_bytes = 4096;

struct Half {
  std::uint16_t bits;

  explicit operator double() const {
    const auto exponent = static_cast<int>((bits & 0x7C00U) >> 10U);
    const auto fraction = static_cast<int>(bits & 0x3FFU);
    double size = exponent == 0 ? std::ldexp(fraction, -24) : std::ldexp(fraction + 1024, exponent - 25);
    if (exponent == 31) size = fraction == 0 ? HUGE_VAL : std::numeric_limits<double>::quiet_NaN();
    return (bits & 0x8000U) != 0 ? -size : size;
  }
};

struct Flag {
  std::uint8_t byte;

  explicit operator double() const { return byte != 0 ? 1 : 0; }
};

// Calls action(T{}) with the one of the types that has `bytes` bytes.
template <class... Types, class Action>
void with_type_of_size(Index bytes, const Action& action) {
  ((sizeof(Types) == bytes ? action(Types{}) : void()), ...);
}

}  // namespace

NpyReader::NpyReader(const std::filesystem::path& path, double scale)
    : file_(path), header_(read_npy_header(file_)), scale_(scale) {
  // The header was checked against the file's size, which bounds the product unless an extent is 0.
  if (std::count(shape().begin(), shape().end(), 0) > 0) return;
  for (std::size_t axis = 1; axis < shape().size(); ++axis) row_length_ *= shape()[axis];
}

void NpyReader::read_rows(Index first, Index count, float* out) {
  if (!header_.fortran_order) {
    const Index items_at_once = read_bytes / header_.item_bytes;
    for (Index done = 0; done < count * row_length_; done += items_at_once) {
      const Index items = std::min(items_at_once, count * row_length_ - done);
      read_items(first * row_length_ + done, items);
      decode(0, items, out + done, 1);
    }
    return;
  }
  for (Index row = first; row < first + count; ++row, out += row_length_) {
    if (row < first_gathered_ || row >= first_gathered_ + gathered_rows_) gather_fortran_rows(row);
    std::copy_n(&gathered_[(row - first_gathered_) * row_length_], row_length_, out);
  }
}

void NpyReader::read_items(Index first, Index count) {
  raw_.resize(count * header_.item_bytes);
  file_.read_at(header_.data_offset + first * header_.item_bytes, raw_);
}

void NpyReader::decode(Index first_item, Index count, float* out, Index out_step) {
  int overflows = 0;
  const auto decode_as = [&, swapped = header_.swapped, scale = scale_](auto item) {
    const std::byte* stored = &raw_[first_item * sizeof(item)];
    for (Index i = 0; i < count; ++i, stored += sizeof(item)) {
      std::array<std::byte, sizeof(item)> bytes{};
      std::memcpy(bytes.data(), stored, sizeof(item));
      if (swapped) std::reverse(bytes.begin(), bytes.end());
      std::memcpy(&item, bytes.data(), sizeof(item));
      const auto exact = static_cast<double>(item);
      const auto rounded = static_cast<float>(exact * scale);
      overflows |= static_cast<int>(std::isinf(rounded) && !std::isinf(exact));
      out[i * out_step] = rounded;
    }
  };
  const Index bytes = header_.item_bytes;
  if (header_.kind == 'b') decode_as(Flag{});
  if (header_.kind == 'i') with_type_of_size<std::int8_t, std::int16_t, std::int32_t, std::int64_t>(bytes, decode_as);
  if (header_.kind == 'u')
    with_type_of_size<std::uint8_t, std::uint16_t, std::uint32_t, std::uint64_t>(bytes, decode_as);
  if (header_.kind == 'f') with_type_of_size<Half, float, double, long double>(bytes, decode_as);
  overflowed_ = overflowed_ || overflows != 0;
}

// The file is a run of columns, each of which holds one position of every row.
void NpyReader::gather_fortran_rows(Index first) {
  first_gathered_ = first;
  gathered_rows_ = std::min(rows() - first, ceil_div(gathered_bytes, row_length_ * Index{sizeof(float)}));
  gathered_.resize(gathered_rows_ * row_length_);
  const Index column_bytes = rows() * header_.item_bytes;
  const Index columns_at_once = column_bytes <= page_bytes ? read_bytes / column_bytes : 1;
  for (Index column = 0; column < row_length_; column += columns_at_once) {
    const Index columns = std::min(columns_at_once, row_length_ - column);
    read_items(column * rows() + first, (columns - 1) * rows() + gathered_rows_);
    for (Index i = 0; i < columns; ++i) {
      decode(i * rows(), gathered_rows_, &gathered_[column_position(column + i)], row_length_);
    }
  }
}

Index NpyReader::column_position(Index column) const {
  Index position = 0;
  for (std::size_t axis = 1; axis < shape().size(); ++axis) {
    position = position * shape()[axis] + column % shape()[axis];
    column /= shape()[axis];
  }
  return position;
}

}  // namespace gsyn
