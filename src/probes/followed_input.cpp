#include "probes/followed_input.hpp"

#include <algorithm>

namespace gsyn {
namespace {

SampleSchedule followed_schedule(const Params& params, std::string_view blamed_key, const Layer& layer,
                                 const Model& model) {
  if (params.has("input"))
    return model.layers[params.lookup("input", "input layer", model.input_names)].dynamics.source->schedule;
  if (layer.dynamics.source) return layer.dynamics.source->schedule;
  if (layer.restart_on) return model.layers[*layer.restart_on].dynamics.source->schedule;
  const std::vector<SampleSchedule>& all = model.schedules;
  if (all.empty()) params.fail(blamed_key, "this follows samples, and the model has no input layer");
  if (std::count(all.begin(), all.end(), all.front()) != std::ssize(all)) {
    params.fail("input", "the input layers differ in their samples or their hold, so this key must name one");
  }
  return all.front();
}

}  // namespace

Key followed_input_key() {
  return Key::text("input", "The input whose samples are followed.", "an input layer's name")
      .optional("the layer's restart_on, or else the model's input");
}

void follow_samples(Params& params, std::string_view blamed_key, const Probe& probe, const Model& model,
                    Observation& observation) {
  observation.samples = followed_schedule(params, blamed_key, model.layers[probe.layer], model);
  observation.period = observation.samples->hold;
}

}  // namespace gsyn
