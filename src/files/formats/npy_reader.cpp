#include "files/formats/npy_reader.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "core/element.hpp"
#include "files/formats/gzip.hpp"
#include "files/formats/npy_fortran.hpp"

namespace gsyn {
namespace {

// They are still in the cache when they are converted.
constexpr Index read_bytes = Index{1} << 18;

struct Flag {
  std::uint8_t byte;

  operator float() const { return static_cast<float>(std::min<std::uint8_t>(byte, 1)); }
};

// Calls action(T{}) with the one of the types that has `bytes` bytes.
template <class... Types, class Action>
void with_type_of_size(Index bytes, const Action& action) {
  ((sizeof(Types) == bytes ? action(Types{}) : void()), ...);
}

template <class Item, class Number, class Convert>
void convert_items(const std::byte* stored, Index count, Number* out, const Convert& convert) {
  for (Index i = 0; i < count; ++i) {
    Item item{};
    std::memcpy(&item, stored + i * sizeof item, sizeof item);
    out[i] = convert(item);
  }
}

}  // namespace

NpyReader::NpyReader(const std::filesystem::path& path, double scale)
    : file_(open_unpacked(path).file), header_(read_npy_header(file_)), scale_(scale) {
  if (FortranItems::are_needed(header_)) fortran_ = std::make_shared<FortranItems>(file_, header_);
  // The header was checked against the file's size, which bounds the product unless an extent is 0.
  if (std::count(shape().begin(), shape().end(), 0) > 0) return;
  for (std::size_t axis = 1; axis < shape().size(); ++axis) row_length_ *= shape()[axis];
}

void NpyReader::read_items(Index first, std::span<std::byte> into) const {
  if (fortran_) return fortran_->read(first, into);
  file_.read_at(header_.data_offset + first * header_.item_bytes, into);
}

std::optional<std::uint8_t> NpyReader::byte_for(float value) const {
  const double item = std::round(value / scale_);
  const double least = header_.kind == 'i' ? -128 : 0;
  const double most = is_boolean() ? 1 : least + 255;
  if (header_.item_bytes != 1 || !(item >= least && item <= most) || static_cast<float>(item * scale_) != value)
    return std::nullopt;
  return static_cast<std::uint8_t>(static_cast<int>(item));
}

template <class Number>
void NpyReader::read_values(Index first, Index count, Number* out) {
  if (header_.kind == 'f' && header_.item_bytes == sizeof(Number) && !header_.swapped && scale_ == 1)
    return read_items(first, std::as_writable_bytes(std::span(out, count)));
  const Index items_at_once = read_bytes / header_.item_bytes;
  for (Index done = 0; done < count; done += items_at_once) {
    const Index items = std::min(items_at_once, count - done);
    raw_.resize(std::max<Index>(std::ssize(raw_), items * header_.item_bytes));
    read_items(first + done, std::span(raw_).first(items * header_.item_bytes));
    decode(items, out + done);
  }
}

template void NpyReader::read_values(Index first, Index count, float* out);
template void NpyReader::read_values(Index first, Index count, double* out);

template <class Number>
void NpyReader::decode(Index count, Number* out) {
  int overflows = 0;
  // Each case has a loop without branches, which is vectorised.
  const auto decode_as = [&, stored = raw_.data(), scale = scale_]<class Item>(Item /*type*/) {
    for (Index i = 0; header_.swapped && i < count; ++i)
      std::reverse(stored + i * sizeof(Item), stored + (i + 1) * sizeof(Item));
    if (sizeof(Item) <= 2 && scale == 1) {
      convert_items<Item>(stored, count, out, [](Item item) { return static_cast<float>(item); });
      return;
    }
    convert_items<Item>(stored, count, out,
                        [scale](Item item) { return static_cast<Number>(static_cast<double>(item) * scale); });
    int infinite = 0;
    for (Index i = 0; i < count; ++i) infinite |= std::abs(out[i]) > std::numeric_limits<Number>::max() ? 1 : 0;
    for (Index i = 0; infinite != 0 && i < count; ++i) {
      double exact = 0;
      convert_items<Item>(stored + i * sizeof(Item), 1, &exact, [](Item item) { return static_cast<double>(item); });
      overflows |= static_cast<int>(std::isinf(out[i]) && !std::isinf(exact));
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
