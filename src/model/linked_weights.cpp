#include "model/linked_weights.hpp"

#include <fmt/format.h>

#include "compute/ops/window_cut.hpp"
#include "core/text.hpp"

namespace gsyn {
namespace {

// By PatchRule::Norm.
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
  Learning& learning = clone.learning.emplace(*owner.learning);
  learning.teaches = true;
  learning.update.clear();
  // The border of its pre layer may give it another view.
  if (const std::optional<Sliding> sliding = Sliding::of(clone.lowered.op)) {
    for (Learning::Work& work : learning.watch) work.op = with_padding(work.op, sliding->window.padding());
  }
}

void follow(Connection& c, std::size_t learner) {
  c.lowered.weights->adapts = true;
  c.changed_by.push_back(learner);
}

}  // namespace

Keys linked_weight_keys() {
  return {Key::text("copies",
                    "Takes the weights of that connection after each of its changes, before its normalise_patches.",
                    "the name of a connection that learns")
              .optional("none"),
          Key::custom("normalise_patches",
                      "Follows each change of the weights of a conv, conv_transpose or patch, and not their start. It "
                      "takes the weights out of each pre neuron together: see Patches in models.md.",
                      "a mapping with norm: sum, l2, max or contrast")
              .optional("none")};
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
    c.copies = source + set;
    follow(c, source);
  }
}

void link_normalising(Params& params, std::size_t first, const Names& first_sets, Model& model) {
  const std::string key = "normalise_patches";
  if (!params.has(key)) return;
  Connection& c = model.connections[first];
  if (!model.learner_of(c).learning) params.fail(key, "it follows changes, so it needs the key learn or copies");
  const Params own(params.value(key), patch_rule_keys(), params.subject() + ": " + key, params.location(key),
                   params.scope());
  PatchNormalising made{{{own.number("hollow_y"), own.number("hollow_x")},
                         own.boolean("non_negative"),
                         own.number("cutoff"),
                         static_cast<PatchRule::Norm>(own.lookup("norm", "choice", Names(norm_names()))),
                         own.number("to"),
                         own.number("tolerance")},
                        {},
                        own.text("sets") == "apart"};
  std::set firsts{first};
  if (own.has("with") && own.value("with").items.empty()) own.reject("with", own.value("with"));
  for (std::size_t i = 0; own.has("with") && i < own.value("with").items.size(); ++i)
    firsts.insert(own.item("with", i).lookup("with", "connection", first_sets));
  for (const std::size_t start : firsts) {
    const Connection& member = model.connections[start];
    if (!member.patch_order || member.patch_order->kind == PatchOrder::Kind::local || member.type == "dense")
      params.fail(key,
                  quote(member.declared_name()) + " is no patch, nor a conv or conv_transpose with centred windows");
    if (c.patch_order &&
        (member.sets != c.sets || member.patch_order->geometry.patches() != c.patch_order->geometry.patches()))
      params.fail(key, quote(member.declared_name()) + " has another number of weight sets or of patches");
    for (std::size_t i = start; i < start + member.sets; ++i) {
      made.members.push_back(i);
      if (start != first) follow(model.connections[i], c.copies.value_or(first));
    }
  }
  c.patch_normalising = made;
  params.resolve(key, own.resolved());
}

}  // namespace gsyn
