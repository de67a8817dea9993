#include "compute/ops/traits.hpp"
#include "compute/wiring/wiring.hpp"
#include "types/probes/array_sink.hpp"
#include "types/probes/probes.hpp"
#include "types/probes/watch_keys.hpp"

namespace gsyn {
namespace {

// A run that goes on for longer has a later last step, whose rows take the place of the earlier ones.
void write_synapses(const std::shared_ptr<const Wiring>& wiring, const Frame& frame, NpyWriter<double>& writer) {
  std::vector<float> weights;
  frame.read(
      [&](Index /*first*/, std::span<const float> more) { weights.insert(weights.end(), more.begin(), more.end()); });
  Index to_replace = writer.shape().front() * Wiring::row_length;
  wiring->for_each_rows(weights, [&](std::span<const double> rows) {
    to_replace > 0 ? writer.replace(to_replace, rows) : writer.append(rows);
    to_replace -= std::ssize(rows);
  });
}

Observation build_synapses(Params& params, const Probe& probe, const Model& model) {
  const std::size_t owner = model.owner_of(read_watched_connection(params, model));
  const Connection& c = model.connections[owner];
  const std::optional<Sparse> listed = traits_of(c.lowered.op).listed_synapses;
  if (!listed) params.fail("connection", "expected a sparse connection; the probe weights takes the others");
  const Index step = params.has("at") ? params.integer("at") : model.simulation.steps;
  const std::string file = probe.name + ".npy";
  return {{{owner, {Variable::Kind::weights}, {}, c.lowered.weights->shape.layout.extent}},
          ProbeSchedule::of(Schedule::once(step - 1)),
          {{file, static_cast<double>(listed->count()) * Wiring::row_length * sizeof(double)}},
          [file, wiring = listed->wiring](const CreateFile& create) {
            return std::make_unique<ArraySink<double>>(create, file, std::vector{Wiring::row_length},
                                                       std::bind_front(write_synapses, wiring));
          }};
}

}  // namespace

void add_synapses_probe(Registry& registry) {
  registry.probes.add(
      {"synapses",
       "Writes the synapses of a `sparse` connection to NAME.npy. Each float64 row is [pre neuron, post neuron, "
       "weight, delay], with the synapse's own delay in steps. A `sparse` connection can read the file through its key "
       "`synapses`.",
       {Key::text("connection", "The `sparse` connection whose synapses are written.", "a connection's name"),
        Key::integer("at", "The step after which the weights are written, counted from 1.", 1, most_steps)
            .optional("the run's last step")},
       build_synapses});
}

}  // namespace gsyn
