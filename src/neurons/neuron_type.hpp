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

/// What a synapse does at its events. Its first state is the weight, its one channel is the time since its last event,
/// and its activity is what it delivers.
struct SynapseType {
  NeuronType on_pre;
  NeuronType on_post;
};

Keys definition_keys();
Keys synapse_keys();

/// Throws InputError. `subject` is such as "neuron type 'adex'".
NeuronType translate(const Value& definition, const std::string& subject, const SourceLocation& location);
/// Likewise, for a mapping with the synapse_keys.
SynapseType translate_synapse(const Value& definition, const std::string& subject, const SourceLocation& location);

}  // namespace gsyn::equations
