#pragma once

#include <set>

#include "interfaces/embed/arrays.hpp"

namespace gsyn::embed {

/// Whether the array is a layer's, and no connection's, which may have the same name. Throws if there is neither.
bool names_layer(const Model& model, const std::string& part, const std::string& variable);

/// A plan's arrays by name. It sees to it that what the host writes counts from the next step on.
class ModelArrays {
 public:
  ModelArrays(const Model& model, const Graph& graph, Executor& executor, Backend& backend)
      : model_(model), graph_(graph), executor_(executor), access_(executor, backend) {}

  Values read(const std::string& part, const std::string& variable) const;
  void write(const std::string& part, const std::string& variable, const ConstTensorView& values);
  Array view(const std::string& part, const std::string& variable);
  /// A connection's array, in PyTorch's order.
  std::vector<float> weights(const std::string& connection, const std::string& key) const;
  void set_weights(const std::string& connection, const std::string& key, std::span<const float> values);
  /// It also takes values that are not finite.
  void feed_unchecked(const std::string& layer, std::span<const float> values);
  /// Before any steps are queued.
  void take_in_changes();

 private:
  struct Found {
    Exposed array;
    bool writable = true;
    std::vector<std::size_t> cleared_by{};  ///< the layers whose restarts return it to its start
    Restarts restarts{};                    ///< also those that it follows for the sake of later layers
  };

  Found find(const std::string& part, const std::string& variable) const;
  std::size_t connection_named(const std::string& name) const;
  Found find_in_layer(std::size_t i, const std::string& variable) const;
  Found find_in_connection(std::size_t i, const std::string& variable) const;
  void show_again(std::size_t companion) const;

  const Model& model_;
  const Graph& graph_;
  Executor& executor_;
  ArrayAccess access_;
  std::set<BufferId> touched_;
};

}  // namespace gsyn::embed
