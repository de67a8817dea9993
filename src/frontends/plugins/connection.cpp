#include "compute/ops/movement.hpp"
#include "connections/shape_rules.hpp"
#include "connections/window_keys.hpp"
#include "core/text.hpp"
#include "frontends/plugins/adapters.hpp"
#include "frontends/plugins/operands.hpp"
#include "frontends/plugins/plugin_params.hpp"
#include "model/weight_keys.hpp"

namespace gsyn {
namespace {

using Pattern = plugin::Delivery::Pattern;

// Inputs: the activity and any weights. Outputs: the channel, and then the states.
struct PluginDelivery {
  plugin::Connection connection;
  Pattern pattern;
  Window window;
  AnyOp weighing;  // the built-in op with the same synapses

  plugin::Delivery operands(const Binding& io) const {
    plugin::Delivery delivery{};
    delivery.pre = array_of(io.input(0));
    delivery.gsyn = array_of(io.output(0));
    take_arrays(io.outputs, 1, delivery.states);
    if (pattern != Pattern::one_to_one) delivery.weights = array_of(io.input(1));
    delivery.pattern = pattern;
    delivery.stride = {1, window.z().stride, window.y().stride, window.x().stride, 1};
    delivery.dilation = {1, window.z().dilation, window.y().dilation, window.x().dilation, 1};
    delivery.step = step_of(io);
    return delivery;
  }

  // The sent state takes the place of the activity.
  Kernel plan_sending(const KernelTable& kernels, Signature signature) const {
    const std::size_t sent = 1 + connection.sends.value();
    signature.inputs[0] = signature.outputs[sent];
    signature.outputs.resize(1);
    signature.blend = Blend::add();
    signature.storage = Storage::real;
    signature.steps = 1;
    Kernel kernel = kernels.best(weighing, signature).kernel;
    for (Kernel::Launch* launch : {&kernel.launch, &kernel.pack}) {
      if (!*launch) continue;
      *launch = [sent, inner = *launch](Binding io) {
        io.inputs[0] = io.outputs[sent];
        io.outputs.resize(1);
        inner(io);
      };
    }
    return kernel;
  }

  Kernel operator()(const PluginOp::Target& target, const Signature& signature) const {
    const Kernel sending = connection.sends ? plan_sending(target.kernels, signature) : Kernel{};
    // The first delivery to a channel overwrites it.
    const Kernel clearing =
        signature.blend.beta == 0 ? target.kernels.best(Fill{0}, {{}, {signature.outputs[0]}, {}}).kernel : Kernel{};
    std::vector<std::function<void(const plugin::Delivery&)>> own;
    own.reserve(connection.kernels.size());
    for (const auto& kernel : connection.kernels) own.push_back(launcher_of(kernel, target));
    const auto launch = [self = *this, clearing, own, sending](const Binding& io) {
      if (clearing.launch) clearing.launch(io);
      const plugin::Delivery delivery = self.operands(io);
      for (const auto& kernel : own) kernel(delivery);
      if (sending.launch) sending.launch(io);
    };
    return {launch, sending.pack, sending.scratch_bytes, sending.packed_bytes};
  }
};

Keys keys_of(Pattern pattern) {
  const std::string added = ", added on every step.";
  if (pattern == Pattern::one_to_one) return {};
  if (pattern == Pattern::all_to_all) return weight_keys("[out, in]", "One value for each post neuron" + added);
  return Keys{per_axis_key("kernel", "Taps of the window.")} + window_keys() + Keys{dilation_key()} +
         weight_keys("[out, in, ky, kx]", "One value for each post feature" + added);
}

// Its op is the built-in one with the same synapses.
Lowered lower_pattern(Pattern pattern, Params& params, const BuildContext& context) {
  const Shape& pre = context.pre.shape;
  const Shape& post = context.post.shape;
  if (pattern == Pattern::one_to_one) {
    if (pre != post) refuse_shapes(params, context, "the same shape");
    return {Copy{}};
  }
  if (pattern == Pattern::all_to_all) {
    Lowered lowered{Dense{}};
    read_weight_keys(params, context, WeightShape::dense(pre, post), lowered);
    return lowered;
  }
  const Window window = read_window(params, context);
  Lowered lowered{Conv{window.unpadded()}, window.reach(pre.space, post.space)};
  read_weight_keys(params, context, WeightShape::conv(pre, post, window, 1), lowered);
  return lowered;
}

Lowered build_plugin_connection(const plugin::ConnectionType& type, Params& params, const BuildContext& context) {
  Lowered lowered = lower_pattern(type.pattern, params, context);
  const PluginParams given(params, context.model, context.post.shape);
  const plugin::Connection connection = type.build(given);
  for (const plugin::State& state : connection.pre_states) lowered.states.push_back({state.name, true, state.start});
  for (const plugin::State& state : connection.post_states) lowered.states.push_back({state.name, false, state.start});
  given.require_arrays({names_of(lowered.states)});
  given.require(!connection.kernels.empty(), "has no kernel");
  given.require(!connection.sends || *connection.sends < connection.pre_states.size(),
                "sends a pre state that it lacks");
  PluginOp op{type.name, true, {}};
  for (const auto& kernel : connection.kernels) {
    given.require(kernel.cpu != nullptr, "has a kernel without a CPU version");
    op.runs_on_gpu &= kernel.cuda != nullptr;
  }
  const Window window = type.pattern == Pattern::window ? Sliding::of(lowered.op)->window : Window{};
  op.plan = PluginDelivery{connection, type.pattern, window, lowered.op};
  if (type.pattern != Pattern::all_to_all) op.window = window;
  lowered.op = op;
  lowered.follows_clock = true;
  return lowered;
}

}  // namespace

ConnectionType adapt(const plugin::ConnectionType& type) {
  return {type.name, type.doc, keys_of(type.keys) + keys_of(type.pattern),
          std::bind_front(build_plugin_connection, type)};
}

}  // namespace gsyn
