#pragma once

#include <fmt/core.h>

#include "compute/cpu/cpu_backend.hpp"
#include "core/error.hpp"

namespace gsyn::embed {

/// OpenMP keeps this number for each of the host's threads, which get theirs back.
class ThreadScope {
 public:
  explicit ThreadScope(int threads) { set_cpu_threads(threads); }
  ThreadScope(const ThreadScope&) = delete;
  ThreadScope& operator=(const ThreadScope&) = delete;
  ~ThreadScope() { set_cpu_threads(hosts_); }

 private:
  int hosts_ = cpu_threads();
};

/// 0 stands for OpenMP's choice.
inline int checked_threads(int threads) {
  if (threads < 0 || threads > most_cpu_threads)
    throw InputError(fmt::format("--threads: found {}, expected 1 to {}", threads, most_cpu_threads));
  return threads > 0 ? threads : cpu_threads();
}

}  // namespace gsyn::embed
