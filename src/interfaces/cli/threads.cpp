#include "interfaces/cli/threads.hpp"

#include <unistd.h>

#include <algorithm>
#include <iostream>
#include <utility>

#include "compute/cpu/cpu_backend.hpp"
#include "files/params/value.hpp"
#include "runtime/ranks/cores.hpp"
#include "runtime/ranks/world.hpp"

namespace gsyn {

void choose_threads(const std::optional<std::string>& threads, Group& ranks) {
  const bool chosen = threads || std::getenv("OMP_NUM_THREADS") != nullptr;
  if (threads) set_cpu_threads(static_cast<int>(Value::scalar(*threads).integer().value()));
  if (!chosen && ranks.cpu_share()) set_cpu_threads(static_cast<int>(*ranks.cpu_share()));
  const Index own_cpus = std::ranges::count(allowed_cpus(), 1);
  const bool could_use_more =
      chosen ? cpu_threads() > own_cpus : sysconf(_SC_NPROCESSORS_ONLN) > ranks.node_size() * own_cpus;
  static bool warned = false;
  if (!ranks.all(!was_launched() || !could_use_more || !is_bound_to_one_core()) && ranks.is_root() &&
      !std::exchange(warned, true)) {
    std::cerr << "warning: the launcher has bound all of a rank's threads to one core. Use mpirun --bind-to none or "
                 "--map-by slot:PE=CORES, or --threads 1 if one is enough\n";
  }
}

}  // namespace gsyn
