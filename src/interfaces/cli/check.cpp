#include <fmt/format.h>

#include <iostream>
#include <map>

#include "compute/cpu/cpu_backend.hpp"
#include "compute/ops/traits.hpp"
#include "compute/wiring/wiring.hpp"
#include "core/host_memory.hpp"
#include "core/text.hpp"
#include "frontends/plugins/plugins.hpp"
#include "interfaces/cli/commands.hpp"
#include "interfaces/cli/plan_text.hpp"
#include "interfaces/cli/table.hpp"
#include "interfaces/jobs/epochs.hpp"
#include "interfaces/jobs/job.hpp"
#include "model/layer_graph.hpp"

namespace gsyn {
namespace {

std::string halo_text(const Halo& halo, const Shape& shape) {
  if (halo.empty()) return "none";
  std::vector<std::string> axes;
  for (int axis = shape.first_axis(); axis < spatial_axes; ++axis) {
    axes.push_back(fmt::format("{} {}+{}", "zyx"[axis], halo.before[axis], halo.after[axis]));
  }
  return fmt::format("{}", fmt::join(axes, ", "));
}

// The delay, the step that the phases add, and the range of the synapses' own delays, each step counted as `unit`.
std::string lag_text(const Model& model, const Connection& c, double unit) {
  if (c.silent && !c.learning) return "none";
  const Index age = c.silent ? c.learning->pre_age.value_or(age_of(model, c)) : age_of(model, c);
  const auto text = [&](Index own) { return fmt::format("{:.12g}", static_cast<double>(age + own) * unit); };
  const auto [least, most] = synapse_delays(c);
  return least == most ? text(least) : text(least) + " to " + text(most);
}

// Of files whose names differ only in a number, the first stands for all.
std::string files_text(const std::vector<PlannedFile>& files) {
  const auto stem = [](const PlannedFile& file) {
    std::string name = file.name;
    std::erase_if(name, [](unsigned char letter) { return std::isdigit(letter) != 0; });
    return name;
  };
  std::vector<std::string> texts;
  for (auto first = files.begin(), end = first; first != files.end(); first = end) {
    end = std::find_if(first, files.end(), [&](const PlannedFile& file) { return stem(file) != stem(*first); });
    texts.push_back(first->name + (first->bytes > 0 ? ", " + format_size(first->bytes) : "") +
                    (end - first > 1 ? fmt::format(" and {} more", end - first - 1) : ""));
  }
  return fmt::format("{}", fmt::join(texts, "; "));
}

// Of the layers whose equations leave something to gsyn.
std::vector<Row> equation_rows(const Model& model, Device device) {
  std::vector<Row> rows{{"equations of", "method", "states in two floats", "code"}};
  for (const Layer& layer : model.layers) {
    const Dynamics& dynamics = layer.dynamics;
    const auto step = traits_of(dynamics.update).equations;
    const std::string code = step ? cpu_code_of(*step) : "built in";
    if (dynamics.method.empty() && dynamics.low_parts.empty() && code == "built in") continue;
    std::vector<std::string> doubled;
    doubled.reserve(dynamics.low_parts.size());
    for (const std::size_t state : dynamics.low_parts) doubled.push_back(dynamics.states[state]);
    rows.push_back({layer.name, dynamics.method.empty() ? "none" : dynamics.method,
                    doubled.empty() ? "none" : fmt::format("{}", fmt::join(doubled, ", ")),
                    device == Device::cpu ? code : "compiled by NVRTC"});
  }
  return rows;
}

std::vector<Row> trained_rows(const Model& model) {
  std::vector<Row> rows{{"trained", "shape"}};
  for (const TrainedArray& array : model.training->arrays) {
    if (array.role != TrainedArray::Role::frozen)
      rows.push_back(
          {(array.of_layer ? model.layers[array.part].name : model.connections[array.part].name) + "." + array.key,
           format_list(weights_of(model, array).shape.stored)});
  }
  return rows;
}

// The first rank keeps these for checkpoints, since their files may change during the run.
double kept_weight_bytes(const Job& job) {
  double bytes = 0;
  for (const Connection& c : job.model.connections) {
    const std::optional<Weights>& weights = c.lowered.weights;
    if (traits_of(c.lowered.op).listed_synapses && weights && !weights->adapts && !weights->drawn)
      bytes += static_cast<double>(float_bytes(weights->shape.layout.extent.count()));
  }
  return bytes;
}

// A checkpoint takes one array at a time. Those of a circuit are larger there than on the device.
double checkpoint_bytes(const Job& job) {
  double largest = 0;
  for (const Connection& c : job.model.connections) {
    const std::optional<Sparse> listed = traits_of(c.lowered.op).listed_synapses;
    if (!listed || !job.model.checkpointing.wanted) continue;
    const auto ages = static_cast<double>(std::max(synapse_delays(c).second, age_of(job.model, c)));
    const auto frame = static_cast<double>(listed->wiring->pre_neurons() * job.own.simulation.batch);
    largest = std::max({largest, ages * frame, static_cast<double>(listed->count())});
  }
  return largest * sizeof(float);
}

// This process has loaded all that a run does before it allocates.
std::string memory_text(const Job& job) {
  const MemoryNeed& need = job.program.memory;
  const Device device = job.device.backend->device();
  const auto loaded = static_cast<double>(peak_host_bytes());
  const double moving = std::max(need.staging, checkpoint_bytes(job)) + kept_weight_bytes(job);
  return fmt::format(
      "\nmemory: {} on {}\nmain memory in all: about {}, with {} for gsyn and the loaded model, and {} for reading and "
      "writing\n",
      format_bytes(need.device), device_name(device),
      format_size(loaded + moving + (device == Device::cpu ? need.device : 0)), format_size(loaded),
      format_size(moving));
}

}  // namespace

void check_model(const ModelOptions& options, Group& ranks) {
  const Request request(options, ranks.is_root());
  if (const auto listed = listed_plugins(request.params_of(0), {});
      !listed.empty() && !options.loads_listed_plugins && ranks.is_root()) {
    options.warn(listed.front().location.prefix(
        "plugins: they run native code, so gsyn check loads them only with --load-plugins"));
  }
  Group alone;
  for (Index run = 1; request.sweep && run < request.sweep->runs(); ++run) {
    Model other = load_model(request.params_of(run), options);
    StartWeights(other).find(alone);
  }
  Job job(request.params_of(0), options, ranks, true);
  job.find_start_weights();
  check_validation(job);
  if (!ranks.is_root()) return;
  const Model& model = job.own;
  const Graph& graph = job.program.graph;
  std::map<const Part*, double> bytes = bytes_by_owner(graph);
  std::cout << job.headline() << '\n';
  if (request.sweep) std::cout << fmt::format("This is the first of the sweep's {} runs.\n", request.sweep->runs());
  const bool is_split = model.coords.split.ranks() > 1;
  if (is_split) {
    std::cout << fmt::format("Shapes and memory are those of rank {}, whose batch is {}.\n", model.coords.rank(),
                             model.simulation.batch);
  }

  std::vector<Row> layers{{"layer", "type", "shape", "phase", "halo", "stored as", "memory"}};
  for (std::size_t i = 0; i < model.layers.size(); ++i) {
    const Layer& layer = model.layers[i];
    layers.push_back({layer.name, layer.type, layer.shape.text(), std::to_string(layer.phase),
                      halo_text(graph.streams[i].halo, layer.shape), store_text(graph, i), format_size(bytes[&layer])});
  }
  print_table(layers);
  print_table(equation_rows(job.model, job.device.backend->device()));

  std::vector<Row> connections{
      {"connection", "type", "pre", "post", "channel", "delay", "lag in steps", "lag in time", "route", "memory"}};
  for (std::size_t i = 0; i < model.connections.size(); ++i) {
    const Connection& c = model.connections[i];
    const Layer& post = model.layers[c.post];
    connections.push_back({c.name, c.type, model.layers[c.pre].name, post.name,
                           c.silent ? "none" : post.dynamics.channels[c.channel], std::to_string(c.delay),
                           lag_text(model, c, 1), lag_text(model, c, model.simulation.dt), job.program.routes[i],
                           format_size(bytes[&c])});
  }
  print_table(connections);

  std::vector<Row> probes{{"probe", "type", "watches", "writes", "memory"}};
  for (const Probe& probe : model.probes) {
    probes.push_back({probe.name, probe.type, watched_text(model, probe), files_text(probe.observation.files),
                      format_size(bytes[&probe])});
  }
  print_table(probes);

  print_table(model.training ? trained_rows(model) : schedule_rows(model, graph));
  std::cout << remarks_text(graph);

  std::cout << memory_text(job);
  const Traffic traffic = Traffic::of(job.program.graph);
  if (is_split)
    std::cout << fmt::format("sends: {:.0f} bytes in {:.3g} exchanges a step{}\n", traffic.bytes, traffic.exchanges,
                             traffic.lists_spikes ? ", and 8 bytes for each spike of a circuit" : "");
}

}  // namespace gsyn
