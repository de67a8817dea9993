#include "model/rhythm_keys.hpp"
#include "probes/probes.hpp"
#include "probes/rows.hpp"
#include "probes/watch_keys.hpp"

namespace gsyn {
namespace {

Observation build_record(Params& params, const Probe& probe, const Model& model) {
  const Watched watched = read_watch(params, model);
  Observation observation{{watched.watch}, read_rhythm(params, model.layers[watched.watch.part], model)};
  write_array(observation, probe, model, watched.region.extents());
  return observation;
}

}  // namespace

void add_record_probe(Registry& registry) {
  registry.probes.add({"record", "Streams an array of a layer to NAME.npy in the output folder, as float32.",
                       Keys{watched_layer_key(), variable_key(), region_key()} +
                           rhythm_keys("N gives [frames, batch, …shape] after steps N, 2N, …; sample gives [samples, "
                                       "…shape] at each sample's last step."),
                       build_record});
}

}  // namespace gsyn
