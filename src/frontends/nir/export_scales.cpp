#include <algorithm>

#include "frontends/nir/exporting.hpp"

namespace gsyn::nir {
namespace {

// A diagonal matrix of more features would swell the file.
constexpr Index widest_diagonal = 4096;

bool closes_loop(const Node& node) { return node.hints.contains("closes_loop"); }

// The first axis of each array is that of the features, or of a weight's outputs.
void scale_features(Array& array, const Array& scale) {
  const Index own = std::ssize(array.values) / array.shape[0];
  const Index other = std::ssize(scale.values) / scale.shape[0];
  for (Index i = 0; i < std::ssize(array.values); ++i) array.values[i] *= scale[i / own * other];
}

void scale_all(Array& array, double factor) {
  for (double& value : array.values) value *= factor;
}

class ScaleRemoval {
 public:
  explicit ScaleRemoval(Graph& graph) : graph_(graph), nodes_(graph.nodes) {}

  void run() {
    std::vector<std::size_t> scales = order_of(graph_).nodes;
    std::erase_if(scales, [this](std::size_t node) { return nodes_[node].type != "Scale"; });
    const auto fold = [this](std::size_t node, bool (ScaleRemoval::*way)(std::size_t)) {
      if (!scale(node).is(1) && (this->*way)(node)) std::ranges::fill(scale(node).values, 1);
    };
    std::for_each(scales.rbegin(), scales.rend(), [&](std::size_t node) { fold(node, &ScaleRemoval::fold_back); });
    for (const std::size_t node : scales) {
      fold(node, &ScaleRemoval::fold_forward);
      fold(node, &ScaleRemoval::fold_into_potentials);
    }
    // From the last on, so that the others keep their numbers.
    std::ranges::sort(scales, std::greater());
    for (const std::size_t node : scales) is_needless(node) ? bypass(node) : restate_as_weights(nodes_[node]);
  }

 private:
  Array& scale(std::size_t node) { return nodes_[node].fields.at("scale"); }

  std::vector<std::size_t> ends_at(std::size_t node, std::size_t Edge::*near, std::size_t Edge::*far) const {
    std::vector<std::size_t> found;
    for (const Edge& edge : graph_.edges) {
      if (edge.*near == node) found.push_back(edge.*far);
    }
    return found;
  }
  std::vector<std::size_t> sources(std::size_t node) const { return ends_at(node, &Edge::to, &Edge::from); }
  std::vector<std::size_t> readers(std::size_t node) const { return ends_at(node, &Edge::from, &Edge::to); }
  bool multiplies(std::size_t node) const { return nodes_[node].has("weight") || nodes_[node].has("scale"); }

  bool fold_back(std::size_t node) {
    const std::vector<std::size_t> before = sources(node);
    const auto takes_it = [this](std::size_t other) { return multiplies(other) && readers(other).size() == 1; };
    if (!scale(node).is_by_feature() || !std::ranges::all_of(before, takes_it)) return false;
    for (const std::size_t other : before) {
      for (const char* field : {"weight", "bias", "scale"}) {
        if (nodes_[other].has(field)) scale_features(nodes_[other].fields.at(field), scale(node));
      }
    }
    return true;
  }

  bool fold_forward(std::size_t node) {
    if (!scale(node).is_uniform()) return false;
    std::vector<std::size_t> takers;
    for (std::vector<std::size_t> left = readers(node); !left.empty();) {
      const std::size_t next = left.back();
      left.pop_back();
      if (next == node || sources(next).size() > 1 || nodes_[next].has("r") || nodes_[next].type == "Output")
        return false;
      if (multiplies(next)) {
        takers.push_back(next);
      } else {
        std::ranges::copy(readers(next), std::back_inserter(left));
      }
    }
    for (const std::size_t taker : takers)
      scale_all(nodes_[taker].fields.at(nodes_[taker].has("weight") ? "weight" : "scale"), scale(node)[0]);
    return true;
  }

  // Neurons fire alike if their input and all their potentials shrink alike.
  bool fold_into_potentials(std::size_t node) {
    const std::vector<std::size_t> after = readers(node);
    if (!scale(node).is_uniform() || scale(node)[0] <= 0 || after.size() != 1 || sources(after[0]).size() > 1 ||
        !nodes_[after[0]].has("v_threshold"))
      return false;
    for (auto& [name, field] : nodes_[after[0]].fields) {
      if (name.starts_with("v_")) scale_all(field, 1 / scale(node)[0]);
    }
    return true;
  }

  bool is_needless(std::size_t node) {
    if (!scale(node).is(1) || closes_loop(nodes_[node])) return false;
    const std::vector<std::size_t> before = sources(node);
    const bool only_neurons_can_follow =
        before.empty() || std::ranges::any_of(before, [this](std::size_t other) { return closes_loop(nodes_[other]); });
    // NIRTorch adds nothing up at an Output, and the nir package refuses an edge twice.
    return std::ranges::none_of(readers(node), [&](std::size_t reader) {
      const std::vector<std::size_t> others = sources(reader);
      return (only_neurons_can_follow && !nodes_[reader].has("r")) ||
             (nodes_[reader].type == "Output" && before.size() > 1) ||
             std::ranges::find_first_of(others, before) != others.end();
    });
  }

  void bypass(std::size_t node) {
    const std::vector<std::size_t> after = readers(node);
    for (const std::size_t source : sources(node)) {
      for (const std::size_t reader : after) graph_.edges.push_back({source, reader});
    }
    std::erase_if(graph_.edges, [node](const Edge& edge) { return edge.from == node || edge.to == node; });
    for (Edge& edge : graph_.edges) edge = {edge.from - (edge.from > node ? 1 : 0), edge.to - (edge.to > node ? 1 : 0)};
    nodes_.erase(nodes_.begin() + static_cast<Index>(node));
  }

  // A diagonal matrix, or a convolution of one cell.
  static void restate_as_weights(Node& node) {
    const Array scale = node["scale"];
    const Index features = scale.shape[0];
    const Index axes = std::ssize(scale.shape) - 1;
    if (!scale.is_by_feature() || features > widest_diagonal || axes > 2) return;
    Array weight{{features, features}, std::vector<double>(features * features)};
    for (Index i = 0; i < features; ++i) weight.values[i * features + i] = 1;
    scale_features(weight, scale);
    weight.shape.resize(2 + axes, 1);
    node.type = axes == 0 ? "Linear" : (axes == 1 ? "Conv1d" : "Conv2d");
    node.fields = {{"weight", weight}};
    if (axes == 0) return;
    node.fields.insert({{"bias", {{features}, std::vector<double>(features)}},
                        {"stride", setting(Extents(axes, 1))},
                        {"dilation", setting(Extents(axes, 1))},
                        {"padding", setting(Extents(axes, 0))},
                        {"groups", setting({1})},
                        {"input_shape", setting({scale.shape.begin() + 1, scale.shape.end()})}});
  }

  Graph& graph_;
  std::vector<Node>& nodes_;
};

}  // namespace

void remove_scales(Graph& graph) { ScaleRemoval(graph).run(); }

}  // namespace gsyn::nir
