#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "files/formats/file.hpp"

namespace gsyn {

/// What a zip archive states of one member.
struct ZipEntry {
  std::string name;
  bool is_encrypted = false;
  int method = 0;
  std::uint32_t checksum = 0;
  Index size = 0;
  Index stored_size = 0;
  Index header = 0;  ///< where its own header lies
};

/// The first thousand members. Both functions throw InputErrors that name the archive.
std::vector<ZipEntry> zip_directory(const InputFile& archive);
/// Where the member's stored bytes start. All of them lie within the archive.
Index start_of(const InputFile& archive, const ZipEntry& entry);

}  // namespace gsyn
