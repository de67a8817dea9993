#include "interfaces/jobs/report.hpp"

#include <map>
#include <nlohmann/json.hpp>

#include "gsyn/version.hpp"

namespace gsyn {
namespace {

using Json = nlohmann::ordered_json;

Json layer_report(const Model& model, std::size_t i, const RunResult* result) {
  const Layer& layer = model.layers[i];
  Json report{{"name", layer.name},
              {"type", layer.type},
              {"shape", layer.shape.extents()},
              {"spiking", layer.dynamics.fires()}};
  if (result == nullptr) return report;
  report["active_share"] = result->active_share(model, i);
  if (layer.dynamics.spiking) {
    report["spikes"] = result->active[i];
    report["rate"] = result->active_share(model, i) / model.simulation.dt;
  }
  return report;
}

// The times stand apart from the parts' other figures, which repeat from run to run.
Json timing_report(const Job& job, const TaskTimes& times) {
  std::map<const Part*, double> microseconds;
  for (std::size_t i = 0; i < times.seconds.size(); ++i)
    microseconds[job.program.graph.tasks[i].owner] += 1e6 * times.seconds[i] / static_cast<double>(times.steps);
  Json report{{"steps", times.steps}, {"timed_steps", times.timed_steps}};
  const auto add_section = [&](const char* section, const auto& parts) {
    Json& entries = report[section] = Json::array();
    for (const Part& part : parts)
      entries.push_back({{"name", part.name}, {"microseconds_per_step", microseconds[&part]}});
  };
  add_section("layers", job.own.layers);
  add_section("connections", job.own.connections);
  add_section("probes", job.own.probes);

  const Graph& graph = job.program.graph;
  // A fused kernel bears the name of its delivery with weights.
  const auto kernel_of = [&graph](ScanId i) {
    const Scan& scan = graph.scans[graph.writer_of(i)];
    const auto product = scan.coding ? scan.coding->delivers.back() : scan.product;
    return product ? graph.delivers[*product].owner->name : scan.owner->name;
  };
  for (ScanId i = 0; i < graph.scans.size(); ++i) {
    const Scan& scan = graph.scans[i];
    if (scan.fused_into || scan.product || scan.coding) report["layers"][i]["within"] = kernel_of(i);
  }
  for (DeliverId i = 0; i < graph.delivers.size(); ++i) {
    const Deliver& deliver = graph.delivers[i];
    const Scan& scan = graph.scans[deliver.scan];
    const bool names_kernel = scan.coding ? scan.coding->delivers.back() == i : scan.product == i;
    if (deliver.is_fused && !names_kernel)
      report["connections"][deliver.connection]["within"] = kernel_of(deliver.scan);
  }
  return report;
}

}  // namespace

std::string watched_text(const Model& model, const Probe& probe) {
  std::string text;
  for (const Watch& watch : probe.observation.watches) {
    if (watch.of_weights()) return model.connections[watch.part].declared_name();
    text += (text.empty() ? "" : ", ") + model.layers[watch.part].name;
  }
  return text;
}

Index delivery_count(const Job& job, const RunResult& result, std::size_t connection) {
  const Graph& graph = job.program.graph;
  const std::optional<DeliverId> id = graph.connections[connection].deliver;
  if (!id) return 0;
  const Deliver& deliver = graph.delivers[*id];
  return (deliver.period > 1 || deliver.in_coding ? Schedule::first_of(deliver.period) : graph.scans[deliver.scan].when)
      .count_before(result.steps);
}

double event_share(const Job& job, const RunResult& result, std::size_t connection) {
  const Graph& graph = job.program.graph;
  if (const std::optional<DeliverId> id = graph.connections[connection].deliver;
      id && graph.in_circuit(graph.delivers[*id]))
    return 1;
  return static_cast<double>(result.tallies[connection].event_steps) /
         static_cast<double>(std::max<Index>(delivery_count(job, result, connection), 1));
}

Json report_of(const Job& job, const std::string& status, const RunResult* result) {
  const Model& model = job.model;
  Json report{{"version", version},
              {"status", status},
              {"model", std::filesystem::absolute(model.scope.files.front()).string()},
              {"device", device_name(job.device.backend->device())},
              {"device_description", job.device.backend->description()},
              {"ranks", job.own.coords.split.ranks()},
              {"split", job.own.coords.split.text()},
              {"checkpointed", model.checkpointing.wanted},
              {"route", job.options.plan.route},
              {"precision", job.options.precision},
              {"block_steps", job.program.graph.windows.steps},
              {"batch", model.simulation.batch},
              {"dt", model.simulation.dt},
              {"seed", model.simulation.seed},
              {"memory_bytes", static_cast<Index>(job.program.memory.device)},
              {"steps_planned", model.simulation.steps}};
  if (model.training) report["trained"] = true;
  if (model.is_endless()) report["steps_planned"] = nullptr;
  if (!job.start_weights.found().empty()) report["weights_from"] = job.start_weights.found().string();
  if (result != nullptr) {
    report.update({{"steps", result->steps},
                   {"resumed_after_step", result->first_step},
                   {"short_batch", result->updates_per_neuron / model.simulation.batch < result->steps},
                   {"seconds", result->seconds},
                   {"steps_per_second", result->steps_per_second()}});
  }
  for (const char* section : {"layers", "connections", "probes"}) report[section] = Json::array();
  for (std::size_t i = 0; i < model.layers.size(); ++i)
    report["layers"].push_back(layer_report(
        model, i, job.program.graph.scans[i].is_counted() && !model.is_training_layer(i) ? result : nullptr));
  for (std::size_t i = 0; i < model.connections.size(); ++i) {
    const Connection& c = model.connections[i];
    report["connections"].push_back({{"name", c.name},
                                     {"type", c.type},
                                     {"pre", model.layers[c.pre].name},
                                     {"post", model.layers[c.post].name},
                                     {"route", job.program.routes[i]}});
    if (const std::string sum = wiring_checksum(c); !sum.empty()) report["connections"].back()["wiring"] = sum;
    if (result != nullptr && !model.training)
      report["connections"].back()["event_share"] = event_share(job, *result, i);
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
  if (result != nullptr && result->task_times.steps > 0) report["timing"] = timing_report(job, result->task_times);
  return report;
}

}  // namespace gsyn
