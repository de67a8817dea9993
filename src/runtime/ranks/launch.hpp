#pragma once

#include <string>

#include "core/index.hpp"

namespace gsyn {

/// What the environment says of the launcher that started this process.
struct Launch {
  /// How the launcher lets MPI find the other tasks.
  enum class Protocol { none, pmi, pmix, open_mpi };

  std::string launcher{};  ///< for messages
  Protocol protocol = Protocol::none;
  Index rank = 0;
  Index tasks = 1;         ///< at least
  bool is_counted = true;  ///< false where only MPI can tell how many tasks there are
};

Launch find_launch();

}  // namespace gsyn
