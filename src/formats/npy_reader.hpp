#pragma once

#include <vector>

#include "formats/npy_header.hpp"

namespace gsyn {

/// Reads a .npy array of any real type, byte order and memory order as float32 in C order, by rows of its first axis.
/// It keeps a bounded part of the file in memory, so the file may be of any size.
class NpyReader {
 public:
  /// Each value is multiplied by `scale` before it is rounded to float32.
  explicit NpyReader(const std::filesystem::path& path, double scale = 1);

  const std::vector<Index>& shape() const { return header_.shape; }
  Index rows() const { return shape().empty() ? 1 : shape().front(); }
  Index row_length() const { return row_length_; }

  void read_rows(Index first, Index count, float* out);
  /// Whether a finite value that was read has been too large for float32.
  bool overflowed() const { return overflowed_; }

  /// Calls visit(index in C order, value) for the whole array.
  template <class Visit>
  void for_each_value(const Visit& visit) {
    constexpr Index values_at_once = Index{1} << 18;
    const Index step = std::min(rows(), ceil_div(values_at_once, row_length_));
    std::vector<float> values(step * row_length_);
    for (Index first = 0; first < rows(); first += step) {
      const Index count = std::min(step, rows() - first);
      read_rows(first, count, values.data());
      for (Index i = 0; i < count * row_length_; ++i) visit(first * row_length_ + i, values[i]);
    }
  }

 private:
  void read_items(Index first, Index count);
  void decode(Index first_item, Index count, float* out, Index out_step);
  void gather_fortran_rows(Index first);
  Index column_position(Index column) const;

  InputFile file_;
  NpyHeader header_;
  double scale_;
  Index row_length_ = 1;
  bool overflowed_ = false;
  std::vector<std::byte> raw_;
  // In Fortran order a row is spread over the whole file, so many rows are gathered in one pass.
  std::vector<float> gathered_;
  Index first_gathered_ = 0;
  Index gathered_rows_ = 0;
};

}  // namespace gsyn
