// Linked in place of mpi.cpp where MPI is not installed.

#include <stdexcept>

#include "runtime/ranks/world.hpp"

namespace gsyn {

bool may_join(const Launch& /*launch*/) { return false; }

std::unique_ptr<World> start_mpi() { throw std::logic_error("this gsyn has no MPI to start"); }

std::string launch_advice(const std::string& tasks) {
  return "This gsyn was built without MPI: start one task, as with srun -n1, or install Open MPI, build again and use "
         "mpirun -np " +
         tasks;
}

bool built_with_mpi() { return false; }

}  // namespace gsyn
