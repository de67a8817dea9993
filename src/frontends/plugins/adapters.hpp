#pragma once

// From a plugin's types to the registry's.

#include "gsyn/plugin.hpp"
#include "model/registry.hpp"

namespace gsyn {

ConnectionType adapt(const plugin::ConnectionType& type);
LayerType adapt(const plugin::Type<plugin::Layer>& type);
RuleType adapt(const plugin::Type<plugin::Rule>& type);
ProbeType adapt(const plugin::Type<plugin::Probe>& type);

}  // namespace gsyn
