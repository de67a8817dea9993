#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <stdexcept>
#include <vector>

#include "files/formats/file.hpp"

namespace gsyn {

template <class Integer>
Integer little_endian(const std::uint8_t* bytes) {
  std::array<std::uint8_t, sizeof(Integer)> copy{};
  std::copy_n(bytes, copy.size(), copy.begin());
  if constexpr (std::endian::native == std::endian::big) std::ranges::reverse(copy);
  return std::bit_cast<Integer>(copy);
}

/// Of up to 8 bytes.
inline std::uint64_t little_endian(const std::uint8_t* bytes, int count) {
  std::array<std::uint8_t, sizeof(std::uint64_t)> padded{};
  std::copy_n(bytes, count, padded.begin());
  return little_endian<std::uint64_t>(padded.data());
}

template <class Unsigned>
Unsigned big_endian(const std::uint8_t* bytes) {
  Unsigned value = 0;
  for (std::size_t i = 0; i < sizeof value; ++i) value = value << 8U | bytes[i];
  return value;
}

/// Walks through a file, with few system calls. Its callers check `left` first.
class ByteCursor {
 public:
  explicit ByteCursor(const InputFile& file) : file_(&file), size_(file.size()) {}

  const InputFile& file() const { return *file_; }
  Index position() const { return position_; }
  Index left() const { return size_ - position_; }

  /// The bytes last until the next call.
  const std::uint8_t* take(Index count) {
    constexpr Index read_bytes = Index{1} << 16;
    const Index first = position_;
    skip(count);
    if (position_ > buffered_from_ + std::ssize(buffer_)) {
      buffered_from_ = first;
      buffer_.resize(std::min(std::max(count, read_bytes), size_ - first));
      file_->read_at(first, std::as_writable_bytes(std::span(buffer_)));
    }
    return buffer_.data() + (first - buffered_from_);
  }

  /// Up to so many of the next bytes, which stay the next. They last until the next call.
  std::string_view peek(Index most) {
    const Index count = std::min(most, left());
    const auto* bytes = reinterpret_cast<const char*>(take(count));
    position_ -= count;
    return {bytes, static_cast<std::size_t>(count)};
  }

  void skip(Index count) {
    if (count < 0 || count > left()) throw std::logic_error("a reader went past the end of its file");
    position_ += count;
  }

 private:
  const InputFile* file_;
  Index size_;
  Index position_ = 0;
  Index buffered_from_ = 0;
  std::vector<std::uint8_t> buffer_;
};

}  // namespace gsyn
