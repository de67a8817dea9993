#include "runtime/ranks/world.hpp"

#include <fmt/core.h>

#include "core/error.hpp"

namespace gsyn {

bool was_launched() { return find_launch().protocol != Launch::Protocol::none; }

bool is_later_rank() {
  const Launch launch = find_launch();
  return launch.rank > 0 && launch.is_counted && launch.protocol != Launch::Protocol::none && may_join(launch);
}

std::unique_ptr<World> join_world() {
  const Launch launch = find_launch();
  if (launch.is_counted && launch.tasks == 1) return std::make_unique<World>();
  if (may_join(launch)) {
    // An MPI that does not know the launcher makes a job of each task.
    std::unique_ptr<World> world = start_mpi();
    if (world->ranks().size() > 1 || launch.tasks == 1) return world;
  }
  // This may be the only task of a launcher that does not count them. Any other refuses.
  if (launch.tasks == 1 && launch.protocol == Launch::Protocol::pmi) return std::make_unique<World>();
  const std::string tasks = launch.is_counted ? std::to_string(launch.tasks) : "N";
  throw InputError(fmt::format(
      "{} started this process as task {}{}, and each task would run the whole model alone. {}. For tasks that are "
      "meant to work alone, add --independent, and give each its own --output",
      launch.launcher, launch.rank, launch.is_counted ? " of " + tasks : "", launch_advice(tasks)));
}

}  // namespace gsyn
