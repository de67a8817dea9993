#pragma once

#include <stdexcept>

namespace gsyn {

/// A run that cannot go on for its numbers, so that a resume would not help.
struct Diverged : std::runtime_error {
  using std::runtime_error::runtime_error;
};

}  // namespace gsyn
