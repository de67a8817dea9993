#pragma once

#include "runtime/ranks/group.hpp"
#include "runtime/ranks/launch.hpp"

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

/// Whether an MPI launcher, such as mpirun or srun --mpi=pmix, started this process.
bool was_launched();
/// Whether this process would be a rank other than 0. It does not start MPI.
bool is_later_rank();
/// Starts MPI if a launcher started several tasks. Throws InputError where they cannot work together.
std::unique_ptr<World> join_world();

// From mpi.cpp or its stand-in.

/// False for a launcher with which this MPI is known not to work. To try it could abort the process.
bool may_join(const Launch& launch);
std::unique_ptr<World> start_mpi();
/// A sentence on how to start that many ranks.
std::string launch_advice(const std::string& tasks);
bool built_with_mpi();

}  // namespace gsyn
