// A layer for the CPU alone, with the mistake that the environment's FAULT names.

#include <csignal>
#include <cstdlib>
#include <fstream>
#include <limits>

#include "gsyn/plugin.hpp"

namespace {

using namespace gsyn::plugin;

// Tells a test that the library's code ran.
const bool has_left_mark = std::getenv("MARK") != nullptr && std::ofstream(std::getenv("MARK"));

Layer build(const std::string& fault, const Params& params) {
  if (fault == "reads") params.number("absent");
  if (fault == "kind") params.boolean("level");
  if (fault == "refuses") params.fail("level", "it does not suit");
  if (fault == "signal") static_cast<void>(std::signal(SIGUSR1, SIG_IGN));
  Layer layer{.states = {{fault == "state" ? "excitatory" : "v"}}};
  if (fault == "many") layer.states.resize(most_arrays + 1);
  if (fault == "kernel") return layer;
  const float level =
      fault == "nan" ? std::numeric_limits<float>::quiet_NaN() : static_cast<float>(params.number("level"));
  layer.update =
      each(&Update::activity, [level](const Update& update, const Position& at) { update.activity[at] = level; });
  if (fault == "throws") layer.update.cpu = [](const Update& /*update*/) { throw std::runtime_error("it broke"); };
  return layer;
}

void add_types(Registry& registry) {
  const std::string fault = std::getenv("FAULT") != nullptr ? std::getenv("FAULT") : "";
  Type<Layer> type{"steady",
                   "A constant.",
                   {{.name = "level", .doc = "Its value.", .fallback = "2", .least = 0}},
                   std::bind_front(build, fault)};
  if (fault.starts_with("name=")) type.name = fault.substr(fault.find('=') + 1);
  if (fault.starts_with("key=")) type.keys[0].name = fault.substr(fault.find('=') + 1);
  if (fault == "fallback") type.keys[0].fallback = "-1";
  if (fault == "build") type.build = nullptr;
  registry.layers.push_back(type);
}

}  // namespace

GSYN_PLUGIN(add_types);
