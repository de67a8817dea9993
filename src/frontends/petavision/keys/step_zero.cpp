// PetaVision's layers show their start before the first step.

#include "compute/ops/movement.hpp"
#include "compute/ops/pointwise.hpp"
#include "frontends/petavision/keys/readers.hpp"
#include "frontends/petavision/types/types.hpp"
#include "types/layers/lca.hpp"

namespace gsyn::petavision {
namespace {

// The layer shows its start as a rate layer would show that drive.
void show_start(const LayerKeys& keys, Dynamics& dynamics, const std::optional<Transfer>& transfer) {
  if (!keys.model.simulation.has_initial_step) return;
  show_start_by(transfer ? dynamics_with(keys, "rate", *transfer) : dynamics_of(keys, "linear"), dynamics);
}

void show_transfer(const LayerKeys& keys, Dynamics& dynamics) {
  const Params& params = keys.params;
  const bool has_transfer = params.find_key("transfer") != nullptr;
  if (dynamics.states.empty() && params.has("start")) {
    keys.only_for("start", keys.model.simulation.has_initial_step, "a simulation with step_zero");
    if (const Value& start = params.value("start"); start.is(Value::Kind::map) && start.entry("type") == nullptr)
      params.fail("start", "this layer has no states; expected a number, or a list, distribution or .npy file");
    dynamics.starts = {keys["start"].repeated_to(keys.layer.shape.neurons())};
  }
  if (has_transfer) return show_start(keys, dynamics, read_transfer(keys));
  if (params.has("start")) show_start(keys, dynamics, {});
}

// Where lca_drive differs from lca only in a reset, the neuron needs one state and not three.
std::optional<ResetSoftCode> reset_of_one_state(const LayerKeys& keys) {
  const Params& params = keys.params;
  const auto has = [&params](const char* key) { return params.has(key); };
  if (!keys.model.simulation.has_initial_step || params.text("method") != "lca_drive" ||
      params.text("transfer") != "soft" || params.boolean("signed") || !keys["momentum"].is(0) ||
      std::ranges::any_of(std::array{"self_drive", "time_scale", "adaptive_step", "restart_on", "every", "step_zero"},
                          has))
    return std::nullopt;
  const NeuronValues level = keys["threshold"].repeated_to(1);
  const NeuronValues rate =
      (decays_exactly(params) ? keys.approach(keys["tau"]) : keys.dt_over(keys["tau"])).repeated_to(1);
  if (level.by_neuron || rate.by_neuron || rate.uniform >= 1) return std::nullopt;
  return ResetSoftCode{level.uniform, rate.uniform};
}

void show_code(const LayerKeys& keys, Dynamics& dynamics) {
  const Params& params = keys.params;
  if (params.text("method") == "ista") return show_start(keys, dynamics, {});
  const Transfer transfer = params.text("transfer") == "piecewise" ? read_piecewise(params) : read_threshold(keys);
  if (reset_of_one_state(keys)) dynamics = sparse_code(keys, "lca", transfer);
  show_start(keys, dynamics, transfer);
  if (dynamics.initial) dynamics.initial->state = Names(dynamics.states).find("last_activity");
}

void amend(LayerType& type, void (*show)(const LayerKeys&, Dynamics&)) {
  type.build = [build = type.build, show](Params& params, const Layer& layer, const Model& model) {
    Dynamics dynamics = build(params, layer, model);
    show({params, layer, model}, dynamics);
    return dynamics;
  };
}

}  // namespace

void add_step_zero_keys(Registry& registry) {
  registry.simulation_keys.push_back(
      Key::boolean("step_zero",
                   "Adds a step 0 before the first step, like PetaVision's time 0. In step 0, inputs show their first "
                   "sample, and rate and `lca` layers show the activity of their `start`. Connections read step 0 as "
                   "the previous step, and the probes `pvp` and `log` can write step 0.")
          .optional("false"));
  registry.layers.common_keys.push_back(
      Key::choice("step_zero",
                  "What the layer does in step 0, with `simulation.step_zero`. `silent` shows no activity. `update` "
                  "runs a normal update, with the undelayed input from earlier phases. `as_is` shows the `start` of a "
                  "layer without states, and skips `transfer`.",
                  {"silent", "update", "as_is"})
          .optional("the layer shows the activity of its `start`"));
  for (const char* name : {"linear", "rate", "frames"}) {
    registry.layers.named(name).keys.push_back(
        neuron_key(
            "start",
            "The value of V in step 0, with `simulation.step_zero`. A .npy file may have the batch as its first axis.")
            .optional("0"));
  }
  for (const char* name : {"linear", "rate", "frames", "leaky_integrator"})
    amend(registry.layers.named(name), show_transfer);
  amend(registry.layers.named("lca"), show_code);
}

void read_step_zero(const Params& params, Simulation& simulation) {
  simulation.has_initial_step = params.has("step_zero") && params.boolean("step_zero");
}

void read_initial_output(Params& params, Layer& layer, const Model& model) {
  std::optional<InitialOutput>& initial = layer.dynamics.initial;
  if (layer.dynamics.source && model.simulation.has_initial_step && !initial) initial.emplace();
  if (!params.has("step_zero")) return;
  if (!model.simulation.has_initial_step) params.fail("step_zero", "this key is only for a simulation with step_zero");
  if (params.text("step_zero") == "as_is") {
    if (!layer.dynamics.states.empty() || layer.dynamics.starts.empty())
      params.fail("step_zero", "as_is is only for a layer with a start and no states");
    return show_start({params, layer, model}, layer.dynamics, {});
  }
  initial = params.text("step_zero") == "update"
                ? std::optional(InitialOutput{.receives = !layer.dynamics.channels.empty()})
                : std::nullopt;
}

void clear_early_borders(Model& model) {
  for (Layer& layer : model.layers) {
    if (!model.simulation.has_initial_step || layer.border.value == 0) continue;
    layer.past_border = [height = layer.border.value](Index lag) -> std::optional<AnyOp> {
      if (lag <= 1) return std::nullopt;
      return Bursts{.begin = static_cast<double>(lag), .end = HUGE_VAL, .height = height};
    };
  }
}

AnyOp reset_op(Params& params, const Layer& layer, const Model& model) {
  const auto of_code = layer.dynamics.cost ? reset_of_one_state({params, layer, model}) : std::nullopt;
  return of_code ? AnyOp(*of_code) : Copy{};
}

}  // namespace gsyn::petavision
