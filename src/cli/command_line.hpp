#pragma once

#include "ranks/group.hpp"

namespace gsyn {

/// Parses the arguments and carries out the command. A wrong argument is an InputError.
void run_command_line(int argc, char** argv, Group& ranks);

}  // namespace gsyn
