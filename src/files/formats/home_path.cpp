#include "files/formats/home_path.hpp"

#include <pwd.h>
#include <unistd.h>

#include <vector>

#include "core/environment.hpp"

namespace gsyn {

std::filesystem::path expand_home(const std::string& path) {
  if (!path.starts_with('~')) return path;
  const std::string user = path.substr(1, path.find('/') - 1);
  const std::string rest = path.substr(1 + user.size());
  if (const std::string home = environment_variable("HOME"); user.empty() && !home.empty()) return home + rest;
  passwd entry{};
  passwd* found = nullptr;
  std::vector<char> texts(1 << 16);
  const int error = user.empty() ? getpwuid_r(getuid(), &entry, texts.data(), texts.size(), &found)
                                 : getpwnam_r(user.c_str(), &entry, texts.data(), texts.size(), &found);
  return error == 0 && found != nullptr ? found->pw_dir + rest : path;
}

}  // namespace gsyn
