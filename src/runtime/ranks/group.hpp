#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/index.hpp"

namespace gsyn {

/// Some processes of a job. This class is a process on its own, and MPI's groups override it. Every rank must make the
/// same calls in the same order, apart from those that name their peers.
class Group {
 public:
  enum class Reduce { sum, least, most };

  struct Message {
    Index peer = 0;
    std::span<std::byte> bytes;
  };

  /// Messages under way.
  class Post {
   public:
    virtual ~Post() = default;
    virtual void wait() = 0;
  };

  Group() = default;
  Group(const Group&) = delete;
  Group& operator=(const Group&) = delete;
  virtual ~Group() = default;

  virtual Index rank() const { return 0; }
  virtual Index size() const { return 1; }
  /// Among all the job's ranks on this machine.
  virtual Index node_rank() const { return 0; }
  virtual Index node_size() const { return 1; }
  /// Its part of the CPUs that it shares with those ranks, if there are any.
  virtual std::optional<Index> cpu_share() const { return std::nullopt; }

  virtual void reduce(std::span<Index> /*values*/, Reduce /*how*/) {}
  virtual void sum(std::span<float> /*values*/) {}
  virtual void sum(std::span<double> /*values*/) {}
  virtual std::string broadcast(std::string text, Index /*from*/) { return text; }
  /// The root gets each rank's numbers, and the others nothing.
  virtual std::vector<std::vector<Index>> gather(std::span<const Index> own) { return {{own.begin(), own.end()}}; }
  /// Each rank gets the numbers of all.
  virtual std::vector<Index> gather_everywhere(std::span<const Index> own) { return {own.begin(), own.end()}; }
  /// The ranks of the same colour, in their order.
  virtual std::unique_ptr<Group> subgroup(Index /*colour*/) { return std::make_unique<Group>(); }
  /// Waits for every rank without keeping a core busy.
  virtual void meet() {}
  /// Messages between two ranks arrive in order. `memory` holds their bytes, and is kept while MPI may touch it.
  virtual std::unique_ptr<Post> post(std::span<const Message> sends, std::span<const Message> receives,
                                     const std::shared_ptr<void>& memory);

  bool is_root() const { return rank() == 0; }
  Index reduced(Index own, Reduce how) {
    reduce(std::span(&own, 1), how);
    return own;
  }
  bool all(bool own) { return reduced(own ? 1 : 0, Reduce::least) != 0; }
};

}  // namespace gsyn
