#include "frontends/nir/graph.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/error.hpp"
#include "core/text.hpp"

namespace gsyn::nir {

Array Array::whole(const Extents& numbers) {
  return {{std::ssize(numbers)}, {numbers.begin(), numbers.end()}, Type::whole};
}

bool Array::is_uniform() const {
  return !values.empty() && std::ranges::adjacent_find(values, std::not_equal_to()) == values.end();
}

bool Array::is_by_feature() const {
  const Index cells = std::ssize(values) / shape[0];
  for (Index i = 0; i < std::ssize(values); ++i) {
    if (values[i] != values[i - i % cells]) return false;
  }
  return true;
}

const Array& Node::operator[](const std::string& field) const {
  const auto found = fields.find(field);
  if (found == fields.end() || found->second.values.empty()) throw InputError(field + ": this field is missing");
  for (const double value : found->second.values) {
    if (!(std::abs(value) <= std::numeric_limits<float>::max()))
      throw InputError(fmt::format("{}: found {}, expected finite float32 numbers", field, value));
  }
  return found->second;
}

Extents Node::wholes(const std::string& field, Index least, std::optional<Index> count) const {
  constexpr Index most = std::numeric_limits<std::int32_t>::max();
  Extents numbers;
  for (const double value : (*this)[field].values) {
    if (value != std::floor(value) || value < static_cast<double>(least) || value > most)
      throw InputError(fmt::format("{}: found {}, expected a whole number from {} to {}", field, value, least, most));
    numbers.push_back(static_cast<Index>(value));
  }
  if (count && numbers.size() == 1) numbers.resize(*count, Index{numbers[0]});
  if (count && std::ssize(numbers) != *count)
    throw InputError(fmt::format("{}: found {} numbers, expected {}", field, numbers.size(), *count));
  return numbers;
}

std::string Node::subject() const { return type + " " + quote(name); }

std::string Graph::subject(const Edge& edge) const {
  return fmt::format("the edge {} → {}", quote(nodes[edge.from].name), quote(nodes[edge.to].name));
}

NodeOrder order_of(const Graph& graph) {
  NodeOrder node_order{{}, std::vector<bool>(graph.edges.size())};
  std::vector<std::vector<std::size_t>> leaving(graph.nodes.size());
  std::vector<bool> is_fed(graph.nodes.size());
  for (std::size_t i = 0; i < graph.edges.size(); ++i) {
    const Edge& edge = graph.edges[i];
    node_order.closes_loop[i] = graph.nodes[edge.from].hints.contains("closes_loop");
    if (!node_order.closes_loop[i]) leaving[edge.from].push_back(i);
    is_fed[edge.to] = true;
  }
  std::vector<std::size_t> starts(graph.nodes.size());
  std::iota(starts.begin(), starts.end(), 0);
  std::ranges::stable_sort(starts, {}, [&](std::size_t node) {
    return std::tuple(graph.nodes[node].type != "Input", bool{is_fed[node]}, !graph.nodes[node].has("r"));
  });

  enum class Visit { none, begun, done };
  std::vector<Visit> visits(graph.nodes.size());
  std::vector<std::size_t> followed(graph.nodes.size());
  for (const std::size_t start : starts) {
    std::vector<std::size_t> path;
    if (visits[start] == Visit::none) path.push_back(start);
    while (!path.empty()) {
      const std::size_t node = path.back();
      visits[node] = Visit::begun;
      if (followed[node] == leaving[node].size()) {
        visits[node] = Visit::done;
        node_order.nodes.push_back(node);
        path.pop_back();
        continue;
      }
      const std::size_t edge = leaving[node][followed[node]++];
      const std::size_t next = graph.edges[edge].to;
      if (visits[next] == Visit::begun) node_order.closes_loop[edge] = true;
      if (visits[next] == Visit::none) path.push_back(next);
    }
  }
  std::ranges::reverse(node_order.nodes);
  std::ranges::stable_sort(node_order.nodes, {}, [&](std::size_t node) {
    return graph.nodes[node].type == "Input" ? node : graph.nodes.size();
  });
  return node_order;
}

Index count_of(const Extents& shape) { return std::ranges::count(shape, 0) > 0 ? 0 : checked_count(shape); }

Extents without_leading_ones(Extents shape) {
  shape.erase(shape.begin(), std::ranges::find_if(shape, [](Index extent) { return extent != 1; }));
  return shape;
}

Shape layer_for(const Extents& shape) {
  Extents extents = shape.empty() ? Extents{1} : shape;
  checked_count(extents);
  for (; extents.size() > spatial_axes + 1; extents.erase(extents.begin())) extents[1] *= extents[0];
  std::rotate(extents.begin(), extents.begin() + 1, extents.end());
  return Shape::of(extents);
}

}  // namespace gsyn::nir
