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
  const Key per =
      Key::choice(
          "per",
          "Which weights are normalised together: all weights into one `post` neuron, or all weights out of one `pre` "
          "neuron. In a `conv` or `conv_transpose`, the weights of one feature are normalised together.",
          {"post", "pre"})
          .fallback("post");
  const Key to = Key::number("to",
                             "The sum, norm or largest absolute value that each neuron's weights have afterwards. "
                             "Weights for which that figure is 0 are left unchanged.")
                     .fallback("1");
  Catalogue<NormaliserType>& all = registry.normalisers;
  all.add(normaliser("sum", Kind::sum, "Scales each neuron's weights to a given sum.", {to, per}));
  all.add(normaliser("l2", Kind::l2, "Scales each neuron's weights to a given L2 norm.", {to.positive(), per}));
  all.add(normaliser("max", Kind::largest, "Scales each neuron's weights to a given largest absolute value.",
                     {to.positive(), per}));
  all.add(normaliser("zero_mean", Kind::zero_mean, "Subtracts the mean of each neuron's weights from those weights.",
                     {per}));
  all.add(normaliser("non_negative", std::nullopt, "Sets negative weights to 0.", {}));
}

}  // namespace gsyn
