#pragma once

#include <cstdlib>
#include <string>

namespace gsyn {

/// Empty where it is not set.
inline std::string environment_variable(const char* name) {
  const char* text = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): gsyn sets no variable
  return text == nullptr ? "" : text;
}

}  // namespace gsyn
