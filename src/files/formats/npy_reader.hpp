#pragma once

#include <algorithm>
#include <utility>
#include <vector>

#include "files/formats/npy_header.hpp"

namespace gsyn {

class FortranItems;

/// Reads a .npy array of any real type, byte order and memory order in C order. Its rows are those of the first axis.
/// It keeps a bounded part of the file in memory, so the file may be of any size. A copy shares that part, and may
/// read on another thread.
class NpyReader {
 public:
  /// Each value is multiplied by `scale` before it is rounded to float32.
  explicit NpyReader(const std::filesystem::path& path, double scale = 1);

  const std::vector<Index>& shape() const { return header_.shape; }
  bool is_boolean() const { return header_.kind == 'b'; }
  /// From now on, an array in Fortran order is read as it lies in the file. Returns whether that changes anything.
  bool ignore_order() { return std::exchange(fortran_, nullptr) != nullptr; }
  Index rows() const { return shape().empty() ? 1 : shape().front(); }
  Index row_length() const { return row_length_; }

  /// Reads `count` values from the one at `first` in C order on, as float or double.
  template <class Number>
  void read_values(Index first, Index count, Number* out);
  void read_rows(Index first, Index count, float* out) { read_values(first * row_length_, count * row_length_, out); }
  /// The same without conversion.
  void read_items(Index first, std::span<std::byte> into) const;
  /// In an array of single bytes, one that is read as this value.
  std::optional<std::uint8_t> byte_for(float value) const;
  /// Whether a finite value that was read has been too large for float32.
  bool overflowed() const { return overflowed_; }

  /// Calls visit(index in C order, value) for the whole array.
  template <class Number = float, class Visit>
  void for_each_value(const Visit& visit) {
    constexpr Index values_at_once = Index{1} << 18;
    const Index total = std::ranges::count(shape(), 0) > 0 ? 0 : rows() * row_length_;
    std::vector<Number> values(std::min(total, values_at_once));
    for (Index first = 0; first < total; first += values_at_once) {
      const Index count = std::min(values_at_once, total - first);
      read_values(first, count, values.data());
      for (Index i = 0; i < count; ++i) visit(first + i, values[i]);
    }
  }

 private:
  template <class Number>
  void decode(Index count, Number* out);

  InputFile file_;
  NpyHeader header_;
  double scale_;
  Index row_length_ = 1;
  bool overflowed_ = false;
  std::vector<std::byte> raw_;
  std::shared_ptr<FortranItems> fortran_;
};

}  // namespace gsyn
