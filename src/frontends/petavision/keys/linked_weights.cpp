#include <fmt/format.h>

#include <set>

#include "compute/ops/movement.hpp"
#include "compute/ops/normalise_patches.hpp"
#include "compute/ops/traits.hpp"
#include "compute/ops/window_cut.hpp"
#include "core/text.hpp"
#include "frontends/petavision/keys/readers.hpp"
#include "model/patch_order.hpp"

namespace gsyn::petavision {
namespace {

// By WeightNorm::Kind.
std::vector<std::string> norm_names() { return {"sum", "l2", "max", "contrast"}; }

Keys patch_rule_keys() {
  return {Key::choice("norm", "", norm_names()),
          Key::number("to", "").fallback("1"),
          Key::number("tolerance", "").fallback("0"),
          Key::number("hollow_y", "").fallback("0"),
          Key::number("hollow_x", "").fallback("0"),
          Key::boolean("non_negative", "").fallback("false"),
          Key::number("cutoff", "").fallback("0"),
          Key::choice("sets", "", {"together", "apart"}).fallback("together"),
          Key::custom("with", "", "a list of connections' names").optional("none")};
}

void teach(const Params& params, Connection& clone, const Connection& owner) {
  const auto is_by_element = [](const Learning::Array& array) {
    return array.kind == Learning::Array::Kind::element_changes;
  };
  if (!owner.learning || std::ranges::any_of(owner.learning->arrays, is_by_element))
    params.fail("teaches", quote(owner.declared_name()) + " must learn, by a rule that sums over the batch");
  if (traits_of(clone.lowered.op).listed_synapses) params.fail("teaches", "a sparse connection learns by itself");
  Learning& learning = clone.learning.emplace(*owner.learning);
  learning.teaches = true;
  learning.update.clear();
  // The border of its pre layer may give it another view.
  if (const std::optional<Sliding> sliding = Sliding::of(clone.lowered.op)) {
    for (Learning::Work& work : learning.watch) work.op = with_padding(work.op, sliding->window.padding());
  }
}

void link_weights(const Params& params, std::size_t first, const Names& first_sets, Model& model) {
  for (Index set = 0; set < model.connections[first].sets; ++set) {
    Connection& c = model.connections[first + set];
    if (c.type == "clone" && params.has("teaches") && params.boolean("teaches"))
      teach(params, c, model.connections[model.owner_of(first + set)]);
    if (!params.has("copies")) continue;
    const std::size_t source = params.lookup("copies", "connection", first_sets);
    const Connection& other = model.connections[source];
    if (c.learning) params.fail("copies", "a connection that copies weights cannot learn too");
    if (!other.learning || !other.lowered.weights)
      params.fail("copies", quote(other.declared_name()) + " does not learn");
    if (!c.lowered.weights || other.type != c.type || other.stored_shape() != c.stored_shape() ||
        model.layers[other.pre].shape != model.layers[c.pre].shape ||
        model.layers[other.post].shape != model.layers[c.post].shape)
      params.fail("copies", "expected a connection of the same type, weights and shapes");
    c.lowered.weights->adapts = true;
    model.weight_updates.push_back({Copy{}, first + set, source + set, {source + set}, {first + set}});
  }
}

void link_normalising(Params& params, std::size_t first, const Names& first_sets, Model& model) {
  const std::string key = "normalise_patches";
  if (!params.has(key)) return;
  const Connection& c = model.connections[first];
  const std::size_t learner = params.has("copies") ? params.lookup("copies", "connection", first_sets) : first;
  if (!model.connections[learner].learning) params.fail(key, "it follows changes, so it needs the key learn or copies");
  const Params own(params.value(key), patch_rule_keys(), params.subject() + ": " + key, params.location(key),
                   params.scope());
  NormalisePatches op{{{own.number("hollow_y"), own.number("hollow_x")},
                       own.boolean("non_negative"),
                       own.number("cutoff"),
                       {static_cast<WeightNorm::Kind>(own.lookup("norm", "choice", Names(norm_names()))),
                        own.number("to"), own.number("tolerance")}},
                      {},
                      {}};
  std::vector<std::size_t> members;
  std::set firsts{first};
  if (own.has("with") && own.value("with").items.empty()) own.reject("with", own.value("with"));
  for (std::size_t i = 0; own.has("with") && i < own.value("with").items.size(); ++i)
    firsts.insert(own.item("with", i).lookup("with", "connection", first_sets));
  for (const std::size_t start : firsts) {
    const Connection& member = model.connections[start];
    const std::optional<PatchOrder> order = patch_order_of(model, member);
    if (!order || order->kind == PatchOrder::Kind::local || member.type == "dense")
      params.fail(key,
                  quote(member.declared_name()) + " is no patch, nor a conv or conv_transpose with centred windows");
    if (const std::optional<PatchOrder> own_order = patch_order_of(model, c);
        own_order && (member.sets != c.sets || order->geometry.patches() != own_order->geometry.patches()))
      params.fail(key, quote(member.declared_name()) + " has another number of weight sets or of patches");
    for (Index set = 0; set < member.sets; ++set) {
      members.push_back(start + set);
      op.orders.push_back(*order);
      op.families.push_back(own.text("sets") == "apart" ? set : 0);
      model.connections[start + set].lowered.weights->adapts = true;
    }
  }
  params.resolve(key, own.resolved());
  // The members of a group that learn together are normalised once.
  const auto is_same = [&](const WeightUpdate& other) {
    return other.inputs.empty() && other.outputs == members &&
           model.connections[other.learner].learning->changes == model.connections[learner].learning->changes;
  };
  if (std::ranges::none_of(model.weight_updates, is_same))
    model.weight_updates.push_back({op, first, learner, {}, members});
}

}  // namespace

void add_linked_weight_keys(Registry& registry) {
  const Keys own{
      Key::text("copies",
                "Copies the named connection's weights into this connection after each change by learning, before "
                "either applies its `normalise_patches`.",
                "the name of a connection that learns")
          .optional("none"),
      Key::custom(
          "normalise_patches",
          "Normalises the weights out of each pre neuron after each change, but not at the start, for a `conv`, "
          "`conv_transpose` or `patch`. The section Patches of the manual's reference lists the mapping's keys.",
          "a mapping with norm: sum, l2, max or contrast")
          .optional("none")};
  registry.connections.common_keys = registry.connections.common_keys + own;
  registry.connections.named("clone").keys.push_back(
      Key::boolean("teaches",
                   "With `true`, the activity of the clone's pre and post layers adds to the weight changes of the "
                   "connection `of`.")
          .optional("false"));
}

void read_linked_weights(std::span<const DeclaredConnection> all, Model& model) {
  Names first_sets;
  for (const DeclaredConnection& each : all) first_sets.add(model.connections[each.first].declared_name(), each.first);
  // Weights are copied before their patches are normalised.
  for (const DeclaredConnection& each : all) link_weights(each.params, each.first, first_sets, model);
  for (const DeclaredConnection& each : all) link_normalising(each.params, each.first, first_sets, model);
}

}  // namespace gsyn::petavision
