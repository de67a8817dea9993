#include "runtime/ranks/group.hpp"

#include <stdexcept>

namespace gsyn {

std::unique_ptr<Group::Post> Group::post(std::span<const Message> /*sends*/, std::span<const Message> /*receives*/,
                                         const std::shared_ptr<void>& /*memory*/) {
  throw std::logic_error("a process on its own has no peers");
}

}  // namespace gsyn
