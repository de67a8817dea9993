#include "formats/file.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

#include "core/error.hpp"
#include "core/text.hpp"

namespace gsyn {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void cannot_read(const fs::path& path, const std::string& reason) {
  throw InputError(fmt::format("cannot read {}: {}", quote(path.string()), reason));
}

std::string last_error() { return std::generic_category().message(errno); }

std::string similar_file_hint(const fs::path& missing) {
  constexpr std::size_t most_compared = 1000;
  std::vector<std::string> names;
  std::error_code unreadable;
  for (fs::directory_iterator entry(missing.has_parent_path() ? missing.parent_path() : ".", unreadable);
       entry != fs::directory_iterator() && names.size() < most_compared; entry.increment(unreadable)) {
    names.push_back(entry->path().filename().string());
  }
  return suggestion(missing.filename().string(), names);
}

std::unique_ptr<std::FILE, FileCloser> open_for_reading(const fs::path& path) {
  std::unique_ptr<std::FILE, FileCloser> file(std::fopen(path.c_str(), "rbe"));
  if (file) return file;
  const bool missing = errno == ENOENT;
  const std::string reason = last_error();
  cannot_read(path, reason + (missing ? similar_file_hint(path) : ""));
}

}  // namespace

std::string read_text(const fs::path& path, Index most) {
  const auto file = open_for_reading(path);
  std::string text(most, '\0');
  text.resize(std::fread(text.data(), 1, text.size(), file.get()));
  if (std::ferror(file.get()) != 0) cannot_read(path, last_error());
  return text;
}

InputFile::InputFile(fs::path path) : path_(std::move(path)) {
  // Asked first, since opening a pipe waits for a writer.
  std::error_code unknown;
  if (const auto status = fs::status(path_, unknown); fs::exists(status) && !fs::is_regular_file(status)) {
    cannot_read(path_, "it is not a regular file");
  }
  file_ = open_for_reading(path_);
}

Index InputFile::size() const { return static_cast<Index>(fs::file_size(path_)); }

void InputFile::read_at(Index offset, std::span<std::byte> into) const {
  while (!into.empty()) {
    const ssize_t count = pread(fileno(file_.get()), into.data(), into.size(), offset);
    if (count <= 0) cannot_read(path_, count == 0 ? "it has become shorter" : last_error());
    into = into.subspan(count);
    offset += count;
  }
}

OutputFile::OutputFile(fs::path path) : path_(std::move(path)), file_(std::fopen(path_.c_str(), "wbxe")) {
  require(file_ != nullptr);
}

OutputFile::OutputFile(fs::path path, Index kept_bytes)
    : path_(std::move(path)), file_(std::fopen(path_.c_str(), "r+be")), kept_bytes_(kept_bytes) {
  require(file_ != nullptr && ftruncate(fileno(file_.get()), kept_bytes) == 0 &&
          std::fseek(file_.get(), 0, SEEK_END) == 0);
}

void OutputFile::append(std::span<const std::byte> bytes) {
  require(std::fwrite(bytes.data(), 1, bytes.size(), file_.get()) == bytes.size());
}

void OutputFile::rewrite(Index offset, std::span<const std::byte> bytes) {
  require(std::fflush(file_.get()) == 0);
  require(pwrite(fileno(file_.get()), bytes.data(), bytes.size(), offset) == std::ssize(bytes));
}

void OutputFile::close() {
  require(std::fflush(file_.get()) == 0);
  require(std::fclose(file_.release()) == 0);
}

void OutputFile::require(bool succeeded) const {
  if (succeeded) return;
  const int cause = errno;
  throw std::system_error(cause, std::generic_category(), "cannot write " + quote(path_.string()));
}

void sync_to_disk(const fs::path& path) {
  const std::unique_ptr<std::FILE, FileCloser> file(std::fopen(path.c_str(), "re"));
  // Some file systems cannot sync a folder.
  if (file && (fsync(fileno(file.get())) == 0 || errno == EINVAL)) return;
  const int cause = errno;
  throw std::system_error(cause, std::generic_category(), "cannot write " + quote(path.string()));
}

}  // namespace gsyn
