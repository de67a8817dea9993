#pragma once

#include <span>

#include "compiler/graph/graph.hpp"
#include "compute/ops/backend.hpp"

namespace gsyn {

/// All the device memory of a graph, in one allocation.
class Arena {
 public:
  /// Loads the weights and the tables.
  Arena(const Graph& graph, Backend& backend);

  std::byte* address(BufferId buffer) const { return shares_[buffer].get(); }
  /// Whoever keeps a copy keeps the arena. Each buffer counts its own copies.
  const std::shared_ptr<std::byte>& memory(BufferId buffer) const { return shares_[buffer]; }

  /// Returns a buffer that a run may change to what it held at first.
  void reset(BufferId id) const;
  /// Writes all of it.
  void upload(BufferId buffer, const void* host) const;

  /// The values of an operand, without gaps, once the queued steps are done. With a type, it is packed.
  std::vector<float> read(const Operand& operand, const ValueType& packed = {}) const;
  void write(const Operand& operand, std::span<const float> values, const ValueType& packed = {}) const;

 private:
  /// From the word of the operand's first element to that of its last.
  std::span<std::byte> bytes_of(const Operand& operand, Storage storage) const;
  std::vector<std::uint32_t> download(std::span<std::byte> device) const;

  const Graph& graph_;
  Backend& backend_;
  std::vector<std::shared_ptr<std::byte>> shares_;
};

}  // namespace gsyn
