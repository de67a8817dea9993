#pragma once

#include <vector>

#include "files/formats/npy_header.hpp"

namespace gsyn {

/// Streams rows of float, double or Index to a .npy file. The file is a valid array at all times, with the rows up to
/// the last flush.
template <class Number = float>
class NpyWriter {
 public:
  NpyWriter(OutputFile file, std::vector<Index> row_shape)
      : file_(std::move(file)), row_length_(checked_count(row_shape)), shape_(std::move(row_shape)) {
    shape_.insert(shape_.begin(), 0);
    const std::string header = format_npy_header(shape_, type);
    header_bytes_ = std::ssize(header);
    if (file_.kept_bytes() == 0) file_.append(header);
    values_ = std::max<Index>(file_.kept_bytes() - header_bytes_, 0) / Index{sizeof(Number)};
    flush();
  }

  /// They need not end a row.
  void append(std::span<const Number> values) {
    file_.append(std::as_bytes(values));
    values_ += std::ssize(values);
  }

  /// Overwrites what was appended, from this many values before the end on.
  void replace(Index before_end, std::span<const Number> values) {
    file_.rewrite(header_bytes_ + (values_ - before_end) * Index{sizeof(Number)}, std::as_bytes(values));
  }

  void flush() {
    shape_.front() = row_length_ > 0 ? values_ / row_length_ : 0;
    file_.rewrite_start(format_npy_header(shape_, type));
  }

  void close() {
    flush();
    file_.close();
  }

  const std::vector<Index>& shape() const { return shape_; }

 private:
  static constexpr std::string_view type =
      std::is_same_v<Number, float> ? "f4" : (std::is_same_v<Number, double> ? "f8" : "i8");

  OutputFile file_;
  Index row_length_;
  std::vector<Index> shape_;
  Index header_bytes_ = 0;
  Index values_ = 0;
};

}  // namespace gsyn
