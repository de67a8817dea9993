#pragma once

#include <cstdint>
#include <span>

#include "files/formats/npy_header.hpp"

namespace gsyn {

/// Converts numbers of one of NumPy's types, which lie `stride` bytes apart. Just one of the two is set, or none for a
/// type that is no boolean, integer or float of up to 8 bytes. A uint64 from 2^63 on becomes negative.
struct StoredNumbers {
  void (*to_integers)(const std::uint8_t* first, Index stride, std::span<Index> out) = nullptr;
  void (*to_reals)(const std::uint8_t* first, Index stride, std::span<double> out) = nullptr;

  static StoredNumbers of(const NpyField& field);
};

/// The items of an array of numbers.
NpyField as_field(const NpyHeader& header, std::string name);

}  // namespace gsyn
