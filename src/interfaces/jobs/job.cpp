#include "interfaces/jobs/job.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "compute/cpu/cpu_backend.hpp"
#include "compute/ops/routes.hpp"
#include "model/choose_split.hpp"
#include "model/flat_layers.hpp"
#include "model/fold_batch_norms.hpp"
#include "model/rank_model.hpp"
#include "runtime/ranks/on_root.hpp"

namespace gsyn {
namespace {

RankCoords coords_in(const ModelOptions& options, const Model& model, const Group& ranks, bool pretends) {
  const Split split = parse_split(options.split, ranks.size());
  if (model.training && (split.tiles() > 1 || split.parts[0] > model.simulation.batch))
    throw InputError(fmt::format("the split {}: a training's ranks share out its batch of {}, and cut no layer",
                                 split.text(), model.simulation.batch));
  const bool has_no_ranks = pretends && ranks.size() == 1;
  check_split(split, model, has_no_ranks ? split.ranks() : ranks.size());
  RankCoords coords = RankCoords::of(split, ranks.rank());
  for (int axis = 0; has_no_ranks && axis < split_axes; ++axis) coords.at[axis] = split.parts[axis] / 2;
  return coords;
}

// Drawing the wiring already takes threads.
Model load_together(const Value& params, const ModelOptions& options, Group& ranks) {
  if (options.choose_threads) options.choose_threads(ranks);
  if (cpu_threads() > most_cpu_threads) {
    throw InputError(fmt::format("OMP_NUM_THREADS: found {}, expected at most {}; or use --threads", cpu_threads(),
                                 most_cpu_threads));
  }
  const auto sum = [&ranks](std::span<Index> values) { ranks.reduce(values, Group::Reduce::sum); };
  return load_model(params, options, SharedWork{ranks.rank(), ranks.size(), sum});
}

ChosenDevice open_device(const ModelOptions& options, const Model& model, Group& ranks) {
  std::optional<Device> wanted;
  for (const Device device : {Device::cpu, Device::cuda}) {
    if (options.device == device_name(device)) wanted = device;
  }
  ChosenDevice chosen = choose_device(wanted, options.plan.route, model, ranks);
  const Index gpus = ranks.reduced(chosen.backend->device() == Device::cuda ? 1 : 0, Group::Reduce::sum);
  if (gpus > 0 && gpus < ranks.size())
    throw InputError(fmt::format("only {} of the {} ranks have a usable GPU; use --device cpu, or other machines", gpus,
                                 ranks.size()));
  return chosen;
}

}  // namespace

PlanOptions plan_options(ModelOptions& options, Device device, Model& own) {
  if (device == Device::cpu && options.precision != precision_names[0]) {
    own.scope.warnings.push_back(
        fmt::format("--precision {} is for the GPU; the CPU computes in float32", options.precision));
    options.precision = precision_names[0];
  }
  PlanOptions plan = options.plan;
  plan.precision =
      static_cast<Precision>(std::ranges::find(precision_names, options.precision) - precision_names.begin());
  return plan;
}

Job::Job(const Value& params, const ModelOptions& given, Group& all, bool pretends)
    : options(given),
      ranks(all),
      model(load_together(params, given, all)),
      start_weights(model),
      fixed_weights(fixed_weights_of(model)) {
  if (options.embedding && options.embedding->prepare) options.embedding->prepare(model);
  if (options.plan.fusion && !options.embedding && !model.training) fold_batch_norms(model);
  const RankCoords coords = coords_in(options, model, ranks, pretends);
  if (coords.split.parts.back() > 1) make_lines(model);
  own = rank_model(model, coords);
  if (options.embedding) own.simulation.steps = most_steps;
  device = open_device(options, model, ranks);
  program =
      compile(model, own, *device.backend, plan_options(options, device.backend->device(), own), ranks.node_size());
  if (const std::string& route = options.plan.route;
      route != automatic_route && ranks.all(std::ranges::count(program.routes, route) == 0))
    throw InputError(fmt::format("--route {}: no connection of this model can take it", route));
  on_root(ranks, [this] {
    for (const auto& check : model.scope.data_checks) check();
    std::ranges::for_each(own.scope.warnings, options.warn);
    return std::string();
  });
}

void Job::find_start_weights() { std::ranges::for_each(start_weights.find(ranks), options.warn); }

std::string Job::headline() const {
  const Simulation& simulation = model.simulation;
  const Split& split = own.coords.split;
  return fmt::format("{}: {} step{}, batch {}, dt {}, {} on {}{}", options.file, simulation.steps,
                     simulation.steps == 1 ? "" : "s", simulation.batch, simulation.dt, options.precision,
                     device.text(),
                     split.ranks() > 1 ? fmt::format(", {} ranks as {}", split.ranks(), split.text()) : "");
}

}  // namespace gsyn
