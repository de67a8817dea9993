#include "ranks/world.hpp"

#include <cstdlib>
#include <string_view>

namespace gsyn {
namespace {

const char* launched_ranks() {
  for (const char* name : {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE"}) {
    if (const char* size = std::getenv(name)) return size;
  }
  return std::getenv("PMIX_RANK") != nullptr ? "unknown" : nullptr;
}

}  // namespace

bool was_launched() { return launched_ranks() != nullptr; }

std::unique_ptr<World> join_world() {
  return was_launched() && std::string_view(launched_ranks()) != "1" ? start_mpi() : std::make_unique<World>();
}

}  // namespace gsyn
