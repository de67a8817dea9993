#include "cli/summary.hpp"

#include <fmt/core.h>

#include <iostream>
#include <nlohmann/json.hpp>

#include "cli/plan_text.hpp"
#include "cli/table.hpp"
#include "core/text.hpp"
#include "gsyn/version.hpp"

namespace gsyn {
namespace {

using Json = nlohmann::ordered_json;

Json layer_report(const Model& model, std::size_t i, const RunResult* result) {
  const Layer& layer = model.layers[i];
  Json report{{"name", layer.name}, {"type", layer.type}, {"shape", layer.shape.extents()}};
  if (result == nullptr) return report;
  report["active_share"] = result->active_share(model, i);
  if (layer.dynamics.spiking) {
    report["spikes"] = result->active[i];
    report["rate"] = result->active_share(model, i) / model.simulation.dt;
  }
  return report;
}

}  // namespace

void warn_of_extremes(const Model& model, const RunResult& result) {
  for (std::size_t i = 0; i < model.layers.size(); ++i) {
    const Layer& layer = model.layers[i];
    const bool spiking = layer.dynamics.spiking;
    const char* problem = nullptr;
    if (result.active[i] == 0) problem = spiking ? "never fired" : "was never active";
    if (spiking && result.active[i] == result.updates_per_neuron * layer.shape.neurons()) {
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
    const Layer& layer = model.layers[i];
    const double share = result.active_share(model, i);
    Row& row =
        layers.emplace_back(Row{layer.name, layer.type, layer.shape.text(), fmt::format("{:.4g}%", 100 * share)});
    if (!layer.dynamics.spiking) continue;
    row.push_back(std::to_string(result.active[i]));
    row.push_back(fmt::format("{:.4g} per unit of time", share / model.simulation.dt));
  }
  print_table(layers);

  std::vector<Row> connections{{"connection", "type", "route", "by events"}};
  for (std::size_t i = 0; i < model.connections.size(); ++i) {
    connections.push_back({model.connections[i].name, model.connections[i].type, job.program.routes[i],
                           event_share_text(job, result, i)});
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
  warn_of_extremes(model, result);
}

Json report_of(const Job& job, const std::string& status, const RunResult* result) {
  const Model& model = job.model;
  Json report{{"version", version},
              {"status", status},
              {"model", std::filesystem::absolute(job.options.file).string()},
              {"device", device_name(job.device.backend->device())},
              {"device_description", job.device.backend->description()},
              {"ranks", job.own.seat.split.ranks()},
              {"split", job.own.seat.split.text()},
              {"checkpointed", model.checkpointing.wanted},
              {"route", job.options.plan.route},
              {"precision", job.options.precision},
              {"block_steps", job.program.plan.strategy.block_steps},
              {"batch", model.simulation.batch},
              {"dt", model.simulation.dt},
              {"seed", model.simulation.seed},
              {"memory_bytes", static_cast<Index>(job.program.memory.device)},
              {"steps_planned", model.simulation.steps}};
  if (!job.start_weights.found().empty()) report["weights_from"] = job.start_weights.found().string();
  if (result != nullptr) {
    report.update({{"steps", result->steps},
                   {"resumed_after_step", result->first_step},
                   {"seconds", result->seconds},
                   {"steps_per_second", result->steps_per_second()}});
  }
  for (const char* section : {"layers", "connections", "probes"}) report[section] = Json::array();
  for (std::size_t i = 0; i < model.layers.size(); ++i) report["layers"].push_back(layer_report(model, i, result));
  for (std::size_t i = 0; i < model.connections.size(); ++i) {
    const Connection& c = model.connections[i];
    report["connections"].push_back({{"name", c.name},
                                     {"type", c.type},
                                     {"pre", model.layers[c.pre].name},
                                     {"post", model.layers[c.post].name},
                                     {"route", job.program.routes[i]}});
    if (result != nullptr) report["connections"].back()["event_share"] = event_share(job, *result, i);
  }
  for (std::size_t i = 0; i < model.probes.size(); ++i) {
    const Probe& probe = model.probes[i];
    Json entry{{"name", probe.name},
               {"type", probe.type},
               {probe.observation.watches[0].of_weights() ? "connection" : "layer", watched_text(model, probe)}};
    if (result != nullptr && !result->probes.empty()) {
      for (const auto& [name, figure] : result->probes[i].figures)
        std::visit([&, &key = name](auto number) { entry[key] = number; }, figure);
    }
    report["probes"].push_back(entry);
  }
  return report;
}

}  // namespace gsyn
