#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "compute/ops/op.hpp"
#include "compute/ops/sites.hpp"
#include "equations/step.hpp"

namespace gsyn {

struct Coefficient {
  /// What shares one value. An array by `line` has one for each neuron of a line of cells, and so serves for values by
  /// feature.
  enum class Scope { layer, line, neuron, element };

  float value = 0;
  Scope scope = Scope::layer;
  /// Whether its value may shape the code, as a condition, a 0 or an infinity does. Other numbers stay arguments.
  bool is_structural = false;
};

/// What a model lets a layer's neurons take for granted.
struct Surroundings {
  std::vector<bool> silent_channels;
  std::vector<bool> private_zero_states;
  bool restarts = false;
};

/// Advances every neuron of a layer by one step.
///
/// Inputs: each channel, packed and aligned, or absent where nothing delivers to it; then an array for each coefficient
/// that is not the layer's. Outputs: the activity, with packed rows; the Monitor; then each state, packed and aligned.
struct Update {
  static constexpr std::string_view name = "update";
  static constexpr std::size_t first_state = 2;

  std::shared_ptr<const equations::Step> general;
  std::vector<Coefficient> coefficients{};
  Sites sites{};
  /// The same step with less work, for this layer alone.
  std::shared_ptr<const equations::Step> special = general;

  static Update of(equations::Step step) { return {std::make_shared<const equations::Step>(std::move(step))}; }
  Update within(const Surroundings& surroundings) const;
  void describe(OpTraits& traits) const;
};

}  // namespace gsyn
