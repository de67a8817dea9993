#include "files/formats/zip_member.hpp"

#include <fmt/core.h>
#include <zlib.h>

#include <algorithm>

#include "core/error.hpp"
#include "core/text.hpp"

namespace gsyn {

struct ZipMember::Inflater {
  Inflater() {
    if (inflateInit2(&stream, -MAX_WBITS) != Z_OK) throw std::bad_alloc();
  }
  Inflater(const Inflater&) = delete;
  Inflater& operator=(const Inflater&) = delete;
  ~Inflater() { inflateEnd(&stream); }

  z_stream stream{};
  std::vector<Bytef> stored;
};

std::vector<std::string> ZipMember::names_in(const InputFile& archive) {
  std::vector<std::string> names;
  for (const ZipEntry& entry : zip_directory(archive)) names.push_back(entry.name);
  return names;
}

ZipMember::ZipMember(const InputFile& archive, const std::string& name) : archive_(archive), entry_{.name = name} {
  const std::vector<ZipEntry> entries = zip_directory(archive);
  const auto found = std::ranges::find(entries, name, &ZipEntry::name);
  if (found == entries.end()) damaged("is missing");
  entry_ = *found;
  if (entry_.is_encrypted || (entry_.method != 0 && entry_.method != Z_DEFLATED))
    damaged("is encrypted, or packed by another method than deflate");
  next_stored_ = start_of(archive, entry_);
  stored_end_ = next_stored_ + entry_.stored_size;
  if (entry_.method == Z_DEFLATED) inflater_ = std::make_shared<Inflater>();
  constexpr Index deflates_best_ratio = 1032;
  if (entry_.size > (inflater_ ? deflates_best_ratio : 1) * entry_.stored_size)
    damaged("states more bytes than the archive can hold");
}

void ZipMember::read(std::span<std::byte> into) {
  if (std::ssize(into) > entry_.size - position_) damaged("ends early");
  if (into.empty()) return;
  inflater_ ? unpack(into) : take_stored(into);
  position_ += std::ssize(into);
  checksum_ = crc32_z(checksum_, reinterpret_cast<const Bytef*>(into.data()), into.size());
}

void ZipMember::finish() const {
  if (position_ != entry_.size) damaged("has bytes after its end");
  if (checksum_ != entry_.checksum) damaged("has a wrong checksum");
}

void ZipMember::take_stored(std::span<std::byte> into) {
  archive_.read_at(next_stored_, into);
  next_stored_ += std::ssize(into);
}

void ZipMember::unpack(std::span<std::byte> into) {
  constexpr Index read_bytes = Index{1} << 16;
  constexpr std::size_t most_at_once = std::size_t{1} << 30U;
  z_stream& stream = inflater_->stream;
  while (!into.empty()) {
    if (stream.avail_in == 0) {
      inflater_->stored.resize(std::min(read_bytes, stored_end_ - next_stored_));
      take_stored(std::as_writable_bytes(std::span(inflater_->stored)));
      stream.next_in = inflater_->stored.data();
      stream.avail_in = static_cast<uInt>(inflater_->stored.size());
    }
    const auto wanted = static_cast<uInt>(std::min(into.size(), most_at_once));
    stream.next_out = reinterpret_cast<Bytef*>(into.data());
    stream.avail_out = wanted;
    const int status = inflate(&stream, Z_NO_FLUSH);
    into = into.subspan(wanted - stream.avail_out);
    if (status == Z_BUF_ERROR || (status == Z_STREAM_END && !into.empty())) damaged("ends early");
    if (status != Z_OK && status != Z_STREAM_END) damaged("cannot be unpacked");
  }
}

void ZipMember::damaged(const char* fault) const {
  throw InputError(
      fmt::format("{} is damaged: its member {} {}", quote(archive_.path().string()), quote(entry_.name), fault));
}

}  // namespace gsyn
