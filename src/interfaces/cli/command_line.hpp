#pragma once

#include "runtime/ranks/world.hpp"

namespace gsyn {

/// Parses the arguments and carries out the command. A wrong argument is an InputError.
/// A command that ranks share replaces `world` with the launcher's job.
void run_command_line(int argc, char** argv, std::unique_ptr<World>& world);

}  // namespace gsyn
