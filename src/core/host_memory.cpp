#include "core/host_memory.hpp"

#include <sys/resource.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <limits>
#include <string>

namespace gsyn {
namespace {

constexpr Index unlimited = std::numeric_limits<Index>::max();

// The bytes on a line such as "MemAvailable:  1024 kB".
Index listed_bytes(const char* file, const std::string& label, Index if_absent) {
  std::ifstream lines(file);
  for (std::string line; std::getline(lines, line);) {
    if (line.starts_with(label)) return std::stoll(line.substr(label.size())) * 1024;
  }
  return if_absent;
}

Index smallest_limit_above(const std::filesystem::path& root, std::filesystem::path group, const char* file) {
  Index smallest = unlimited;
  for (;; group = group.parent_path()) {
    // The file holds "max" where there is no limit.
    if (Index limit = 0; std::ifstream(root / group / file) >> limit) smallest = std::min(smallest, limit);
    if (group.empty()) return smallest;
  }
}

// Batch schedulers and containers set these, and the kernel kills a process that passes them.
Index control_group_limit() {
  Index smallest = unlimited;
  std::ifstream groups("/proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    const std::string group = line.substr(line.find('/') + 1);
    if (line.starts_with("0::")) {
      smallest = std::min(smallest, smallest_limit_above("/sys/fs/cgroup", group, "memory.max"));
    } else if (line.find(":memory:") != std::string::npos) {
      smallest = std::min(smallest, smallest_limit_above("/sys/fs/cgroup/memory", group, "memory.limit_in_bytes"));
    }
  }
  return smallest;
}

Index process_limit(decltype(RLIMIT_AS) resource) {
  rlimit limit{};
  if (getrlimit(resource, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY) return unlimited;
  return static_cast<Index>(limit.rlim_cur);
}

}  // namespace

Index available_host_bytes() {
  const Index free = std::min({listed_bytes("/proc/meminfo", "MemAvailable:", unlimited),
                               control_group_limit() - listed_bytes("/proc/self/status", "RssAnon:", 0),
                               process_limit(RLIMIT_AS) - listed_bytes("/proc/self/status", "VmSize:", 0),
                               process_limit(RLIMIT_DATA) - listed_bytes("/proc/self/status", "VmData:", 0)});
  return std::max<Index>(free, 0);
}

// Not getrusage, whose peak includes that of the program that started this one.
Index peak_host_bytes() { return listed_bytes("/proc/self/status", "VmHWM:", 0); }

}  // namespace gsyn
