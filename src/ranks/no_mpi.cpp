// Linked in place of mpi.cpp where MPI is not installed.

#include "core/error.hpp"
#include "ranks/world.hpp"

namespace gsyn {

std::unique_ptr<World> start_mpi() {
  throw InputError("an MPI launcher started this gsyn, which was built without MPI; install Open MPI and build again");
}

bool built_with_mpi() { return false; }

}  // namespace gsyn
