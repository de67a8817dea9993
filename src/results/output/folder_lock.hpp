#pragma once

#include <filesystem>
#include <string>
#include <thread>

#include "files/formats/file.hpp"

namespace gsyn {

/// Keeps a second run out of a folder, also from another machine. Cluster file systems may grant a lock to each node
/// separately, or have none. The lock is therefore a file, which its holder touches every second.
class FolderLock {
 public:
  static constexpr const char* file_name = "run.lock";

  /// Throws InputError if the folder is in use. It may wait some seconds to see that another machine's run is dead.
  explicit FolderLock(const std::filesystem::path& folder);
  FolderLock(const FolderLock&) = delete;
  FolderLock& operator=(const FolderLock&) = delete;
  ~FolderLock();

  /// Another run can take the folder over while this one is suspended, or once the file has been removed.
  bool is_held() const;
  /// Whether a run holds the folder now, as far as that can be told at once.
  static bool is_taken(const std::filesystem::path& folder);

 private:
  bool create();

  std::filesystem::path path_;
  std::unique_ptr<std::FILE, FileCloser> file_;
  std::jthread heartbeat_;
};

}  // namespace gsyn
