#include "compute/ops/sparse.hpp"

#include <fmt/core.h>

#include "connections/connections.hpp"
#include "connections/shape_rules.hpp"
#include "core/text.hpp"
#include "model/synapse_lists.hpp"
#include "model/times.hpp"
#include "model/weight_keys.hpp"

namespace gsyn {
namespace {

void refuse_keys(const Params& params, std::initializer_list<const char*> keys, const std::string& reason) {
  for (const char* key : keys) {
    if (params.has(key)) params.fail(key, "this key has no use, since " + reason);
  }
}

ListedSynapses from_file(Params& params, const BuildContext& context) {
  refuse_keys(params, {"probability", "sigma", "self_connections"}, "the synapses come from a file");
  const std::filesystem::path path = params.file("synapses");
  ListedSynapses listed =
      params.about("synapses", [&] { return read_synapses(path, context.pre.shape, context.post.shape); });
  if (listed.weights) refuse_keys(params, {"weights"}, quote(path.string()) + " has a column of weights");
  if (listed.has_delays) refuse_keys(params, {"delay_range"}, quote(path.string()) + " has a column of delays");
  return listed;
}

ListedSynapses drawn(Params& params, const BuildContext& context) {
  if (!params.has("probability"))
    params.fail("probability", "a sparse connection needs this key, or a file of synapses");
  SynapseRule rule{params.number("probability")};
  if (rule.probability > 1) params.fail("probability", fmt::format("found {}, expected 0 to 1", rule.probability));
  if (params.has("sigma")) {
    require_same_axes(params, context, "sigma needs a distance");
    rule.sigma = params.number("sigma");
    rule.wraps = context.pre.border.rule == Border::Rule::wrap;
  }
  rule.skips_self = params.has("self_connections") && !params.boolean("self_connections");
  if (rule.skips_self && context.pre.shape != context.post.shape)
    refuse_shapes(params, context, "the same shape", "self_connections");
  const RandomStream random(context.model.simulation.seed, context.connection.name + "/synapses");
  return {
      params.about("probability", [&] { return draw_synapses(rule, context.pre.shape, context.post.shape, random); })};
}

void draw_delays(Params& params, const BuildContext& context, std::vector<SynapseList::Entry>& entries) {
  const Value& range = params.value("delay_range");
  if (range.items.size() != 2) params.reject("delay_range", range);
  const Index least = params.integer_in("delay_range", range.items[0], 0, longest_synapse_delay);
  const Index most = params.integer_in("delay_range", range.items[1], least, longest_synapse_delay);
  params.resolve("delay_range", Value::list(std::array{least, most}));
  const RandomStream random(context.model.simulation.seed, context.connection.name + "/delay_range");
  for (Index i = 0; i < std::ssize(entries); ++i) {
    const auto above_least = static_cast<Index>(random.uniform_pair(i)[0] * static_cast<double>(most - least + 1));
    entries[i].delay = static_cast<std::int32_t>(std::min(least + above_least, most));
  }
}

Lowered build_sparse(Params& params, const BuildContext& context) {
  if (params.value("delay").is(Value::Kind::list))
    params.fail("delay", "found a list, expected one number; for a delay of each synapse, use delay_range");
  if (std::max(context.pre.shape.neurons(), context.post.shape.neurons()) > most_synapses)
    refuse_shapes(params, context, "layers of fewer than 2^31 neurons");
  resolve_time(params, "delay_time_range", "delay_range", context.model.simulation.dt, 0, longest_synapse_delay);
  ListedSynapses listed = params.has("synapses") ? from_file(params, context) : drawn(params, context);
  if (!listed.weights && !params.has("weights")) params.fail("weights", "these synapses need this key");
  if (listed.entries.empty()) params.warn("pre", "it has no synapses");
  if (params.has("delay_range")) draw_delays(params, context, listed.entries);

  WeightShape shape = WeightShape::flat(std::ssize(listed.entries), "synapses");
  shape.synapses = static_cast<double>(shape.rows());
  const Sparse forward{std::make_shared<const SynapseList>(std::move(listed.entries))};
  const Sparse backward{forward.list, true};
  const auto memory = [batch = context.model.simulation.batch](const Sparse& op, const Layer& source) {
    return SparseHistory::of(op, source.shape.batched(batch)).values();
  };
  return {.op = forward,
          .weights = listed.weights ? Weights::of(shape, std::move(*listed.weights))
                                    : read_weights(params, "weights", context, shape),
          .memory = memory(forward, context.pre),
          .adjoint = Adjoint{.op = backward, .memory = memory(backward, context.post)}};
}

}  // namespace

void add_sparse_connection(Registry& registry) {
  const Keys keys{
      Key::number("probability", "The chance of each synapse, from 0 to 1. With sigma, it is that at distance 0.")
          .non_negative()
          .optional("none, with a file"),
      Key::number("sigma",
                  "Makes the chance fall as exp(−r² / (2 · sigma²)) at r pre cells, to 0 beyond 5 · sigma along any "
                  "axis. A wrap border closes the layer into a ring or torus.")
          .positive()
          .optional("the same chance everywhere"),
      Key::boolean("self_connections", "Whether a neuron may be drawn as its own partner.").optional("true"),
      Key::text("synapses",
                "A row for each synapse: pre neuron, post neuron and, if wanted, weight and delay. Neurons are counted "
                "from 0 in the order of the layer's shape.",
                "a .npy file")
          .optional("drawn"),
      weights_key("weights", "One for each synapse.").optional("the third column of synapses"),
      Key::custom("delay_range",
                  "Draws each synapse's own delay evenly from these steps, both included. The key delay adds to it.",
                  "[least, most]")
          .optional("the fourth column of synapses, or 0"),
      Key::custom("delay_time_range", "The same in the unit of dt.", "[least, most]").optional("the delay_range")};
  registry.connections.add(
      {"sparse", "A list of synapses, each with a weight and a delay, delivered by events.", keys, build_sparse});
}

}  // namespace gsyn
