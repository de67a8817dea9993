#pragma once

#include <vector>

#include "formats/npy_header.hpp"

namespace gsyn {

/// Streams rows of float or Index to a .npy file. The file is a valid array at all times, with the rows up to the last
/// flush.
template <class Number = float>
class NpyWriter {
 public:
  NpyWriter(OutputFile file, std::vector<Index> row_shape) : file_(std::move(file)), shape_(std::move(row_shape)) {
    shape_.insert(shape_.begin(), 0);
    file_.append(format_npy_header(shape_, type));
    flush();
  }

  void append(Index rows, std::span<const Number> values) {
    file_.append(std::as_bytes(values));
    shape_.front() += rows;
  }

  void flush() { file_.rewrite_start(format_npy_header(shape_, type)); }

  void close() {
    flush();
    file_.close();
  }

  const std::vector<Index>& shape() const { return shape_; }

 private:
  static constexpr std::string_view type = std::is_same_v<Number, float> ? "f4" : "i8";

  OutputFile file_;
  std::vector<Index> shape_;
};

}  // namespace gsyn
