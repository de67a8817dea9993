#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "core/index.hpp"

namespace gsyn {

/// Unpacks LZ4 or Zstd frames that lie in memory, one after another.
class Unpacker {
 public:
  enum class Method { lz4, zstd };

  explicit Unpacker(Method method);

  /// The bytes last until the next call. The InputError for a frame that is damaged, or has more than `most` bytes,
  /// has no subject.
  std::span<const std::uint8_t> unpack(std::span<const std::uint8_t> frame, Index most);

 private:
  struct Progress {
    std::size_t read;
    std::size_t written;
    bool has_ended;
  };

  std::function<Progress(std::span<const std::uint8_t> from, std::span<std::uint8_t> into)> step_;
  std::vector<std::uint8_t> bytes_;
};

}  // namespace gsyn
