#include "files/formats/gzip.hpp"

#include <fmt/core.h>
#include <zlib.h>

#include <algorithm>
#include <cerrno>
#include <deque>
#include <mutex>
#include <system_error>

#include "core/environment.hpp"
#include "core/error.hpp"
#include "core/text.hpp"
#include "files/formats/data_files.hpp"
#include "files/formats/nameless_file.hpp"

namespace gsyn {
namespace {

UnpackedFile unpack(const InputFile& file) {
  const std::filesystem::path& path = file.path();
  // A large data set is not packed tightly, and a small file cannot fill the disk.
  const Index most_unpacked_bytes = std::max(Index{1} << 30, 16 * file.size());
  const auto refuse = [&path](const std::string& reason) {
    return InputError(fmt::format("cannot read {}: {}", quote(path.string()), reason));
  };
  const std::string named = environment_variable("TMPDIR");
  const std::string folder = named.empty() ? "/tmp" : named;
  const auto fail = [&] {
    const int cause = errno;
    return std::system_error(cause, std::generic_category(),
                             fmt::format("cannot unpack {} into {}", quote(path.string()), quote(folder)));
  };
  const std::unique_ptr<gzFile_s, decltype(&gzclose)> packed(gzopen(path.c_str(), "rbe"), gzclose);
  if (!packed) throw fail();
  std::unique_ptr<std::FILE, FileCloser> copy = nameless_file(folder);
  std::vector<char> piece(std::size_t{1} << 18);
  Index bytes = 0;
  for (int count = 0; (count = gzread(packed.get(), piece.data(), piece.size())) > 0;) {
    bytes += count;
    if (bytes > most_unpacked_bytes)
      throw refuse(fmt::format("it unpacks to more than the limit of {} bytes; unpack it first", most_unpacked_bytes));
    if (std::fwrite(piece.data(), count, 1, copy.get()) != 1) throw fail();
  }
  int status = Z_OK;
  gzerror(packed.get(), &status);
  if (status != Z_OK) throw refuse(status == Z_BUF_ERROR ? "it is cut off" : "its gzip data is damaged");
  if (std::fflush(copy.get()) != 0) throw fail();
  const std::string contents = fmt::format("/proc/self/fd/{}", fileno(copy.get()));
  return {{path, std::move(copy), bytes}, contents};
}

}  // namespace

UnpackedFile open_unpacked(const std::filesystem::path& path) {
  const InputFile file(path);
  if (path.extension() != ".gz") return {file, path};
  // Loading a model opens each of its files several times.
  constexpr std::size_t most_kept = 8;
  static std::mutex mutex;
  static std::deque<std::pair<FileStamp, UnpackedFile>> latest;
  const std::scoped_lock lock(mutex);
  const FileStamp stamp = FileStamp::of(path);
  const auto known = std::ranges::find_if(
      latest, [&](const auto& each) { return each.first == stamp && each.second.file.path() == path; });
  if (known != latest.end()) return known->second;
  if (latest.size() == most_kept) latest.pop_front();
  return latest.emplace_back(stamp, unpack(file)).second;
}

}  // namespace gsyn
