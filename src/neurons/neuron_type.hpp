#pragma once

// A type of neuron, as an entry of the section `neurons` defines it.

#include "equations/step.hpp"
#include "files/params/key.hpp"

namespace gsyn::equations {

/// A default or a start: an expression of parameters or, without that, a value as a layer's key would have it.
struct Declared {
  std::string name;
  Value value;
  std::optional<Id> expression{};
};

struct NeuronType {
  /// dt follows the last.
  std::vector<Declared> parameters{};
  std::vector<Declared> states{};
  std::vector<std::string> channels{};
  std::vector<std::string> conductances{};  ///< the channels that take no negative weights
  Step step{};                              ///< of parameters, not yet of coefficients
  std::vector<Id> before_reset{};           ///< for each state
  std::vector<bool> is_integrated{};
  bool fires = false;
  std::string method{};  ///< empty without differential equations
  std::string requirement{};
  std::vector<std::string> warnings{};

  std::optional<std::size_t> parameter(std::string_view name) const;
};

Keys definition_keys();

/// Throws InputError. `subject` is such as "neuron type 'adex'".
NeuronType translate(const Value& definition, const std::string& subject, const SourceLocation& location);

}  // namespace gsyn::equations
