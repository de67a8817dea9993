#pragma once

#include <cstdint>
#include <span>

#include "files/events/event.hpp"
#include "files/formats/npy_header.hpp"

namespace gsyn {

/// Converts numbers of one of NumPy's types, which lie `stride` bytes apart. A uint64 from 2^63 on becomes negative.
struct StoredNumbers {
  /// Null for a type that is no boolean, integer or float of up to 8 bytes.
  void (*to_reals)(const std::uint8_t* first, Index stride, std::span<double> out) = nullptr;
  /// Null for floats too.
  void (*to_events)(const std::uint8_t* first, Index stride, std::span<CameraEvent>, Index CameraEvent::*) = nullptr;

  static StoredNumbers of(const NpyField& field);
};

/// The items of an array of numbers.
NpyField as_field(const NpyHeader& header, std::string name);

}  // namespace gsyn
