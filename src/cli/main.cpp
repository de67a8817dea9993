#include <fcntl.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <exception>
#include <iostream>
#include <new>

#include "cli/command_line.hpp"
#include "core/error.hpp"

namespace {

constexpr int failure = 1;
constexpr int bad_input = 2;

// A closed standard stream's number would go to the first file opened, and messages would land in that file.
void occupy_closed_streams() {
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (fcntl(stream, F_GETFD) == -1) open("/dev/null", O_RDWR);
  }
}

}  // namespace

int main(int argc, char** argv) {
  occupy_closed_streams();
  // A write past a file size limit then fails like any other, and is reported.
  static_cast<void>(std::signal(SIGXFSZ, SIG_IGN));
  try {
    gsyn::run_command_line(argc, argv);
    if (std::cout.flush()) return 0;
    std::cerr << "gsyn: cannot write to standard output\n";
  } catch (const gsyn::InputError& error) {
    std::cerr << (error.placed() ? "" : "gsyn: ") << error.what() << '\n';
    return bad_input;
  } catch (const std::bad_alloc&) {
    std::cerr << "gsyn: out of main memory\n";
  } catch (const std::exception& error) {
    std::cerr << "gsyn: " << error.what() << '\n';
  }
  return failure;
}
