#include "cudakernels/nvidia_wheels.hpp"

#include <dlfcn.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <mutex>
#include <optional>
#include <sstream>

#include "core/environment.hpp"
#include "gsyn/libraries.hpp"

namespace gsyn {
namespace {

namespace fs = std::filesystem;

std::vector<std::string> path_from_environment() {
  std::istringstream text{std::string(environment_variable("GSYN_PYTHON_PATH"))};
  std::vector<std::string> folders;
  for (std::string folder; std::getline(text, folder, ':');) folders.push_back(folder);
  return folders;
}

struct PythonPath {
  std::mutex lock;
  std::vector<std::string> folders = path_from_environment();
};

PythonPath& python_path() {
  static PythonPath path;
  return path;
}

// A folder that is missing or closed has none.
std::vector<fs::path> entries_of(const fs::path& folder, std::string_view prefix = "") {
  std::vector<fs::path> found;
  std::error_code ignored;
  for (const auto& entry : fs::directory_iterator(folder, ignored)) {
    if (entry.path().filename().string().starts_with(prefix)) found.push_back(entry.path());
  }
  std::ranges::sort(found);
  return found;
}

bool is_there(const fs::path& path) {
  std::error_code ignored;
  return fs::exists(path, ignored);
}

std::optional<fs::path> find_in_wheels(std::vector<std::string> sites, const std::string& soname) {
  // An empty entry would be the working folder, whose files are not the environment's.
  std::erase(sites, "");
  std::ranges::stable_partition(sites, [](const fs::path& site) { return is_there(site / "torch"); });
  for (const fs::path site : sites) {
    std::vector<fs::path> packages = entries_of(site / "nvidia");
    packages.push_back(site / "torch");
    for (const fs::path& package : packages) {
      if (is_there(package / "lib" / soname)) return package / "lib" / soname;
    }
  }
  return std::nullopt;
}

bool load(const fs::path& library, int mode = RTLD_LOCAL) {
  return dlopen(library.c_str(), RTLD_NOW | mode) != nullptr;
}

// Whether the process has another copy already, whose parts must not be mixed with this one's.
bool has_rival(const fs::path& library) { return load(library.filename(), RTLD_NOLOAD) && !load(library, RTLD_NOLOAD); }

// Such as ".19.0", or nothing without the header.
std::string cudnn_release(const fs::path& header) {
  std::ifstream text(header);
  std::string release;
  for (std::string word, before; text >> word; before = word) {
    if (before == "#define" && (word == "CUDNN_MINOR" || word == "CUDNN_PATCHLEVEL") && text >> word)
      release += '.' + word;
  }
  return release;
}

// cuDNN would load its parts on first use, and look in LD_LIBRARY_PATH before its own folder.
void load_cudnn(const fs::path& library) {
  const fs::path folder = library.parent_path();
  if (std::ranges::any_of(entries_of(folder, "libcudnn_"), has_rival)) return;
  const std::string release = cudnn_release(folder.parent_path() / "include" / "cudnn_version.h");
  load(library);
  // The other parts need the first two.
  for (const char* prefix : {"libcudnn_graph.so", "libcudnn_ops.so", "libcudnn_"}) {
    for (const fs::path& part : entries_of(folder, prefix)) {
      // cuDNN asks for a part by its full version first. Where the system has that, ours would be a second copy.
      if (release.empty() || !load(part.filename().string() + release)) load(part);
    }
  }
}

}  // namespace

void set_python_path(std::vector<std::string> folders) {
  const std::scoped_lock held(python_path().lock);
  python_path().folders = std::move(folders);
}

void cuda::load_from_wheel(const std::string& soname) {
  const std::scoped_lock held(python_path().lock);
  const std::optional<fs::path> library = find_in_wheels(python_path().folders, soname);
  if (!library || has_rival(*library)) return;
  if (soname.starts_with("libcudnn.")) return load_cudnn(*library);
  // The parts come first, or LD_LIBRARY_PATH could supply those of another version.
  const char* parts = soname.starts_with("libcublas.") ? "libcublasLt.so" : "libnvrtc-builtins.so";
  for (const fs::path& part : entries_of(library->parent_path(), parts)) load(part);
  load(*library);
}

}  // namespace gsyn
