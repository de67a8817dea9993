#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <exception>
#include <iostream>
#include <new>

#include "core/error.hpp"
#include "interfaces/cli/command_line.hpp"
#include "interfaces/cli/signals.hpp"
#include "runtime/ranks/world.hpp"

namespace {

constexpr int failure = 1;
constexpr int bad_input = 2;

// The dynamic loader calls this before it initialises any library. If it fails, listen_for_save_signal says so.
void before_libraries(int /*argc*/, char** /*argv*/, char** /*environment*/) { gsyn::block_save_signal(); }
[[gnu::used, gnu::section(".preinit_array")]] constexpr auto preinit_entry = &before_libraries;

// A closed standard stream's number would go to the first file opened, and messages would land in that file.
void occupy_closed_streams() {
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (fcntl(stream, F_GETFD) == -1) open("/dev/null", O_RDWR);
  }
}

// A probe may keep a file open for each batch element. If the limit stays, opening one says so.
void allow_many_files() {
  rlimit files{};
  if (getrlimit(RLIMIT_NOFILE, &files) != 0) return;
  files.rlim_cur = files.rlim_max;
  setrlimit(RLIMIT_NOFILE, &files);
}

struct Ending {
  int status = 0;
  std::string message{};
};

template <class Work>
Ending attempt(const Work& work) {
  try {
    work();
    return std::cout.flush() ? Ending{} : Ending{failure, "gsyn: cannot write to standard output"};
  } catch (const gsyn::InputError& error) {
    return {bad_input, (error.placed() ? "" : "gsyn: ") + std::string(error.what())};
  } catch (const std::bad_alloc&) {
    return {failure, "gsyn: out of main memory"};
  } catch (const std::exception& error) {
    return {failure, "gsyn: " + std::string(error.what())};
  }
}

}  // namespace

int main(int argc, char** argv) {
  occupy_closed_streams();
  allow_many_files();
  // A write past a file size limit then fails like any other, and is reported.
  static_cast<void>(std::signal(SIGXFSZ, SIG_IGN));
  std::unique_ptr<gsyn::World> world = std::make_unique<gsyn::World>();
  const Ending ending = attempt([&] {
    gsyn::listen_for_save_signal();
    gsyn::run_command_line(argc, argv, world);
  });
  if (ending.status == 0) return 0;
  const bool is_owner = world->claim_failure();
  if (is_owner) std::cerr << ending.message + '\n';
  world->abandon(ending.status);
  // The launcher would end the rank that speaks as soon as another had failed.
  return is_owner ? ending.status : 0;
}
