#include "files/formats/data_files.hpp"

#include <sys/stat.h>

#include "core/error.hpp"
#include "core/text.hpp"

namespace gsyn {

FileStamp FileStamp::of(const std::filesystem::path& path) {
  struct stat status {};
  if (stat(path.c_str(), &status) != 0) return {};
  const auto nanoseconds = [](const timespec& time) {
    return static_cast<std::int64_t>(static_cast<std::uint64_t>(time.tv_sec) * 1'000'000'000 + time.tv_nsec);
  };
  return {status.st_size, nanoseconds(status.st_mtim), nanoseconds(status.st_ctim)};
}

DataFiles::DataFiles(std::vector<std::filesystem::path> paths, std::filesystem::path folder)
    : paths_(std::move(paths)), folder_(std::move(folder)) {
  stamps_.reserve(paths_.size());
  for (const std::filesystem::path& path : paths_) stamps_.push_back(FileStamp::of(path));
}

bool DataFiles::is_unchanged(std::size_t i) const {
  const FileStamp now = FileStamp::of(paths_[i]);
  return now == FileStamp{} || (now.bytes == stamps_[i].bytes && now.modified_ns == stamps_[i].modified_ns);
}

void DataFiles::require_unchanged(std::size_t i) const {
  if (!is_unchanged(i)) throw InputError(quote(paths_[i].string()) + " has changed during the run");
}

}  // namespace gsyn
