#pragma once

// A NIR graph as plain data, with nested graphs laid flat. Arrays have NIR's order of axes, features first.

#include <algorithm>
#include <cmath>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/box.hpp"
#include "core/shape.hpp"

namespace gsyn::nir {

struct Array {
  enum class Type { float32, float64, whole };

  Extents shape;
  std::vector<double> values;
  Type type = Type::float32;

  static Array of(double value, Type type = Type::float64) { return {{}, {value}, type}; }
  static Array whole(const Extents& numbers);
  /// One value stands for all.
  double operator[](Index i) const { return values[values.size() == 1 ? 0 : i]; }
  bool is_uniform() const;
  bool is(double value) const { return is_uniform() && values[0] == value; }
  /// Whether its values differ along the first axis at most.
  bool is_by_feature() const;
};

/// formula(values…) for each element.
template <class Formula, class... More>
Array each(const Formula& formula, Array first, const More&... more) {
  const double uniform = first[0];
  first.values.resize(std::max({first.values.size(), more.values.size()...}), uniform);
  for (Index i = 0; i < std::ssize(first.values); ++i) first.values[i] = formula(first.values[i], more[i]...);
  return first;
}

/// The time constant with which a step of Euler's method decays by e^(−dt / tau).
inline double euler_time(double tau, double dt) { return dt / -std::expm1(-dt / tau); }

/// What gsyn notes in a file's metadata, since NIR has no field for it.
using Hints = std::map<std::string, std::string>;

struct Node {
  /// The type of the ends of a nested graph, which pass their input on.
  static constexpr const char* port = "port";

  std::string name;
  std::string type;
  std::map<std::string, Array> fields{};
  std::string padding{};  ///< where that field is a word
  Hints hints{};

  bool has(const std::string& field) const { return fields.contains(field); }
  /// Throws InputError where it is missing.
  const Array& operator[](const std::string& field) const;
  /// Whole numbers from `least` on. With a `count`, one stands for all.
  Extents wholes(const std::string& field, Index least, std::optional<Index> count = {}) const;
  /// "LIF 'hidden'"
  std::string subject() const;
};

struct Edge {
  std::size_t from = 0;
  std::size_t to = 0;
};

struct Graph {
  std::vector<Node> nodes;
  std::vector<Edge> edges;
  Hints hints;

  /// "the edge 'a' → 'b'"
  std::string subject(const Edge& edge) const;
};

/// The order in which nodes are computed within a step.
struct NodeOrder {
  std::vector<std::size_t> nodes;
  /// For each edge, whether it closes a loop, and so delivers the step before.
  std::vector<bool> closes_loop;
};

/// A loop closes at a node with the hint `closes_loop`, or else where a search from the inputs first comes back.
NodeOrder order_of(const Graph& graph);

Index count_of(const Extents& shape);
/// Early exporters left a batch axis in.
Extents without_leading_ones(Extents shape);
/// The layer for an array. Axes beyond the fourth are merged.
Shape layer_for(const Extents& shape);

}  // namespace gsyn::nir
