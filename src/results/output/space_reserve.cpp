#include "results/output/space_reserve.hpp"

#include <fcntl.h>
#include <unistd.h>

namespace gsyn {

SpaceReserve::SpaceReserve(const std::filesystem::path& folder, Index bytes) {
  const int descriptor = open(folder.c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, 0600);
  if (descriptor < 0) return;
  file_.reset(fdopen(descriptor, "w"));
  if (!file_) close(descriptor);
  if (file_ && fallocate(descriptor, 0, 0, bytes) != 0) file_.reset();
}

}  // namespace gsyn
