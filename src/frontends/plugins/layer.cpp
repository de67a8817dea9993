#include "compute/ops/update.hpp"
#include "core/text.hpp"
#include "frontends/plugins/adapters.hpp"
#include "frontends/plugins/operands.hpp"
#include "frontends/plugins/plugin_params.hpp"
#include "neurons/built_in.hpp"

namespace gsyn {
namespace {

constexpr std::size_t first_state = Update::first_state;
constexpr std::size_t watching_channels = 5;

// Takes the activity to the data store, and lets the Monitor see it, the channels and the states.
void publish(const Kernel& watching, Binding io, const View<float>& activity) {
  constexpr std::size_t beside = watching_channels - 1;
  std::vector<View<const void>> watched = io.inputs;
  std::erase_if(watched, [](const View<const void>& channel) { return channel.buffer == nullptr; });
  for (const View<void>& state : std::span(io.outputs).subspan(first_state)) watched.emplace_back(state.as<float>());
  io.outputs.resize(first_state);
  // Only the last pass has the activity, so that it is counted once.
  do {
    io.inputs.assign(1 + beside, {});
    for (std::size_t i = 1; i <= beside && !watched.empty(); ++i, watched.pop_back()) io.inputs[i] = watched.back();
    if (watched.empty()) io.inputs[0] = activity;
    watching.launch(io);
  } while (!watched.empty());
}

// It has the operands of an Update. The plugin writes its activity to scratch memory.
Kernel plan_plugin_update(const plugin::Layer& layer, const PluginOp::Target& target, const Signature& signature) {
  const Layout packed = Layout::nhwc(signature.outputs[0].extent);
  const Kernel watching = target.kernels
                              .best(Update::of(equations::built_in_step("watching")),
                                    {{packed}, {signature.outputs[0], signature.outputs[1]}, {}})
                              .kernel;
  Kernel kernel;
  const Index offset = kernel.reserve_scratch(packed.bytes());
  // A zero for the channels that nothing delivers to.
  kernel.packed_bytes = float_bytes(1);
  kernel.launch = [=, launch = launcher_of(layer.update, target)](const Binding& io) {
    const View<float> activity{io.scratch_at(offset), packed};
    std::vector<View<const void>> channels = io.inputs;
    for (View<const void>& channel : channels) {
      if (channel.buffer == nullptr) channel = {io.packed, {packed.extent, {}}};
    }
    plugin::Update update{};
    take_arrays(channels, 0, update.channels);
    take_arrays(io.outputs, first_state, update.states);
    update.activity = array_of(activity);
    update.step = step_of(io);
    launch(update);
    publish(watching, io, activity);
  };
  return kernel;
}

Dynamics build_plugin_layer(const plugin::Type<plugin::Layer>& type, Params& params, const Layer& part,
                            const Model& model) {
  const PluginParams given(params, model, part.shape);
  const plugin::Layer layer = type.build(given);
  given.require_arrays({layer.channels, names_of(layer.states)});
  given.require(layer.update.cpu != nullptr, "has no update for the CPU");
  Dynamics dynamics{PluginOp{type.name, layer.update.cuda != nullptr, std::bind_front(plan_plugin_update, layer)},
                    layer.channels, names_of(layer.states), layer.spiking};
  for (const plugin::State& state : layer.states) dynamics.starts.push_back({state.start});
  return dynamics;
}

}  // namespace

LayerType adapt(const plugin::Type<plugin::Layer>& type) {
  return {type.name, type.doc, keys_of(type.keys), std::bind_front(build_plugin_layer, type)};
}

}  // namespace gsyn
