#pragma once

// What the parts of lowering share.

#include "compiler/lowering/lower.hpp"
#include "core/text.hpp"

namespace gsyn {

struct Lowering {
  const Model& whole;
  const Model& model;  ///< the rank's
  Graph graph{};

  /// Adds the edge, and returns what it reads.
  Operand read(Edge edge, const Halo& reach = {});
  /// An edge of a connection from its pre layer, with its reach.
  Operand read_pre(std::size_t connection, Index lag, Moment moment, const Schedule& when);
  Operand activity_of(std::size_t layer) const;
  Operand channel_of(std::size_t layer, std::size_t channel) const;
  /// Any array of a layer or, for weights, of a connection.
  Operand array_of(std::size_t part, const Variable& variable) const;
  /// The SynapseTable of a connection's listed synapses. It is made for the first that asks.
  Operand table_of(std::size_t connection, bool by_post);
  /// Its frames get their memory once the windows are known.
  std::size_t add_queue(std::vector<Queue>& queues, Queue queue, const Dims& frame, const Part& owner);

  /// Runs the tasks at the start of each step that restarts.
  void at_restarts(ScanId scan, const Restarts& restarts, const Tasks& tasks, const Part& owner);
  void tie(ScanId first, ScanId second, std::string reason, const Part* owner = nullptr) {
    graph.ties.push_back({first, second, std::move(reason), owner});
  }
};

void add_layer_arrays(Lowering& lowering, std::size_t i);
void add_connection_arrays(Lowering& lowering, std::size_t i);
void add_learning_arrays(Lowering& lowering, std::size_t i);

void lower_layer(Lowering& lowering, std::size_t i);
void lower_delivery(Lowering& lowering, std::size_t i);
/// What a rule does between the arrival of activity and its delivery.
Tasks tasks_before_delivery(Lowering& lowering, std::size_t i);
/// Of all connections, in this order.
void lower_learning(Lowering& lowering, std::span<const std::size_t> connections);
/// After the learning, which it must not disturb.
void lower_adaptive_step(Lowering& lowering, std::size_t i);
void lower_probe(Lowering& lowering, std::size_t i);
void lower_training(Lowering& lowering);

/// Its first input is the array to reduce.
Task reducing(const Reduction& reduction, const LayerArrays& layer, const Operand& source, const Operand& result);

}  // namespace gsyn
