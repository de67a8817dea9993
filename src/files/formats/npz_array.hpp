#pragma once

#include <cstdint>

#include "files/formats/npy_header.hpp"
#include "files/formats/zip_member.hpp"

namespace gsyn {

/// One array of numbers in a .npz file, read once in the order in which it is stored.
class NpzArray {
 public:
  NpzArray(const InputFile& file, const std::string& name);

  static std::vector<std::string> names_in(const InputFile& file);

  const NpyHeader& header() const { return header_; }
  /// The bytes of the next items, which last until the next call.
  const std::uint8_t* take(Index items);
  /// Once all items are taken, it checks them against their checksum.
  void finish() { member_.finish(); }

 private:
  ZipMember member_;
  NpyHeader header_;
  std::string buffer_;
  Index taken_ = 0;  // of the buffer
  Index unread_;     // of the member
};

}  // namespace gsyn
