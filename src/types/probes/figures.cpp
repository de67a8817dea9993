// The probes that write what a Measure finds.

#include "compute/ops/measure.hpp"
#include "model/schedule_keys.hpp"
#include "types/probes/probes.hpp"
#include "types/probes/rows.hpp"
#include "types/probes/watch_keys.hpp"

namespace gsyn {
namespace {

Reduction measured(const Model& model, const Measure& op = {}) {
  return {op, Measure::figures_of(model.simulation.batch)};
}

float figure(const Frame& frame, std::size_t watch, Index element, int which) {
  return frame.figures[watch][element * Measure::figure_count + which];
}

Observation observe(Params& params, const Model& model, const std::vector<Watch>& watches) {
  return {watches, read_probe_schedule(params, model.layers[watches.back().part], model)};
}

// Its columns are the figures from `first` on.
ProbeType figures(std::string name, std::string doc, Measure::Figure first, const std::vector<std::string>& columns) {
  const auto build = [first, columns](Params& params, const Probe& probe, const Model& model) {
    Watch watch = read_watch(params, model).watch;
    watch.reduction = measured(model, {.wanted = first == Measure::l0 ? Measure::Wanted::norms : Measure::Wanted::all});
    Observation observation = observe(params, model, {watch});
    const auto make = [first, count = std::ssize(columns)](const Frame& frame, Index element, float* out) {
      for (int i = 0; i < count; ++i) out[i] = figure(frame, 0, element, first + i);
    };
    write_table(observation, params, probe, model, columns, make);
    return observation;
  };
  return {std::move(name), std::move(doc), Keys{watched_layer_key(), variable_key(), region_key()} + table_keys(),
          build};
}

Observation build_energy(Params& params, const Probe& probe, const Model& model) {
  const Value& list = params.value("layers");
  if (list.items.empty()) params.reject("layers", list);
  std::vector<Watch> terms;
  std::vector<std::string> columns{"total"};
  for (std::size_t i = 0; i < list.items.size(); ++i) {
    const std::size_t layer = params.item("layers", i).lookup("layers", "layer", model.layer_names);
    terms.push_back(
        {.part = layer,
         .extent = model.extent_of(layer),
         .reduction = model.layers[layer].dynamics.cost.value_or(measured(model, Measure::half_squares()))});
    columns.push_back("of_" + model.layers[layer].name);
  }
  Observation observation = observe(params, model, terms);
  write_table(observation, params, probe, model, columns, [](const Frame& frame, Index element, float* out) {
    out[0] = 0;
    for (std::size_t i = 0; i < frame.figures.size(); ++i)
      out[0] += out[i + 1] = figure(frame, i, element, Measure::energy);
  });
  return observation;
}

Observation build_rates(Params& params, const Probe& probe, const Model& model) {
  const Watched watched = read_watch(params, model);
  Observation observation = observe(params, model, {watched.watch});
  Watch& watch = observation.watches[0];
  watch.summed = observation.schedule.period > 1;
  // Float32 counts spikes exactly up to here.
  constexpr Index longest_window = Index{1} << 24;
  if (observation.schedule.period > longest_window) params.fail("every", "a rate is taken over at most 2^24 steps");
  const double time = static_cast<double>(observation.schedule.period) * model.simulation.dt;
  if (params.text("per") == "layer") {
    watch.reduction = measured(model);
    write_table(observation, params, probe, model, {"rate"}, [time](const Frame& frame, Index element, float* out) {
      *out = static_cast<float>(figure(frame, 0, element, Measure::mean) / time);
    });
    return observation;
  }
  if (params.has("format") && params.text("format") == "csv") params.fail("format", "the rates of neurons need npy");
  write_array(observation, probe, model, {watched.region.extents()}, time);
  return observation;
}

}  // namespace

void add_figure_probes(Registry& registry) {
  registry.probes.add(figures("stats",
                              "Writes the mean, standard deviation, minimum and maximum of a layer's activity or other "
                              "variable to NAME.csv. The variance is divided by the number of values.",
                              Measure::mean, {"mean", "std", "min", "max"}));
  registry.probes.add(figures(
      "norms",
      "Writes the L0, L1 and L2 norms of a layer's activity or other variable to NAME.csv. The norms are the number of "
      "values that are not 0, the sum of the absolute values, and the root of the sum of the squares.",
      Measure::l0, {"l0", "l1", "l2"}));
  registry.probes.add({"energy",
                       "Writes the energy of a sparse code to NAME.csv, as a total and as one term for each layer. The "
                       "term of an `lca` layer is the cost of its activity, such as threshold · Σ abs(A) for a soft "
                       "threshold. The term of any other layer is ½ Σ A².",
                       Keys{Key::custom("layers",
                                        "The layers whose terms are added, usually the error layer and the `lca` "
                                        "layer. `every: sample` follows the samples of the last layer in the list.",
                                        "a list of layers' names")} +
                           table_keys(),
                       build_energy});
  registry.probes.add({"rates",
                       "Writes firing rates. A rate is the sum of a neuron's spikes, or other activity, since the "
                       "previous row, divided by the time since that row.",
                       Keys{watched_layer_key(), region_key(),
                            Key::choice("per",
                                        "`layer` writes the mean rate of the neurons to NAME.csv. `neuron` writes each "
                                        "neuron's rate to NAME.npy, in the shape that a `record` probe gives.",
                                        {"layer", "neuron"})
                                .fallback("layer")} +
                           table_keys(),
                       build_rates});
}

}  // namespace gsyn
