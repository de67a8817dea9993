#include "cli/job.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <iostream>

#include "cli/built_in_types.hpp"
#include "core/text.hpp"
#include "cpu/cpu_backend.hpp"
#include "model/build_model.hpp"
#include "model/fold_batch_norms.hpp"
#include "params/overrides.hpp"
#include "params/yaml.hpp"

namespace gsyn {
namespace {

Model load_model(const ModelOptions& options) {
  Value root = read_yaml_file(options.file);
  for (const std::string& assignment : options.assignments) {
    apply_override(root, assignment, Place::named("--set " + quote(assignment)));
  }
  if (options.steps) {
    const Place place = Place::named("--steps");
    if (!Value::scalar(*options.steps).integer()) {
      throw InputError(place, fmt::format("found {}, expected a whole number", quote(*options.steps)));
    }
    apply_override(root, "simulation.steps=" + *options.steps, place);
  }
  Model model = build_model(root, options.file, built_in_types());
  if (options.plan.fusion) fold_batch_norms(model);
  return model;
}

ChosenDevice open_device(const ModelOptions& options, const Model& model) {
  if (options.threads) set_cpu_threads(static_cast<int>(Value::scalar(*options.threads).integer().value()));
  if (cpu_threads() > most_cpu_threads) {
    throw InputError(fmt::format("OMP_NUM_THREADS: found {}, expected at most {}; or use --threads", cpu_threads(),
                                 most_cpu_threads));
  }
  std::optional<Device> wanted;
  for (const Device device : {Device::cpu, Device::cuda}) {
    if (options.device == device_name(device)) wanted = device;
  }
  return choose_device(wanted, options.plan.route, model);
}

// Settles the precision that the device will really use.
PlanOptions plan_options(ModelOptions& options, Device device) {
  if (device == Device::cpu && options.precision != precision_names[0]) {
    std::cerr << fmt::format("warning: --precision {} is for the GPU; the CPU computes in float32\n",
                             options.precision);
    options.precision = precision_names[0];
  }
  PlanOptions plan = options.plan;
  plan.precision =
      static_cast<Precision>(std::ranges::find(precision_names, options.precision) - precision_names.begin());
  return plan;
}

}  // namespace

Job::Job(const ModelOptions& given)
    : options(given),
      model(load_model(given)),
      device(open_device(given, model)),
      program(compile(model, *device.backend, plan_options(options, device.backend->device()))) {
  for (const auto& check : model.scope.data_checks) check();
  for (const std::string& warning : model.scope.warnings) std::cerr << "warning: " << warning << '\n';
}

std::string Job::headline() const {
  const Simulation& simulation = model.simulation;
  return fmt::format("{}: {} step{}, batch {}, dt {}, {} on {}", options.file, simulation.steps,
                     simulation.steps == 1 ? "" : "s", simulation.batch, simulation.dt, options.precision,
                     device.text());
}

}  // namespace gsyn
