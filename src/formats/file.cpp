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

}  // namespace

InputFile::InputFile(fs::path path) : path_(std::move(path)), file_(std::fopen(path_.c_str(), "rbe")) {
  if (file_) return;
  const bool missing = errno == ENOENT;
  const std::string reason = last_error();
  cannot_read(path_, reason + (missing ? similar_file_hint(path_) : ""));
}

Index InputFile::size() const {
  std::error_code error;
  const auto bytes = fs::file_size(path_, error);
  if (error) cannot_read(path_, "it is not a regular file");
  return static_cast<Index>(bytes);
}

void InputFile::read_at(Index offset, std::span<std::byte> into) const {
  while (!into.empty()) {
    const ssize_t count = pread(fileno(file_.get()), into.data(), into.size(), offset);
    if (count <= 0) cannot_read(path_, count == 0 ? "it has become shorter" : last_error());
    into = into.subspan(count);
    offset += count;
  }
}

std::string InputFile::read_text(Index most) {
  std::string text(most, '\0');
  text.resize(std::fread(text.data(), 1, text.size(), file_.get()));
  if (std::ferror(file_.get()) != 0) cannot_read(path_, last_error());
  return text;
}

OutputFile::OutputFile(fs::path path) : path_(std::move(path)), file_(std::fopen(path_.c_str(), "wbxe")) {
  require(file_ != nullptr);
}

void OutputFile::append(std::span<const std::byte> bytes) {
  require(std::fwrite(bytes.data(), 1, bytes.size(), file_.get()) == bytes.size());
}

void OutputFile::rewrite_start(std::string_view text) {
  require(std::fflush(file_.get()) == 0);
  require(pwrite(fileno(file_.get()), text.data(), text.size(), 0) == std::ssize(text));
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

}  // namespace gsyn
