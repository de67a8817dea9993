// A plugin that gsyn must refuse before it calls anything.

#include <cstdlib>

#include "gsyn/plugin.hpp"

using namespace gsyn::plugin;

extern "C" const Entry gsyn_plugin{[](Registry& /*registry*/) { std::abort(); }, INTERFACE, "9.9.9", MARK};
