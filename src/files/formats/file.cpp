#include "files/formats/file.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstring>
#include <system_error>

#include "core/error.hpp"
#include "core/text.hpp"
#include "files/formats/memory_file.hpp"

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

constexpr std::size_t most_unflushed = std::size_t{1} << 16;
constexpr std::size_t longest_backlog = std::size_t{256} << 20;
using WriteHeader = std::array<Index, 2>;

std::string_view as_text(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

}  // namespace

std::string read_text(const fs::path& path, Index most) {
  const auto file = open_for_reading(path);
  std::string text(most, '\0');
  text.resize(std::fread(text.data(), 1, text.size(), file.get()));
  if (std::ferror(file.get()) != 0) cannot_read(path, last_error());
  return text;
}

Encoding Encoding::of(std::string_view text) {
  Encoding found;
  if (text.starts_with("\xEF\xBB\xBF")) found.mark_bytes = 3;
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF")) found.mark_bytes = 2;
  const std::size_t zero = text.find('\0');
  if (zero != std::string_view::npos) found.first_zero = zero;
  const bool alternates =
      zero < 2 && text.size() > 3 && text[zero + 2] == '\0' && text[1 - zero] != '\0' && text[3 - zero] != '\0';
  found.is_utf16 = found.mark_bytes == 2 || alternates;
  return found;
}

InputFile::InputFile(fs::path path) : path_(std::move(path)) {
  if (const auto contents = MemoryFile::find(path_)) {
    bytes_ = contents->bytes;
    return;
  }
  // Asked first, since opening a pipe waits for a writer.
  std::error_code unknown;
  if (const auto status = fs::status(path_, unknown); fs::exists(status) && !fs::is_regular_file(status)) {
    cannot_read(path_, "it is not a regular file");
  }
  file_ = open_for_reading(path_);
}

Index InputFile::size() const { return bytes_ ? *bytes_ : static_cast<Index>(fs::file_size(path_)); }

void InputFile::read_at(Index offset, std::span<std::byte> into) const {
  if (!file_) {
    const auto contents = MemoryFile::find(path_);
    if (!contents || offset + std::ssize(into) > contents->bytes) cannot_read(path_, "it has become shorter");
    return contents->read(offset, into);
  }
  while (!into.empty()) {
    const ssize_t count = pread(fileno(file_.get()), into.data(), into.size(), offset);
    if (count <= 0) cannot_read(path_, count == 0 ? "it has become shorter" : last_error());
    into = into.subspan(count);
    offset += count;
  }
}

OutputFile::OutputFile(fs::path path) : path_(std::move(path)), file_(std::fopen(path_.c_str(), "wbxe")) {
  if (!file_) fail(errno);
}

OutputFile::OutputFile(fs::path path, Index kept_bytes, std::string_view missed_writes)
    : path_(std::move(path)), file_(std::fopen(path_.c_str(), "r+be")), end_(kept_bytes) {
  if (!file_ || ftruncate(fileno(file_.get()), kept_bytes) != 0) fail(errno);
  for (WriteHeader header{}; missed_writes.size() >= sizeof header;) {
    std::memcpy(header.data(), missed_writes.data(), sizeof header);
    const std::string_view bytes = missed_writes.substr(sizeof header, header[1]);
    write_at(header[0], bytes);
    missed_writes.remove_prefix(sizeof header + bytes.size());
  }
  kept_bytes_ = end_;
}

void OutputFile::append(std::span<const std::byte> bytes) {
  if (unflushed_.size() + bytes.size() > most_unflushed) flush();
  if (bytes.size() > most_unflushed) return write_at(end_, as_text(bytes));
  unflushed_ += as_text(bytes);
}

void OutputFile::flush() {
  write_at(end_, unflushed_);
  unflushed_.clear();
}

void OutputFile::rewrite(Index offset, std::span<const std::byte> bytes) {
  flush();
  write_at(offset, as_text(bytes));
}

void OutputFile::close() {
  flush();
  if (std::fclose(file_.release()) == 0) return;
  fail(errno);
  backlog_->is_whole = false;
}

void OutputFile::write_at(Index offset, std::string_view bytes) {
  const auto has_failed = [this] { return backlog_ && backlog_->failure; };
  for (Index done = 0; done < std::ssize(bytes) && !has_failed();) {
    const ssize_t count = pwrite(fileno(file_.get()), bytes.data() + done, bytes.size() - done, offset + done);
    if (count > 0) {
      done += count;
      continue;
    }
    fail(errno);
    // The file then ends with a whole row.
    backlog_->is_whole = ftruncate(fileno(file_.get()), end_) == 0;
  }
  end_ = std::max(end_, offset + std::ssize(bytes));
  if (!has_failed() || bytes.empty()) return;
  backlog_->is_whole = backlog_->is_whole && backlog_->writes.size() + bytes.size() <= longest_backlog;
  if (!backlog_->is_whole) return;
  const WriteHeader header{offset, std::ssize(bytes)};
  backlog_->writes.append(as_text(std::as_bytes(std::span(header)))).append(bytes);
}

void OutputFile::fail(int cause) {
  const std::exception_ptr failure = std::make_exception_ptr(
      std::system_error(cause, std::generic_category(), "cannot write " + quote(path_.string())));
  if (!backlog_) std::rethrow_exception(failure);
  if (!backlog_->failure) backlog_->failure = failure;
}

void sync_to_disk(const fs::path& path) {
  const std::unique_ptr<std::FILE, FileCloser> file(std::fopen(path.c_str(), "re"));
  // Some file systems cannot sync a folder.
  if (file && (fsync(fileno(file.get())) == 0 || errno == EINVAL)) return;
  const int cause = errno;
  throw std::system_error(cause, std::generic_category(), "cannot write " + quote(path.string()));
}

}  // namespace gsyn
