#pragma once

// A target gives one reader arbitrary bytes. An InputError is a fair answer, and any other exception is a finding.

#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <cstdint>
#include <filesystem>
#include <span>
#include <stdexcept>
#include <string>
#include <system_error>

#include "core/error.hpp"
#include "core/index.hpp"

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer chose the name
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size);

namespace gsyn::fuzz {

/// The values that a target reads of one input, at most. Only a sparse file can stand for more than it holds.
inline constexpr Index most_values = Index{1} << 16;

inline void require(bool holds, const char* what) {
  if (!holds) throw std::logic_error(what);
}

/// A file that has a path, and lies in memory.
class MemoryFile {
 public:
  explicit MemoryFile(std::span<const std::uint8_t> bytes = {}) : descriptor_(memfd_create("fuzz", MFD_CLOEXEC)) {
    if (descriptor_ < 0 || (!bytes.empty() && write(descriptor_, bytes.data(), bytes.size()) != std::ssize(bytes)))
      throw std::system_error(errno, std::generic_category(), "cannot make a file in memory");
  }
  MemoryFile(const MemoryFile&) = delete;
  MemoryFile& operator=(const MemoryFile&) = delete;
  ~MemoryFile() { close(descriptor_); }

  std::filesystem::path path() const { return "/proc/self/fd/" + std::to_string(descriptor_); }

 private:
  int descriptor_;
};

}  // namespace gsyn::fuzz
