#include "compute/cpu/vectors.hpp"

#include <algorithm>
#include <atomic>

namespace gsyn::cpu {
namespace {

std::atomic<int> lane_limit = 16;

int widest_lanes() {
#ifdef __x86_64__
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma") || !__builtin_cpu_supports("bmi") ||
      !__builtin_cpu_supports("bmi2"))
    return 4;
  const bool has_avx512 =
      __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq");
  return has_avx512 ? 16 : 8;
#else
  return 4;
#endif
}

}  // namespace

int vector_lanes() { return std::min(widest_lanes(), lane_limit.load()); }

void limit_vector_lanes(int lanes) { lane_limit = lanes; }

}  // namespace gsyn::cpu
