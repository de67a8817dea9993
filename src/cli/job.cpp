#include "cli/job.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <iostream>
#include <utility>

#include "cli/built_in_types.hpp"
#include "core/text.hpp"
#include "cpu/cpu_backend.hpp"
#include "model/build_model.hpp"
#include "model/choose_split.hpp"
#include "model/fold_batch_norms.hpp"
#include "model/rank_model.hpp"
#include "params/overrides.hpp"
#include "params/yaml.hpp"
#include "ranks/cores.hpp"
#include "ranks/on_root.hpp"
#include "ranks/world.hpp"

namespace gsyn {
namespace {

Seat seat_in(const ModelOptions& options, const Model& model, const Group& ranks, bool pretends) {
  const Split split = parse_split(options.split, ranks.size());
  const bool has_no_ranks = pretends && ranks.size() == 1;
  check_split(split, model, has_no_ranks ? split.ranks() : ranks.size());
  Seat seat = Seat::of(split, ranks.rank());
  for (int axis = 0; has_no_ranks && axis < split_axes; ++axis) seat.at[axis] = split.parts[axis] / 2;
  return seat;
}

void choose_threads(const ModelOptions& options, Group& ranks) {
  const bool chosen = options.threads || std::getenv("OMP_NUM_THREADS") != nullptr;
  if (options.threads) set_cpu_threads(static_cast<int>(Value::scalar(*options.threads).integer().value()));
  if (!chosen && ranks.cpu_share()) set_cpu_threads(static_cast<int>(*ranks.cpu_share()));
  const Index own_cpus = std::ranges::count(allowed_cpus(), 1);
  const bool could_use_more =
      chosen ? cpu_threads() > own_cpus : sysconf(_SC_NPROCESSORS_ONLN) > ranks.node_size() * own_cpus;
  static bool warned = false;
  if (!ranks.all(!was_launched() || !could_use_more || !is_bound_to_one_core()) && ranks.is_root() &&
      !std::exchange(warned, true)) {
    std::cerr << "warning: the launcher has bound all of a rank's threads to one core. Use mpirun --bind-to none or "
                 "--map-by slot:PE=CORES, or --threads 1 if one is enough\n";
  }
}

ChosenDevice open_device(const ModelOptions& options, const Model& model, Group& ranks) {
  choose_threads(options, ranks);
  if (cpu_threads() > most_cpu_threads) {
    throw InputError(fmt::format("OMP_NUM_THREADS: found {}, expected at most {}; or use --threads", cpu_threads(),
                                 most_cpu_threads));
  }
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

// Settles the precision that the device will really use.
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

void print_warnings(const std::vector<std::string>& warnings) {
  for (const std::string& warning : warnings) std::cerr << "warning: " + warning + '\n';
}

}  // namespace

Request::Request(const ModelOptions& options) : root(read_yaml_file(options.file)) {
  std::vector<std::pair<std::string, Place>> overrides;
  overrides.reserve(options.assignments.size() + 1);
  for (const std::string& assignment : options.assignments)
    overrides.emplace_back(assignment, Place::named("--set " + quote(assignment)));
  if (options.steps) {
    const Place& place = overrides.emplace_back("simulation.steps=" + *options.steps, Place::named("--steps")).second;
    if (!Value::scalar(*options.steps).integer())
      throw InputError(place, fmt::format("found {}, expected a whole number", quote(*options.steps)));
  }
  for (const auto& [assignment, place] : overrides) apply_override(root, assignment, place);
  sweep = Sweep::take_from(root, Registry().sweep_keys);
  for (const auto& [assignment, place] : overrides) {
    if (sweep && sweep->replaces(key_of(assignment)))
      throw InputError(place, "the sweep sets this key; change its list, or drop the sweep with --set sweep=null");
  }
}

Model load_model(const Value& params, const ModelOptions& options) {
  return build_model(params, options.file, built_in_types());
}

Job::Job(const Value& params, const ModelOptions& given, Group& all, bool pretends)
    : options(given),
      ranks(all),
      model(load_model(params, given)),
      start_weights(model),
      fixed_weights(fixed_weights_of(model)) {
  if (options.plan.fusion) fold_batch_norms(model);
  own = rank_model(model, seat_in(options, model, ranks, pretends));
  device = open_device(options, model, ranks);
  program = compile(own, *device.backend, plan_options(options, device.backend->device(), own), ranks);
  on_root(ranks, [this] {
    for (const auto& check : model.scope.data_checks) check();
    print_warnings(own.scope.warnings);
    return std::string();
  });
}

void Job::find_start_weights() { print_warnings(start_weights.find(ranks)); }

std::string Job::headline() const {
  const Simulation& simulation = model.simulation;
  const Split& split = own.seat.split;
  return fmt::format("{}: {} step{}, batch {}, dt {}, {} on {}{}", options.file, simulation.steps,
                     simulation.steps == 1 ? "" : "s", simulation.batch, simulation.dt, options.precision,
                     device.text(),
                     split.ranks() > 1 ? fmt::format(", {} ranks as {}", split.ranks(), split.text()) : "");
}

}  // namespace gsyn
