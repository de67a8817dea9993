#pragma once

// The params of an imported graph. A node without a state gets a layer only where it cannot be part of a connection.

#include <memory>
#include <set>

#include "files/params/mapping.hpp"
#include "frontends/nir/graph.hpp"

namespace gsyn::nir {

/// Between two places of arrays with the features first.
struct Synapse {
  Index from = 0;
  Index to = 0;
  double weight = 1;
  Index delay = 0;
};

/// What a connection computes.
struct Operation {
  std::string name;
  Mapping keys{SourceLocation{}};
  std::optional<Shape> post{};  ///< the only layer that it can deliver to
  bool has_bias = false;
  std::shared_ptr<const std::vector<Synapse>> synapses{};  ///< of a sparse one

  static Operation sparse(std::string name, std::vector<Synapse> synapses);
};

/// A layer's activity of `delay` steps ago, through an operation or else times `scale`.
struct Term {
  std::size_t layer = 0;
  Index delay = 0;
  double scale = 1;
  std::optional<Operation> operation{};
};

/// What flows along an edge: a sum of terms. With the features first, a term's values have the order of `shape`.
struct Signal {
  std::string name;  ///< for a layer that comes to hold it
  Extents shape;
  std::vector<Term> terms{};

  bool has_bias() const;
  /// Whether it is a layer's activity, of any step.
  bool is_plain() const { return terms.size() == 1 && !terms[0].operation && terms[0].scale == 1; }
};

class Draft {
 public:
  /// Adds a layer that receives the signal, and has its values in the same order. Its keys are still to be set.
  std::size_t add_layer(const std::string& name, const std::string& type, Signal input,
                        std::optional<Shape> shape = {});
  /// The signal as one layer's activity, in a layer of that shape if one is named.
  Term held(const Signal& signal, const std::optional<Shape>& wanted = {});
  /// Delivers the signal of the step before.
  void close_loop(Signal signal, std::size_t layer);

  Mapping& keys(std::size_t layer) { return layers_[layer].keys; }
  const Shape& shape(std::size_t layer) const { return layers_[layer].shape; }
  const std::string& name(std::size_t layer) const { return layers_[layer].name; }
  std::size_t layer_count() const { return layers_.size(); }

  /// A number where all are equal, or else a file. The array has a value for each neuron, with the features first.
  void set_per_neuron(std::size_t layer, const std::string& key, const Array& array);
  Value file(const std::string& name, Extents shape, std::vector<float> values);
  void add_probe(const std::string& name, const Mapping& keys);
  Value params(const Mapping& simulation) const;

 private:
  struct Drafted {
    std::string name;
    Shape shape;
    Mapping keys{SourceLocation{}};
  };

  std::optional<Shape> needed_shape(const Term& term) const;
  void fit(Signal& signal, const Shape& shape);
  void connect(const Term& term, std::size_t layer, Index extra_steps);
  Value synapse_file(const Operation& operation, const Shape& pre, const Shape& post);
  std::string new_name(const std::string& kind, const std::string& wanted);

  std::vector<Drafted> layers_;
  Mapping connections_{SourceLocation{}};
  Mapping probes_{SourceLocation{}};
  std::map<std::pair<std::string, std::string>, int> uses_of_name_;
};

}  // namespace gsyn::nir
