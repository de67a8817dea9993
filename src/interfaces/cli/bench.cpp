// `gsyn bench`: runs a model from its start several times, and reports where the time goes.

#include <fmt/core.h>

#include <algorithm>
#include <iostream>
#include <nlohmann/json.hpp>

#include "core/host_memory.hpp"
#include "core/text.hpp"
#include "interfaces/cli/commands.hpp"
#include "interfaces/cli/plan_text.hpp"
#include "interfaces/cli/summary.hpp"

namespace gsyn {
namespace {

using Json = nlohmann::ordered_json;

constexpr std::size_t fewest_runs = 3;
constexpr std::size_t most_runs = 101;
constexpr double enough_seconds = 1;

struct Measurement {
  RunResult timed;              ///< with the time of each task
  std::vector<double> seconds;  ///< of each whole run, from the fastest up
  Index device_bytes = 0;       ///< of the rank that takes most
  Index host_bytes = 0;

  double median() const { return seconds[seconds.size() / 2]; }
  double microseconds_per_step(double total) const { return 1e6 * total / static_cast<double>(timed.steps); }
};

Measurement measure(const Job& job) {
  Runner runner(job.own, job.program, *job.device.backend, job.ranks);
  require_numbers(job.model, runner.rehearse(Launching::one_by_one));
  Measurement measurement;
  for (double total = 0;
       measurement.seconds.size() < (job.ranks.all(total < enough_seconds) ? most_runs : fewest_runs);) {
    total += measurement.seconds.emplace_back(runner.rehearse(Launching::recorded).seconds);
  }
  std::ranges::sort(measurement.seconds);
  // Another program on the same card can hide some of the use, but not what the plan allocates.
  measurement.device_bytes = std::max(job.device.backend->used_bytes(), static_cast<Index>(job.program.memory.device));
  measurement.timed = runner.rehearse(Launching::timed);
  measurement.device_bytes = job.ranks.reduced(measurement.device_bytes, Group::Reduce::most);
  measurement.host_bytes = job.ranks.reduced(peak_host_bytes(), Group::Reduce::most);
  return measurement;
}

// Each active pre neuron counts once for each weight that it has on average. Held drive counts when it is computed.
double synaptic_operations(const Job& job, const RunResult& result, std::size_t i) {
  const Model& model = job.model;
  const Connection& c = model.connections[i];
  const Connection& owner = model.connections[model.owner_of(i)];
  if (!owner.lowered.weights) return 0;
  const double synapses = owner.lowered.weights->shape.synapses;
  const double computed = static_cast<double>(delivery_count(job, result, i)) / static_cast<double>(result.steps);
  return synapses * computed * result.active_share(model, c.pre) * static_cast<double>(result.updates_per_neuron);
}

Json figures_of(const Job& job, const Measurement& measurement) {
  const Model& model = job.model;
  const RunResult& timed = measurement.timed;
  Json figures = report_of(job, "done", &timed);
  for (const char* section : {"layers", "connections", "probes"}) {
    for (std::size_t i = 0; i < figures[section].size(); ++i)
      figures[section][i].update(figures.at("timing").at(section).at(i));
  }
  figures.erase("timing");
  double operations = 0;
  for (std::size_t i = 0; i < model.connections.size(); ++i) {
    const double own = synaptic_operations(job, timed, i);
    operations += own;
    figures["connections"][i]["synaptic_operations_per_step"] = own / static_cast<double>(timed.steps);
  }
  figures.update({{"seconds", measurement.median()},
                  {"steps_per_second", static_cast<double>(timed.steps) / measurement.median()},
                  {"runs", measurement.seconds.size()},
                  {"microseconds_per_step", measurement.microseconds_per_step(measurement.median())},
                  {"fastest_microseconds_per_step", measurement.microseconds_per_step(measurement.seconds.front())},
                  {"slowest_microseconds_per_step", measurement.microseconds_per_step(measurement.seconds.back())},
                  {"synaptic_operations_per_second", operations / measurement.median()},
                  {"peak_device_bytes", measurement.device_bytes},
                  {"peak_host_bytes", measurement.host_bytes},
                  {"bytes_sent_per_step", Traffic::of(job.program.graph).bytes}});
  return figures;
}

std::string time_text(const Json& part) {
  const double microseconds = part["microseconds_per_step"];
  return microseconds > 0 ? fmt::format("{:.1f}", microseconds) : "";
}

void print_figures(const Job& job, const RunResult& timed, const Json& figures) {
  const Model& model = job.model;
  const auto percent = [&](std::size_t layer) {
    return fmt::format("{:.3g}%", 100 * timed.active_share(model, layer));
  };
  const auto within = [](const Json& part, const std::string& words) {
    return part.contains("within") ? words + part["within"].get<std::string>() : "";
  };

  std::vector<Row> connections{
      {"connection", "route", "by events", "pre active", "synaptic ops a step", "µs a step", ""}};
  for (std::size_t i = 0; i < model.connections.size(); ++i) {
    const Connection& c = model.connections[i];
    const double operations = figures["connections"][i]["synaptic_operations_per_step"];
    connections.push_back({c.name, job.program.routes[i], event_share_text(job, timed, i), percent(c.pre),
                           operations > 0 ? fmt::format("{:.3g}", operations) : "",
                           time_text(figures["connections"][i]), within(figures["connections"][i], "within ")});
  }
  print_table(connections);

  std::vector<Row> layers{{"layer", "active", "µs a step", ""}};
  for (std::size_t i = 0; i < model.layers.size(); ++i) {
    layers.push_back({model.layers[i].name, percent(i), time_text(figures["layers"][i]),
                      within(figures["layers"][i], "updated within ")});
  }
  print_table(layers);

  std::vector<Row> probes{{"probe", "µs a step"}};
  for (const Json& probe : figures["probes"]) probes.push_back({probe["name"], time_text(probe)});
  print_table(probes);

  std::cout << "\nThese times are from a further run, with a timer after each task. A layer's include its restarts and "
               "halo, and a connection's its learning.\n";
  const auto number = [&figures](const char* key) { return figures[key].get<double>(); };
  std::cout << fmt::format("\n{:.1f} µs a step: the median of {} runs, which took {:.1f} to {:.1f}\n",
                           number("microseconds_per_step"), number("runs"), number("fastest_microseconds_per_step"),
                           number("slowest_microseconds_per_step"))
            << fmt::format("{:.3g} synaptic operations a second\npeak memory: ",
                           number("synaptic_operations_per_second"));
  if (job.device.backend->device() == Device::cuda)
    std::cout << format_size(number("peak_device_bytes")) << " on the GPU beyond the CUDA context, and ";
  std::cout << format_size(number("peak_host_bytes")) << " of main memory" << std::endl;
}

}  // namespace

void bench_model(const ModelOptions& options, bool as_json, Group& ranks) {
  const Request request(options, ranks.is_root());
  if (request.sweep) throw InputError("bench times one model, and this is a sweep; add --set sweep=null");
  Job job(request.root, options, ranks);
  job.find_start_weights();
  if (!as_json && ranks.is_root()) std::cout << job.headline() << std::endl;
  const Measurement measurement = measure(job);
  if (!ranks.is_root()) return;
  const Json figures = figures_of(job, measurement);
  if (as_json) {
    std::cout << figures.dump(2, ' ', false, Json::error_handler_t::replace) << std::endl;
  } else {
    print_figures(job, measurement.timed, figures);
  }
  warn_of_extremes(job, measurement.timed);
}

}  // namespace gsyn
