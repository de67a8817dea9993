#pragma once

// Copies between a host's tensors and the arena of a Function. None of them waits.

#include "compute/ops/copy_arrays.hpp"
#include "gsyn/function.hpp"
#include "runtime/engine/executor.hpp"

namespace gsyn::embed {

class FunctionMemory {
 public:
  FunctionMemory(const Model& model, const Graph& graph, const Executor& executor, Backend& backend)
      : model_(model), graph_(graph), executor_(executor), backend_(backend) {}

  void write_sequence(std::size_t layer, const Operand& own, const ConstTensorView& host) const;
  /// An absent operand gives zeros.
  void read_sequence(std::size_t layer, const Operand& own, const TensorView& host) const;
  void clear(const Operand& own) const;

  void bind(const std::vector<HostArray>& arrays);
  /// Sets the flag where a value changes.
  void write_arrays() const { launch(writes_); }
  int* change_flag() const { return reinterpret_cast<int*>(flag_.get()); }
  void track_statistics() const { launch(trackings_); }
  void read_gradients(std::size_t arrays, const TensorView& host) const;

 private:
  using Launches = std::vector<CopyArrays>;

  void launch(const Launches& launches) const;
  void copy(const View<const void>& from, const View<void>& to, Index steps) const;
  void require_floats(const std::string& subject, const ConstTensorView& host) const;
  const float* packed_floats(const std::string& subject, const ConstTensorView& host, Index count) const;
  View<void> view_of(std::size_t layer, const ConstTensorView& host) const;
  float* address_of(const Operand& own) const;
  const Trained& trained(const TrainedArray& array) const;

  const Model& model_;
  const Graph& graph_;
  const Executor& executor_;
  Backend& backend_;
  Memory flag_ = backend_.allocate(sizeof(int));
  Launches writes_;
  Launches trackings_;
};

}  // namespace gsyn::embed
