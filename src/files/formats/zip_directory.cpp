// A zip archive ends with a record that points to its list of members. Zip64, which NumPy writes, adds wider copies of
// the fields that are full.

#include "files/formats/zip_directory.hpp"

#include <algorithm>

#include "core/error.hpp"
#include "core/text.hpp"
#include "files/formats/byte_cursor.hpp"

namespace gsyn {
namespace {

[[noreturn]] void refuse_directory(const InputFile& archive) {
  throw InputError(quote(archive.path().string()) + " has a damaged list of members");
}

// Some bytes of an archive, whose fields are little-endian.
class ZipRecord {
 public:
  ZipRecord(const InputFile& archive, Index position, Index bytes, std::string_view signature = "")
      : archive_(&archive) {
    if (position < 0 || position > archive.size() - bytes) refuse_directory(archive);
    bytes_.resize(bytes);
    archive.read_at(position, std::as_writable_bytes(std::span(bytes_)));
    if (!bytes_.starts_with(signature)) refuse_directory(archive);
  }

  const std::string& bytes() const { return bytes_; }

  Index field(Index offset, int width) const {
    if (offset + width > std::ssize(bytes_)) refuse_directory(*archive_);
    const std::uint64_t value = little_endian(reinterpret_cast<const std::uint8_t*>(bytes_.data()) + offset, width);
    if (value >> 62U != 0) refuse_directory(*archive_);
    return static_cast<Index>(value);
  }

 private:
  const InputFile* archive_;
  std::string bytes_;
};

// The number of members, and where their list starts.
std::pair<Index, Index> find_directory(const InputFile& archive) {
  constexpr Index end_bytes = 22;
  constexpr Index locator_bytes = 20;
  constexpr Index longest_comment = 0xFFFF;
  const Index first = std::max<Index>(archive.size() - locator_bytes - end_bytes - longest_comment, 0);
  const ZipRecord tail(archive, first, archive.size() - first);
  const auto end = static_cast<Index>(tail.bytes().rfind("PK\5\6"));
  if (end < 0 || end + end_bytes > std::ssize(tail.bytes()))
    throw InputError(quote(archive.path().string()) + " is cut off, or no zip archive");
  if (end < locator_bytes || tail.bytes().compare(end - locator_bytes, 4, "PK\6\7") != 0)
    return {tail.field(end + 10, 2), tail.field(end + 16, 4)};
  const ZipRecord wide(archive, tail.field(end - locator_bytes + 8, 8), 56, "PK\6\6");
  return {wide.field(32, 8), wide.field(48, 8)};
}

void widen(ZipEntry& entry, const ZipRecord& extras) {
  constexpr Index zip64 = 1;
  constexpr Index full = 0xFFFFFFFF;
  for (Index at = 0; at + 4 <= std::ssize(extras.bytes()); at += 4 + extras.field(at + 2, 2)) {
    if (extras.field(at, 2) != zip64) continue;
    Index next = at + 4;
    for (Index* value : {&entry.size, &entry.stored_size, &entry.header}) {
      if (*value != full) continue;
      *value = extras.field(next, 8);
      next += 8;
    }
  }
}

}  // namespace

std::vector<ZipEntry> zip_directory(const InputFile& archive) {
  constexpr Index most_members = 1000;
  constexpr Index fixed_bytes = 46;
  auto [count, position] = find_directory(archive);
  std::vector<ZipEntry> entries;
  while (std::ssize(entries) < std::min(count, most_members)) {
    const ZipRecord fixed(archive, position, fixed_bytes, "PK\1\2");
    const Index extras = position + fixed_bytes + fixed.field(28, 2);
    entries.push_back({.name = ZipRecord(archive, position + fixed_bytes, fixed.field(28, 2)).bytes(),
                       .is_encrypted = fixed.field(8, 2) % 2 != 0,
                       .method = static_cast<int>(fixed.field(10, 2)),
                       .checksum = static_cast<std::uint32_t>(fixed.field(16, 4)),
                       .size = fixed.field(24, 4),
                       .stored_size = fixed.field(20, 4),
                       .header = fixed.field(42, 4)});
    widen(entries.back(), ZipRecord(archive, extras, fixed.field(30, 2)));
    position = extras + fixed.field(30, 2) + fixed.field(32, 2);
  }
  return entries;
}

Index start_of(const InputFile& archive, const ZipEntry& entry) {
  constexpr Index fixed_bytes = 30;
  const ZipRecord header(archive, entry.header, fixed_bytes, "PK\3\4");
  const Index start = entry.header + fixed_bytes + header.field(26, 2) + header.field(28, 2);
  if (entry.stored_size > archive.size() - start) refuse_directory(archive);
  return start;
}

}  // namespace gsyn
