#include "files/formats/memory_file.hpp"

#include <fmt/core.h>

#include <mutex>
#include <unordered_map>

namespace gsyn {
namespace {

constexpr std::string_view folder = "/<memory>/";

struct Directory {
  std::mutex mutex;
  std::unordered_map<std::string, std::shared_ptr<const MemoryFile::Contents>> files;
  Index made = 0;
};

// It is never destroyed, since a host's static objects may hold files.
Directory& directory() {
  static Directory& one = *new Directory;
  return one;
}

}  // namespace

MemoryFile::MemoryFile(const std::string& name, Contents contents) {
  const std::scoped_lock lock(directory().mutex);
  path_ = fmt::format("{}{}/{}", folder, ++directory().made, name);
  directory().files.emplace(path_.native(), std::make_shared<const Contents>(std::move(contents)));
}

MemoryFile::~MemoryFile() {
  // The contents go after the lock, since their owner may take one of its own.
  const std::shared_ptr<const Contents> last = find(path_);
  const std::scoped_lock lock(directory().mutex);
  directory().files.erase(path_.native());
}

std::shared_ptr<const MemoryFile::Contents> MemoryFile::find(const std::filesystem::path& path) {
  if (!path.native().starts_with(folder)) return nullptr;
  const std::scoped_lock lock(directory().mutex);
  const auto found = directory().files.find(path.native());
  return found != directory().files.end() ? found->second : nullptr;
}

}  // namespace gsyn
