#pragma once

#include <cstdio>
#include <exception>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "core/index.hpp"

namespace gsyn {

struct FileCloser {
  // Written files are closed, and checked, by OutputFile::close. This is for readers and for failed runs.
  void operator()(std::FILE* file) const { static_cast<void>(std::fclose(file)); }
};

/// The text of a user's file or pipe, up to `most` bytes.
std::string read_text(const std::filesystem::path& path, Index most);

/// What a text's bytes tell of its encoding.
struct Encoding {
  std::size_t mark_bytes = 0;               ///< of a byte-order mark at its start
  std::optional<std::size_t> first_zero{};  ///< UTF-8 text has none
  bool is_utf16 = false;

  static Encoding of(std::string_view text);
};

/// A regular file that the user supplied. Whatever goes wrong with it is an InputError. Copies share the open file,
/// and may read at the same time.
class InputFile {
 public:
  explicit InputFile(std::filesystem::path path);
  /// Reads so many bytes from another file, which stands for this one.
  InputFile(std::filesystem::path path, std::shared_ptr<std::FILE> contents, Index bytes)
      : path_(std::move(path)), file_(std::move(contents)), bytes_(bytes) {}

  const std::filesystem::path& path() const { return path_; }
  Index size() const;
  void read_at(Index offset, std::span<std::byte> into) const;

 private:
  std::filesystem::path path_;
  std::shared_ptr<std::FILE> file_;
  std::optional<Index> bytes_;
};

/// The writes that a file has missed since one failed.
struct Backlog {
  std::exception_ptr failure;
  std::string writes;    ///< each as its offset and its length, in 8 bytes each, and then its bytes
  bool is_whole = true;  ///< or else the file can never be completed
};

/// A new file. It never replaces an existing one, and a failed write throws std::system_error.
class OutputFile {
 public:
  explicit OutputFile(std::filesystem::path path);
  /// Goes on with an existing one, which is cut to this length and then gets the writes of a backlog.
  OutputFile(std::filesystem::path path, Index kept_bytes, std::string_view missed_writes = {});

  Index kept_bytes() const { return kept_bytes_; }
  /// From now on a failed write throws nothing. It goes to the backlog, as do all later ones.
  std::shared_ptr<Backlog> start_backlog() { return backlog_ = std::make_shared<Backlog>(); }
  void append(std::span<const std::byte> bytes);
  void append(std::string_view text) { append(std::as_bytes(std::span(text))); }
  /// Hands what was appended to the system.
  void flush();
  /// Flushes, and only then rewrites these bytes.
  void rewrite(Index offset, std::span<const std::byte> bytes);
  void rewrite_start(std::string_view text) { rewrite(0, std::as_bytes(std::span(text))); }
  void close();

 private:
  void write_at(Index offset, std::string_view bytes);
  void fail(int cause);

  std::filesystem::path path_;
  std::unique_ptr<std::FILE, FileCloser> file_;
  Index kept_bytes_ = 0;
  Index end_ = 0;
  // Not stdio's buffer, which drops what it could not write.
  std::string unflushed_;
  std::shared_ptr<Backlog> backlog_;
};

/// Waits until what a file or a folder holds has reached the disk.
void sync_to_disk(const std::filesystem::path& path);

}  // namespace gsyn
