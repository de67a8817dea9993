#pragma once

// How each type of node becomes part of a Draft.

#include "core/error.hpp"
#include "frontends/nir/assumptions.hpp"
#include "frontends/nir/draft.hpp"

namespace gsyn::nir {

struct Importing {
  double dt = 1;
  Assumptions assumptions;
  /// The nir package takes a kernel's height for its width too, so the shapes that it stores after such a one are
  /// wrong.
  bool has_oblong_kernel = false;
  Draft draft{};
  std::vector<std::string> notes{};

  /// Throws a Misfit where the shapes differ, unless such a kernel explains it.
  void check_stated(const Node& node, const std::string& field, const Extents& stated, const Extents& found);
};

/// A node cannot take the shape that reaches it.
class Misfit : public InputError {
 public:
  explicit Misfit(const std::string& expected) : InputError(expected) {}
};

bool is_neuron(const Node& node);
/// Returns its layer.
std::size_t import_neuron(const Node& node, const Signal& input, Importing& state);

/// The types without a state, by name.
using Stateless = Signal (*)(const Node& node, const Signal& input, Importing& state);
const std::map<std::string, Stateless>& stateless_types();
/// The spatial axes that a convolution or a pooling slides over, or else 0.
Index window_axes(const Node& node);

/// A field with a value for each element of the input, or one for all.
Array per_element(const Node& node, const std::string& field, const Extents& shape, Importing& state);

}  // namespace gsyn::nir
