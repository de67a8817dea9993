#pragma once

namespace gsyn {

/// Parses the arguments and carries out the command. A wrong argument is an InputError.
void run_command_line(int argc, char** argv);

}  // namespace gsyn
