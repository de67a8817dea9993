#pragma once

// A host's way to the arrays of an executor.

#include "gsyn/embed.hpp"
#include "runtime/engine/executor.hpp"

namespace gsyn::embed {

/// An array with its axes in the order that users know.
struct Exposed {
  std::string name;  ///< for messages
  Operand operand;   ///< a packed NHWC copy of it has that order
  Extents shape;     ///< as in a file
  Extents fine;      ///< with a matrix's axes taken apart, which strides can describe

  /// With a batch, and `rank` spatial axes.
  static Exposed of_neurons(const std::string& subject, const std::string& variable, const Operand& operand, int rank);
  /// `which` is the key that gave its values. A clone or a transpose has the weights that it shares.
  static Exposed of_connection(const Model& model, const Graph& graph, std::size_t connection,
                               const std::string& which);
};

/// What a host calls each of a connection's `named_weights`.
std::vector<std::string> array_names(const gsyn::Connection& c);

/// Each of a connection's `named_weights`, as its path, that name and the weights.
template <class Owner>
auto keyed_weights(Owner& c) {
  const std::vector<std::string> keys = array_names(c);
  std::vector<std::tuple<std::string, std::string, decltype(&*c.lowered.weights)>> all;
  all.reserve(keys.size());
  for (const auto& [path, weights] : named_weights(c)) all.emplace_back(path, keys[all.size()], weights);
  return all;
}

class ArrayAccess {
 public:
  ArrayAccess(Executor& executor, Backend& backend) : executor_(executor), backend_(backend) {}

  Array view(const Exposed& array) const;
  /// These wait for the work that is queued, and for their own.
  Values read(const Exposed& array) const;
  void write(const Exposed& array, const ConstTensorView& values) const;

  /// Throws unless these are packed, finite floats of that shape, which can be read.
  void check(const std::string& name, const ConstTensorView& values, const std::vector<Extents>& shapes) const;

 private:
  void copy(const View<const void>& from, const View<void>& to) const;
  bool is_finite_on_device(std::span<const float> values) const;

  Executor& executor_;
  Backend& backend_;
  mutable Memory flag_{nullptr, nullptr};  // kept, since a host may feed on every step
};

}  // namespace gsyn::embed
