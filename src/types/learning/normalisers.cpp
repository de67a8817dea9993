#include "compute/ops/normalise.hpp"
#include "compute/ops/sparse_learning.hpp"
#include "compute/ops/traits.hpp"
#include "types/learning/learning.hpp"

namespace gsyn {
namespace {

NormaliserType normaliser(std::string name, std::optional<WeightNorm::Kind> kind, std::string doc, Keys keys) {
  const auto build = [kind](Params& params, const BuildContext& context) -> AnyOp {
    const Lowered& lowered = context.connection.lowered;
    const WeightNorm norm{kind.value_or(WeightNorm::Kind::sum), params.has("to") ? params.number("to") : 1};
    if (const std::optional<Sparse> listed = traits_of(lowered.op).listed_synapses) {
      const bool by_post = !params.has("per") || params.text("per") == "post";
      return NormaliseSynapses{norm, !kind, by_post, listed->table_by(by_post)};
    }
    const Pairing pairing = Pairing::of(lowered.op);
    return Normalise{norm,
                     !kind,
                     pairing,
                     params.has("per") && (params.text("per") == "pre") == pairing.pre_is_wide,
                     context.pre.shape.batched(1),
                     context.post.shape.batched(1),
                     {lowered.reach, context.pre.border}};
  };
  return {std::move(name), std::move(doc), std::move(keys), build};
}

}  // namespace

void add_normalisers(Registry& registry) {
  using Kind = WeightNorm::Kind;
  const Key per = Key::choice("per",
                              "Takes the weights into each post neuron together, or those out of each pre neuron. In "
                              "a conv or conv_transpose, a feature stands for its neurons.",
                              {"post", "pre"})
                      .fallback("post");
  const Key to = Key::number("to", "The value that it is scaled to. One that is 0 stays so.").fallback("1");
  Catalogue<NormaliserType>& all = registry.normalisers;
  all.add(normaliser("sum", Kind::sum, "Scales the sum of each neuron's weights.", {to, per}));
  all.add(normaliser("l2", Kind::l2, "Scales the L2 norm of each neuron's weights.", {to.positive(), per}));
  all.add(
      normaliser("max", Kind::largest, "Scales the largest size among each neuron's weights.", {to.positive(), per}));
  all.add(normaliser("zero_mean", Kind::zero_mean, "Takes the mean off each neuron's weights.", {per}));
  all.add(normaliser("non_negative", std::nullopt, "Sets negative weights to 0.", {}));
}

}  // namespace gsyn
