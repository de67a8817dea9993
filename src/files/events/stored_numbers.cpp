#include "files/events/stored_numbers.hpp"

#include <cstring>

#include "core/element.hpp"

namespace gsyn {
namespace {

template <class Stored, bool swapped>
Stored stored_at(const std::uint8_t* first) {
  std::array<std::uint8_t, sizeof(Stored)> bytes{};
  std::memcpy(bytes.data(), first, bytes.size());
  if constexpr (swapped) std::ranges::reverse(bytes);
  return std::bit_cast<Stored>(bytes);
}

template <class Stored, bool swapped>
StoredNumbers converters() {
  StoredNumbers made;
  made.to_reals = [](const std::uint8_t* first, Index stride, std::span<double> out) {
    for (Index i = 0; i < std::ssize(out); ++i) out[i] = stored_at<Stored, swapped>(first + i * stride);
  };
  if constexpr (std::is_integral_v<Stored>) {
    made.to_events = [](const std::uint8_t* first, Index stride, std::span<CameraEvent> out,
                        Index CameraEvent::*member) {
      // NOLINTNEXTLINE(bugprone-signed-char-misuse): it is a number
      for (Index i = 0; i < std::ssize(out); ++i) out[i].*member = stored_at<Stored, swapped>(first + i * stride);
    };
  }
  return made;
}

template <class Stored>
StoredNumbers numbers_in_order(bool swapped) {
  return swapped ? converters<Stored, true>() : converters<Stored, false>();
}

}  // namespace

StoredNumbers StoredNumbers::of(const NpyField& field) {
  if (field.type == "b1" || field.type == "u1") return numbers_in_order<std::uint8_t>(false);
  if (field.type == "i1") return numbers_in_order<std::int8_t>(false);
  if (field.type == "u2") return numbers_in_order<std::uint16_t>(field.swapped);
  if (field.type == "i2") return numbers_in_order<std::int16_t>(field.swapped);
  if (field.type == "u4") return numbers_in_order<std::uint32_t>(field.swapped);
  if (field.type == "i4") return numbers_in_order<std::int32_t>(field.swapped);
  if (field.type == "u8" || field.type == "i8") return numbers_in_order<std::int64_t>(field.swapped);
  if (field.type == "f2") return numbers_in_order<Float16>(field.swapped);
  if (field.type == "f4") return numbers_in_order<float>(field.swapped);
  return field.type == "f8" ? numbers_in_order<double>(field.swapped) : StoredNumbers{};
}

NpyField as_field(const NpyHeader& header, std::string name) {
  return {std::move(name), header.kind + std::to_string(header.item_bytes), header.swapped};
}

}  // namespace gsyn
