#include <fmt/core.h>

#include "core/text.hpp"
#include "model/schedule_keys.hpp"
#include "types/probes/probes.hpp"
#include "types/probes/rows.hpp"
#include "types/probes/sequence_sink.hpp"
#include "types/probes/watch_keys.hpp"

namespace gsyn {
namespace {

FileOrder read_row_order(Params& params, const Shape& region) {
  FileOrder order{region.extents()};
  if (params.has("features") && params.text("features") == "first") order = {region.features_first(), region.features};
  if (!params.has("shape")) return order;
  const Value& shape = params.value("shape");
  if (!shape.is(Value::Kind::list)) params.reject("shape", shape);
  order.shape.clear();
  for (const Value& item : shape.items) order.shape.push_back(params.integer_in("shape", item, 1, region.neurons()));
  constexpr std::size_t most_axes = 30;
  if (order.shape.size() > most_axes ||
      params.about("shape", [&] { return checked_count(order.shape); }) != region.neurons())
    params.fail("shape", fmt::format("found {}, expected up to {} axes that hold the {} values of {}",
                                     format_list(order.shape), most_axes, region.neurons(), region.text()));
  return order;
}

Observation record_sequences(Params& params, const Probe& probe, const Model& model, const Watch& watch,
                             const FileOrder& order) {
  const ProbeSchedule samples = follow_samples(params, "sequence", model.layers[watch.part], model);
  const SampleSchedule schedule = samples.samples->schedule;
  const Index period = params.text("every") == "sample"
                           ? schedule.hold
                           : params.integer_in("every", params.value("every"), 1, most_steps);
  if (schedule.hold % period != 0)
    params.fail("every", fmt::format("found {}, expected a divisor of a sample's {} steps", period, schedule.hold));
  const std::string file = probe.name + ".npy";
  const double frames = samples.elements_within(round_up(model.simulation.steps, schedule.hold), schedule.batch) *
                        static_cast<double>(schedule.hold) / static_cast<double>(period);
  return {
      {watch},
      {period},
      {{file, frames * static_cast<double>(checked_count(order.shape)) * sizeof(float)}},
      [=](const CreateFile& create) { return std::make_unique<SequenceSink>(create, file, order, schedule, period); }};
}

Observation build_record(Params& params, const Probe& probe, const Model& model) {
  const Watched watched = read_watch(params, model);
  FileOrder order = read_row_order(params, watched.region);
  order.choose(watched.chosen, watched.watch.extent.per_sample());
  if (params.has("sequence") && params.boolean("sequence"))
    return record_sequences(params, probe, model, watched.watch, order);
  Observation observation{{watched.watch}, read_probe_schedule(params, model.layers[watched.watch.part], model)};
  write_array(observation, probe, model, order);
  return observation;
}

}  // namespace

void add_record_probe(Registry& registry) {
  const Keys own{
      Key::boolean("sequence",
                   "Groups the frames by sample, as [samples, frames, …shape], with one frame for each period of "
                   "`every` steps. Frames that the run does not reach are NaN.")
          .optional("false"),
      Key::choice("features",
                  "Whether the features come after the spatial axes in the file, or before them as in PyTorch.",
                  {"last", "first"})
          .optional("last"),
      Key::custom("shape",
                  "Reshapes each recorded frame of the layer, as NumPy's `reshape` does, after `features` has ordered "
                  "the axes.",
                  "a list of extents")
          .optional("the layer's shape")};
  registry.probes.add(
      {"record", "Records a layer's activity or other variable in NAME.npy, as float32.",
       Keys{watched_layer_key(), variable_key(), region_key(), chosen_neurons_key()} +
           probe_schedule_keys("When to record. A value of N records after steps N, 2N, 3N and so on, as [frames, "
                               "batch, …shape]. `sample` records each sample's last step, as [samples, …shape].") +
           own,
       build_record});
}

}  // namespace gsyn
