#pragma once

// The built-in neurons, as definitions like any user's.

#include <map>
#include <memory>

#include "neurons/neuron_type.hpp"

namespace gsyn::equations {

/// Which form each varying part of a definition takes, such as {"transfer", "sigmoid"}. The default is its first.
using Choices = std::map<std::string, std::string>;

/// As YAML.
std::string built_in_text(const std::string& name, const Choices& choices = {});
std::shared_ptr<const NeuronType> built_in(const std::string& name, const Choices& choices = {});
/// The step of one that has no parameters.
Step built_in_step(const std::string& name);

/// Of a piecewise transfer.
inline constexpr std::size_t most_points = 16;

/// The parameter that may change during a run, in the types that have it.
inline constexpr std::string_view live_parameter = "time_scale";

/// Every form of every built-in neuron, with the usual sets of low parts, each once.
std::vector<Step> built_in_steps();

}  // namespace gsyn::equations
