#include "files/formats/npy_reader.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "core/element.hpp"
#include "files/formats/npy_fortran.hpp"

namespace gsyn {
namespace {

constexpr Index read_bytes = Index{1} << 20;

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
    : file_(std::make_shared<InputFile>(path)), header_(read_npy_header(*file_)), scale_(scale) {
  if (FortranItems::are_needed(header_)) fortran_ = std::make_shared<FortranItems>(file_, header_);
  // The header was checked against the file's size, which bounds the product unless an extent is 0.
  if (std::count(shape().begin(), shape().end(), 0) > 0) return;
  for (std::size_t axis = 1; axis < shape().size(); ++axis) row_length_ *= shape()[axis];
}

template <class Number>
void NpyReader::read_values(Index first, Index count, Number* out) {
  const Index items_at_once = read_bytes / header_.item_bytes;
  for (Index done = 0; done < count; done += items_at_once) {
    const Index items = std::min(items_at_once, count - done);
    raw_.resize(items * header_.item_bytes);
    if (fortran_) {
      fortran_->read(first + done, raw_);
    } else {
      file_->read_at(header_.data_offset + (first + done) * header_.item_bytes, raw_);
    }
    decode(items, out + done);
  }
}

template void NpyReader::read_values(Index first, Index count, float* out);
template void NpyReader::read_values(Index first, Index count, double* out);

template <class Number>
void NpyReader::decode(Index count, Number* out) {
  int overflows = 0;
  const auto decode_as = [&, swapped = header_.swapped, scale = scale_](auto item) {
    const std::byte* stored = raw_.data();
    for (Index i = 0; i < count; ++i, stored += sizeof(item)) {
      std::array<std::byte, sizeof(item)> bytes{};
      std::memcpy(bytes.data(), stored, sizeof(item));
      if (swapped) std::reverse(bytes.begin(), bytes.end());
      std::memcpy(&item, bytes.data(), sizeof(item));
      const auto exact = static_cast<double>(item);
      const auto rounded = static_cast<Number>(exact * scale);
      overflows |= static_cast<int>(std::isinf(rounded) && !std::isinf(exact));
      out[i] = rounded;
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

}  // namespace gsyn
