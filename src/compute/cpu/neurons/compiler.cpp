#include "compute/cpu/neurons/compiler.hpp"

#include <dlfcn.h>
#include <fcntl.h>
#include <fmt/format.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/utsname.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <fstream>
#include <sstream>

#include "compute/cpu/neurons/loop_text.hpp"
#include "compute/ops/code_cache.hpp"
#include "core/environment.hpp"
#include "core/error.hpp"
#include "core/shared_builds.hpp"
#include "core/text.hpp"

namespace gsyn {

std::string_view cpu_prelude();

namespace cpu {
namespace {

namespace fs = std::filesystem;

std::optional<fs::path> on_path(const std::string& name) {
  if (name.find('/') != std::string::npos) return access(name.c_str(), X_OK) == 0 ? std::optional(name) : std::nullopt;
  std::istringstream folders(environment_variable("PATH"));
  for (std::string folder; std::getline(folders, folder, ':');) {
    if (folder.starts_with('/') && access((fs::path(folder) / name).c_str(), X_OK) == 0) return fs::path(folder) / name;
  }
  return std::nullopt;
}

// Without contraction, the bits are those of the GPU.
std::vector<std::string> options_for(int lanes) {
  std::vector<std::string> options{"-std=c++17",      "-O3",   "-ffp-contract=off", "-fno-trapping-math",
                                   "-fno-math-errno", "-fPIC", "-shared",           "-nostdlib"};
  if (lanes >= 8) options.insert(options.end(), {"-mavx2", "-mfma", "-mbmi", "-mbmi2"});
  if (lanes >= 16) options.insert(options.end(), {"-mavx512f", "-mavx512vl", "-mavx512bw", "-mavx512dq"});
  return options;
}

std::string contents_of(const fs::path& path) {
  std::ostringstream stream;
  stream << std::ifstream(path, std::ios::binary).rdbuf();
  return stream.str();
}

void check(int error, const char* action) {
  if (error != 0) throw std::system_error(error, std::generic_category(), action);
}

// No shell takes part. Returns whether the program succeeded.
bool run_program(std::vector<std::string> arguments, const fs::path& log) {
  std::vector<char*> pointers(arguments.size() + 1);
  std::ranges::transform(arguments, pointers.begin(), [](std::string& argument) { return argument.data(); });
  posix_spawn_file_actions_t actions;
  check(posix_spawn_file_actions_init(&actions), "starting the compiler");
  const std::unique_ptr<posix_spawn_file_actions_t, int (*)(posix_spawn_file_actions_t*)> owner(
      &actions, posix_spawn_file_actions_destroy);
  check(posix_spawn_file_actions_addopen(&actions, 1, log.c_str(), O_WRONLY | O_CREAT, 0600), "opening its log");
  check(posix_spawn_file_actions_adddup2(&actions, 1, 2), "opening its log");
  pid_t child = 0;
  check(posix_spawn(&child, pointers[0], &actions, nullptr, pointers.data(), environ), "starting the compiler");
  int status = 0;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  return status == 0;
}

std::string build_library(const fs::path& compiler, std::vector<std::string> arguments, const std::string& source) {
  std::string name = (fs::temp_directory_path() / "gsyn-XXXXXX").string();
  check(mkdtemp(name.data()) == nullptr ? errno : 0, "making a folder for the compiler");
  const fs::path folder = fs::absolute(name);
  const std::unique_ptr<const fs::path, void (*)(const fs::path*)> owner(&folder, [](const fs::path* own) {
    std::error_code ignored;
    fs::remove_all(*own, ignored);
  });
  std::ofstream(folder / "step.cpp") << source;
  arguments.insert(arguments.begin(), compiler);
  arguments.insert(arguments.end(), {folder / "step.cpp", "-lm", "-lc", "-o", folder / "step.so"});
  if (!run_program(arguments, folder / "log")) throw std::runtime_error(quote(contents_of(folder / "log")));
  return contents_of(folder / "step.so");
}

/// It is loaded from memory, which works where the cache or the folder for temporary files may hold no programs.
struct Library {
  // The loader knows it by the name of the open file, so that stays open.
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> file{nullptr, std::fclose};
  std::unique_ptr<void, int (*)(void*)> handle{nullptr, dlclose};
  StepFunction function = nullptr;

  explicit Library(const std::string& code) {
    const int descriptor = memfd_create("gsyn-neuron", MFD_CLOEXEC);
    check(descriptor < 0 ? errno : 0, "making a file in memory");
    file.reset(fdopen(descriptor, "w"));
    check(file && write(descriptor, code.data(), code.size()) == std::ssize(code) ? 0 : errno, "writing it");
    handle.reset(dlopen(fmt::format("/proc/self/fd/{}", descriptor).c_str(), RTLD_NOW | RTLD_LOCAL));
    if (handle) function = reinterpret_cast<StepFunction>(dlsym(handle.get(), "gsyn_step"));
    if (function == nullptr) throw std::runtime_error("what it made cannot be loaded");
  }
};

}  // namespace

std::optional<fs::path> find_compiler() {
  const std::string named = environment_variable("GSYN_CXX");
  if (named == "none") return std::nullopt;
  if (!named.empty() && !on_path(named))
    throw InputError(fmt::format("GSYN_CXX: found {}, expected a C++ compiler, or none", quote(named)));
  if (!named.empty()) return on_path(named);
  for (const char* usual : {"c++", "g++", "clang++"}) {
    if (std::optional<fs::path> found = on_path(usual)) return found;
  }
  return std::nullopt;
}

std::shared_ptr<const StepFunction> compile_step(const equations::Step& step, int lanes) {
  static SharedBuilds<Library> libraries;
  const std::optional<fs::path> compiler = find_compiler();
  if (!compiler) return nullptr;
  const std::string source =
      fmt::format("{}namespace gsyn::cpu {{\nextern \"C\" unsigned gsyn_step(const Run& run) {{\n{}}}\n}}\n",
                  cpu_prelude(), loop_text(step));
  const std::vector<std::string> options = options_for(lanes);
  try {
    utsname system{};
    check(uname(&system) == 0 ? 0 : errno, "asking for the processor");
    const std::string key =
        fmt::format("{} {} {}\n{}", system.machine, compiler->string(), fmt::join(options, " "), source);
    const std::shared_ptr<const Library> library = libraries.get(
        key, [&] { return Library(cached_code(key, [&] { return build_library(*compiler, options, source); })); });
    return {library, &library->function};
  } catch (const std::runtime_error& error) {
    if (environment_variable("GSYN_CXX").empty()) return nullptr;
    throw InputError(fmt::format("GSYN_CXX: {} failed: {}", quote(compiler->string()), error.what()));
  }
}

}  // namespace cpu
}  // namespace gsyn
