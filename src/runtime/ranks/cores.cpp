#include "runtime/ranks/cores.hpp"

#include <sched.h>

#include <fstream>
#include <set>
#include <string>

namespace gsyn {

std::vector<Index> allowed_cpus() {
  std::vector<Index> allowed(CPU_SETSIZE, 1);
  cpu_set_t set;
  if (sched_getaffinity(0, sizeof(set), &set) != 0) return allowed;
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) allowed[cpu] = CPU_ISSET(cpu, &set) ? 1 : 0;
  return allowed;
}

bool is_bound_to_one_core() {
  const std::vector<Index> allowed = allowed_cpus();
  std::set<std::string> cores;
  for (std::size_t cpu = 0; cpu < allowed.size(); ++cpu) {
    if (allowed[cpu] == 0) continue;
    std::string siblings = std::to_string(cpu);
    std::ifstream("/sys/devices/system/cpu/cpu" + siblings + "/topology/thread_siblings_list") >> siblings;
    cores.insert(siblings);
  }
  return cores.size() == 1;
}

}  // namespace gsyn
