#include "compute/ops/synapses.hpp"
#include "model/schedule_keys.hpp"
#include "types/probes/array_sink.hpp"
#include "types/probes/probes.hpp"
#include "types/probes/watch_keys.hpp"

namespace gsyn {
namespace {

Observation build_weights(Params& params, const Probe& probe, const Model& model) {
  const std::size_t owner = model.owner_of(read_watched_connection(params, model));
  const Connection& c = model.connections[owner];
  const WeightShape& shape = c.lowered.weights->shape;
  Observation observation{{}, read_probe_schedule(params, model.layers[c.post], model)};
  Watch watch{owner, {Variable::Kind::weights}, {}, shape.layout.extent};
  for (; watch.part < owner + c.sets; ++watch.part) observation.watches.push_back(watch);
  const std::string file = probe.name + ".npy";
  const Index frames = model.simulation.steps / observation.schedule.period;
  observation.files = {{file, static_cast<double>(frames) * static_cast<double>(c.sets * shape.layout.bytes())}};
  observation.open = [file, sets = c.sets, row_shape = c.stored_shape()](const CreateFile& create) {
    return std::make_unique<ArraySink<>>(create, file, row_shape, [sets](const Frame& frame, NpyWriter<>& writer) {
      for (Index set = 0; set < sets; ++set)
        frame.read([&writer](Index /*first*/, std::span<const float> values) { writer.append(values); });
    });
  };
  return observation;
}

}  // namespace

void add_weights_probe(Registry& registry) {
  registry.probes.add(
      {"weights",
       "Records snapshots of a connection's weights in NAME.npy. The first axis counts the snapshots, and the other "
       "axes are in PyTorch's order.",
       Keys{Key::text("connection", "The connection to watch.", "a connection's name")} +
           probe_schedule_keys("When to take a snapshot, which includes that step's learning: for a value of N, after "
                               "steps N, 2N, 3N and so on; for `sample`, after each sample's last step."),
       build_weights});
}

}  // namespace gsyn
