#include "formats/npy_reader.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "core/element.hpp"

namespace gsyn {
namespace {

constexpr Index read_bytes = Index{1} << 20;
constexpr Index gathered_bytes = Index{32} << 20;
constexpr Index page_bytes = 4096;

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

template <class Number>
void NpyReader::read_values(Index first, Index count, Number* out) {
  if (!header_.fortran_order) {
    const Index items_at_once = read_bytes / header_.item_bytes;
    for (Index done = 0; done < count; done += items_at_once) {
      const Index items = std::min(items_at_once, count - done);
      read_items(first + done, items);
      decode(0, items, out + done, 1);
    }
    return;
  }
  for (const Index end = first + count; first < end;) {
    const Index row = first / row_length_;
    if (row < first_gathered_ || row >= first_gathered_ + gathered_rows_) gather_fortran_rows(row);
    for (Index i = first - first_gathered_ * row_length_; i < std::ssize(gathered_) && first < end;
         ++i, ++first, ++out) {
      *out = static_cast<Number>(gathered_[i]);
      overflowed_ = overflowed_ || (std::isinf(*out) && !std::isinf(gathered_[i]));
    }
  }
}

template void NpyReader::read_values(Index first, Index count, float* out);
template void NpyReader::read_values(Index first, Index count, double* out);

void NpyReader::read_items(Index first, Index count) {
  raw_.resize(count * header_.item_bytes);
  file_.read_at(header_.data_offset + first * header_.item_bytes, raw_);
}

template <class Number>
void NpyReader::decode(Index first_item, Index count, Number* out, Index out_step) {
  int overflows = 0;
  const auto decode_as = [&, swapped = header_.swapped, scale = scale_](auto item) {
    const std::byte* stored = &raw_[first_item * sizeof(item)];
    for (Index i = 0; i < count; ++i, stored += sizeof(item)) {
      std::array<std::byte, sizeof(item)> bytes{};
      std::memcpy(bytes.data(), stored, sizeof(item));
      if (swapped) std::reverse(bytes.begin(), bytes.end());
      std::memcpy(&item, bytes.data(), sizeof(item));
      const auto exact = static_cast<double>(item);
      const auto rounded = static_cast<Number>(exact * scale);
      overflows |= static_cast<int>(std::isinf(rounded) && !std::isinf(exact));
      out[i * out_step] = rounded;
    }
  };
  const Index bytes = header_.item_bytes;
  if (header_.kind == 'b') decode_as(Flag{});
  if (header_.kind == 'i') with_type_of_size<std::int8_t, std::int16_t, std::int32_t, std::int64_t>(bytes, decode_as);
  if (header_.kind == 'u')
    with_type_of_size<std::uint8_t, std::uint16_t, std::uint32_t, std::uint64_t>(bytes, decode_as);
  if (header_.kind == 'f') with_type_of_size<Float16, float, double, long double>(bytes, decode_as);
  overflowed_ = overflowed_ || overflows != 0;
}

// The file is a run of columns, each of which holds one position of every row.
void NpyReader::gather_fortran_rows(Index first) {
  first_gathered_ = first;
  gathered_rows_ = std::min(rows() - first, ceil_div(gathered_bytes, row_length_ * Index{sizeof(double)}));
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
