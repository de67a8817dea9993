#pragma once

#include "ranks/group.hpp"

namespace gsyn {

/// The whole job. This class is a process that no launcher started.
class World {
 public:
  virtual ~World() = default;

  virtual Group& ranks() { return alone_; }
  /// For a rank that has failed: whether it is the one to say why. It waits briefly for others that fail too.
  virtual bool claim_failure() { return true; }
  /// Follows claim_failure. Where some ranks have not failed, it ends the whole job and does not return.
  virtual void abandon(int /*status*/) {}

 private:
  Group alone_;
};

/// Whether a launcher such as mpirun or srun started this process.
bool was_launched();
/// Starts MPI if it started several.
std::unique_ptr<World> join_world();

/// From mpi.cpp or its stand-in.
std::unique_ptr<World> start_mpi();
bool built_with_mpi();

}  // namespace gsyn
