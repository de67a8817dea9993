#include "interfaces/cli/summary.hpp"

#include <fmt/core.h>

#include <iostream>

#include "core/text.hpp"
#include "interfaces/cli/plan_text.hpp"
#include "interfaces/cli/table.hpp"

namespace gsyn {

void warn_of_extremes(const Job& job, const RunResult& result) {
  const Model& model = job.model;
  for (std::size_t i = 0; i < model.layers.size(); ++i) {
    if (model.is_training_layer(i)) continue;
    const Layer& layer = model.layers[i];
    const bool spiking = layer.dynamics.fires();
    const char* problem = nullptr;
    // A single number, such as a cost, may well be 0 throughout.
    const bool should_be_active =
        job.program.graph.scans[i].when == Schedule{} && (spiking || layer.shape.neurons() > 1);
    if (result.active[i] == 0 && should_be_active) problem = spiking ? "never fired" : "was never active";
    // Counts of random spikes are seldom 0 at a high rate.
    const bool may_saturate = layer.dynamics.spiking || (spiking && !layer.dynamics.states.empty());
    if (may_saturate && result.active[i] == result.updates_per_neuron * layer.shape.neurons()) {
      problem = "always fired: every neuron, on every step";
    }
    if (problem != nullptr) std::cerr << fmt::format("warning: layer {} {}\n", quote(layer.name), problem);
  }
  for (std::size_t i = 0; i < model.connections.size(); ++i) {
    if (!result.tallies[i].weights_too_wide) continue;
    std::cerr << fmt::format(
        "warning: connection {} went by events, since its weights differ too much in size for the tensor cores. "
        "It may be faster with the negligible ones set to 0\n",
        quote(model.connections[i].name));
  }
}

void print_summary(const Job& job, const RunResult& result) {
  const Model& model = job.model;
  std::vector<Row> layers{{"layer", "type", "shape", "active", "spikes", "firing rate"}};
  for (std::size_t i = 0; i < model.layers.size(); ++i) {
    if (model.is_training_layer(i)) continue;
    const Layer& layer = model.layers[i];
    const double share = result.active_share(model, i);
    Row& row =
        layers.emplace_back(Row{layer.name, layer.type, layer.shape.text(), fmt::format("{:.4g}%", 100 * share)});
    if (!job.program.graph.scans[i].is_counted()) row.back() = "not counted";
    if (!layer.dynamics.spiking) continue;
    row.push_back(std::to_string(result.active[i]));
    row.push_back(fmt::format("{:.4g} per unit of time", share / model.simulation.dt));
  }
  print_table(layers);

  std::vector<Row> connections{{"connection", "type", "route", model.training ? "" : "by events"}};
  for (std::size_t i = 0; i < model.connections.size(); ++i) {
    connections.push_back({model.connections[i].name, model.connections[i].type, job.program.routes[i],
                           model.training ? "" : event_share_text(job, result, i)});
  }
  print_table(connections);

  std::vector<Row> probes{{"probe", "type", "result"}};
  for (std::size_t i = 0; i < model.probes.size(); ++i) {
    probes.push_back({model.probes[i].name, model.probes[i].type, result.probes[i].text});
  }
  print_table(probes);

  const Index steps = result.steps - result.first_step;
  const double speed = result.steps_per_second();
  std::cout << fmt::format("\n{} step{} in {:.3f} s: {:.{}f} steps/s in {}\n", steps, steps == 1 ? "" : "s",
                           result.seconds, speed, speed < 100 ? 1 : 0, job.options.precision)
            << std::flush;
  warn_of_extremes(job, result);
}

}  // namespace gsyn
