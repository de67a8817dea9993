#include "ranks/world.hpp"

#include <cstdlib>
#include <stdexcept>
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

std::unique_ptr<Group::Post> Group::post(std::span<const Message> /*sends*/, std::span<const Message> /*receives*/,
                                         const std::shared_ptr<void>& /*memory*/) {
  throw std::logic_error("a process on its own has no peers");
}

bool was_launched() { return launched_ranks() != nullptr; }

std::unique_ptr<World> join_world() {
  return was_launched() && std::string_view(launched_ranks()) != "1" ? start_mpi() : std::make_unique<World>();
}

}  // namespace gsyn
