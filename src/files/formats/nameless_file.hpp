#pragma once

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <system_error>

#include "core/text.hpp"
#include "files/formats/file.hpp"

namespace gsyn {

/// An empty file for reading and writing, which is gone once it is closed. Throws std::system_error.
inline std::unique_ptr<std::FILE, FileCloser> nameless_file(const std::string& folder) {
  std::string name = folder + "/gsyn-XXXXXX";
  const int descriptor = mkostemp(name.data(), O_CLOEXEC);
  std::unique_ptr<std::FILE, FileCloser> file(descriptor == -1 ? nullptr : fdopen(descriptor, "r+b"));
  if (descriptor != -1 && !file) close(descriptor);
  if (descriptor != -1 && unlink(name.c_str()) == 0 && file) return file;
  const int cause = errno;
  throw std::system_error(cause, std::generic_category(), "cannot make a temporary file in " + quote(folder));
}

}  // namespace gsyn
