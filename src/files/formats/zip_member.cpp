#include "files/formats/zip_member.hpp"

#include <fmt/core.h>
#include <minizip/unzip.h>

#include <array>
#include <limits>

#include "core/error.hpp"
#include "core/text.hpp"

namespace gsyn {

ZipMember::Archive ZipMember::open(const InputFile& archive) {
  Archive opened(unzOpen64(archive.path().c_str()), unzClose);
  if (!opened) throw InputError(quote(archive.path().string()) + " is cut off, or no zip archive");
  return opened;
}

std::vector<std::string> ZipMember::names_in(const InputFile& archive) {
  constexpr std::size_t most_names = 1000;
  const Archive opened = open(archive);
  unz_global_info64 whole{};
  int status = unzGetGlobalInfo64(opened.get(), &whole);
  std::vector<std::string> names;
  while (status == UNZ_OK && names.size() < std::min<std::size_t>(whole.number_entry, most_names)) {
    std::array<char, 256> name{};
    status = names.empty() ? unzGoToFirstFile(opened.get()) : unzGoToNextFile(opened.get());
    if (status == UNZ_OK)
      status = unzGetCurrentFileInfo64(opened.get(), nullptr, name.data(), name.size() - 1, nullptr, 0, nullptr, 0);
    names.emplace_back(name.data());
  }
  if (status != UNZ_OK) throw InputError(quote(archive.path().string()) + " has a damaged list of members");
  return names;
}

ZipMember::ZipMember(const InputFile& archive, const std::string& name)
    : archive_(open(archive)), path_(archive.path().string()), name_(name) {
  constexpr int with_case = 1;
  constexpr uLong is_encrypted = 1;
  unz_file_info64 entry{};
  if (unzLocateFile(archive_.get(), name.c_str(), with_case) != UNZ_OK ||
      unzGetCurrentFileInfo64(archive_.get(), &entry, nullptr, 0, nullptr, 0, nullptr, 0) != UNZ_OK)
    damaged("is missing");
  if ((entry.flag & is_encrypted) != 0 || (entry.compression_method != 0 && entry.compression_method != Z_DEFLATED))
    damaged("is encrypted, or packed by another method than deflate");
  constexpr double deflates_best_ratio = 1032;
  if (static_cast<double>(entry.uncompressed_size) > deflates_best_ratio * static_cast<double>(archive.size()))
    damaged("states more bytes than the archive can hold");
  size_ = static_cast<Index>(entry.uncompressed_size);
  if (unzOpenCurrentFile(archive_.get()) != UNZ_OK) damaged("has a wrong header");
}

void ZipMember::read(std::span<std::byte> into) {
  while (!into.empty()) {
    const auto wanted = static_cast<unsigned>(std::min<std::size_t>(into.size(), std::numeric_limits<int>::max()));
    const int count = unzReadCurrentFile(archive_.get(), into.data(), wanted);
    if (count <= 0) damaged(count == 0 ? "ends early" : "cannot be unpacked");
    into = into.subspan(count);
    position_ += count;
  }
}

void ZipMember::finish() {
  if (position_ != size_) damaged("has bytes after its end");
  if (unzCloseCurrentFile(archive_.get()) != UNZ_OK) damaged("has a wrong checksum");
}

void ZipMember::damaged(const char* fault) const {
  throw InputError(fmt::format("{} is damaged: its member {} {}", quote(path_), quote(name_), fault));
}

}  // namespace gsyn
