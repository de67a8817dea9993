#include "results/output/folder_lock.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <chrono>
#include <condition_variable>
#include <fstream>
#include <optional>

#include "core/error.hpp"
#include "core/text.hpp"

namespace gsyn {
namespace {

using namespace std::chrono_literals;

constexpr std::chrono::seconds beat_interval = 1s;
constexpr std::chrono::seconds longest_silence = 12s;
// The clocks of the machines and of the file server may differ by this much.
constexpr std::chrono::seconds largest_skew = 10min;
constexpr std::string_view lock_start = "gsyn ";

// Where a process number has its meaning: this boot of this machine, and this container.
std::string process_space() {
  std::string boot;
  std::ifstream("/proc/sys/kernel/random/boot_id") >> boot;
  std::error_code unknown;
  return boot + std::filesystem::read_symlink("/proc/self/ns/pid", unknown).string();
}

// One look at a lock file. Each opens the file anew, which makes NFS ask the server.
struct LockState {
  std::string text;
  ino_t inode = 0;
  std::chrono::nanoseconds touched{};
  bool is_locked = false;

  static std::optional<LockState> of(const std::filesystem::path& path) {
    const std::unique_ptr<std::FILE, FileCloser> file(std::fopen(path.c_str(), "re"));
    struct stat status {};
    if (!file || fstat(fileno(file.get()), &status) != 0) return std::nullopt;
    std::string text(256, '\0');
    text.resize(std::fread(text.data(), 1, text.size(), file.get()));
    struct flock wanted {};
    wanted.l_type = F_RDLCK;
    const bool is_locked = fcntl(fileno(file.get()), F_OFD_GETLK, &wanted) == 0 && wanted.l_type != F_UNLCK;
    return LockState{text, status.st_ino,
                     std::chrono::seconds(status.st_mtim.tv_sec) + std::chrono::nanoseconds(status.st_mtim.tv_nsec),
                     is_locked};
  }

  bool operator==(const LockState&) const = default;

  std::chrono::nanoseconds silence() const { return std::chrono::system_clock::now().time_since_epoch() - touched; }

  bool holder_is_gone() const {
    const std::string space = process_space();
    const std::string start = fmt::format("{}{} ", lock_start, space);
    if (space.empty() || !text.starts_with(start) || !text.ends_with('\n')) return false;
    // A process that has died has no program, even before its parent reaps it.
    std::error_code error;
    const std::string process = text.substr(start.size(), text.size() - start.size() - 1);
    return std::filesystem::read_symlink("/proc/" + process + "/exe", error).empty() &&
           error == std::errc::no_such_file_or_directory;
  }
};

// Whether a lock that was found is no longer kept up.
bool is_abandoned(const std::filesystem::path& path, const LockState& found) {
  if (found.is_locked) return false;
  if (found.holder_is_gone()) return true;
  const auto end =
      std::chrono::steady_clock::now() + (found.silence() > largest_skew ? 2 * beat_interval : longest_silence);
  for (; std::chrono::steady_clock::now() < end; std::this_thread::sleep_for(100ms)) {
    if (const std::optional<LockState> now = LockState::of(path); now != found) return !now;
  }
  return true;
}

}  // namespace

FolderLock::FolderLock(const std::filesystem::path& folder) : path_(folder / file_name) {
  for (int attempt = 0; !create(); ++attempt) {
    const std::optional<LockState> found = LockState::of(path_);
    if (found && !found->text.empty() && !found->text.starts_with(lock_start)) {
      throw InputError(
          fmt::format("the run needs {}, but gsyn did not write it; move it, or choose another folder with --output",
                      quote(path_.string())));
    }
    if (attempt == 2 || (found && !is_abandoned(path_, *found))) {
      throw InputError(
          fmt::format("--output: another run is writing to {}; choose another folder", quote(folder.string())));
    }
    if (found && LockState::of(path_) == found) std::filesystem::remove(path_);
  }
  heartbeat_ = std::jthread([descriptor = fileno(file_.get())](const std::stop_token& stop) {
    std::mutex mutex;
    std::unique_lock lock(mutex);
    // A beat that fails can lose the lock, which is_held then tells.
    while (!std::condition_variable_any().wait_for(lock, stop, beat_interval, [&] { return stop.stop_requested(); }))
      futimens(descriptor, nullptr);
  });
}

FolderLock::~FolderLock() {
  if (std::error_code gone; is_held()) std::filesystem::remove(path_, gone);
}

bool FolderLock::create() {
  file_.reset(std::fopen(path_.c_str(), "wxe"));
  if (!file_ && errno == EEXIST) return false;
  const std::string text = fmt::format("{}{} {}\n", lock_start, process_space(), getpid());
  if (!file_ || write(fileno(file_.get()), text.data(), text.size()) != std::ssize(text)) {
    const int cause = errno;
    if (std::error_code gone; file_) std::filesystem::remove(path_, gone);
    throw std::system_error(cause, std::generic_category(), "cannot write " + quote(path_.string()));
  }
  // Where the file system has locks, one also protects a run that is suspended. Elsewhere this fails, and does no harm.
  struct flock whole {};
  whole.l_type = F_WRLCK;
  fcntl(fileno(file_.get()), F_OFD_SETLK, &whole);
  return true;
}

bool FolderLock::is_held() const {
  struct stat own {};
  const std::optional<LockState> found = LockState::of(path_);
  return found && fstat(fileno(file_.get()), &own) == 0 && found->inode == own.st_ino;
}

bool FolderLock::is_taken(const std::filesystem::path& folder) {
  const std::optional<LockState> found = LockState::of(folder / file_name);
  return found && (found->is_locked || (!found->holder_is_gone() && found->silence() < longest_silence));
}

}  // namespace gsyn
