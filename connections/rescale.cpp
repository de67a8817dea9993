#include "compute/ops/summaries.hpp"
#include "connections/connections.hpp"
#include "connections/shape_rules.hpp"

namespace gsyn {
namespace {

Lowered build_rescale(Params& params, const BuildContext& context) {
  using Kind = Rescale::Kind;
  const auto kind = static_cast<Kind>(params.lookup("method", "choice", Names(params.find_key("method")->choices)));
  const bool takes_samples = kind == Kind::range || kind == Kind::standard || kind == Kind::rms || kind == Kind::l2;
  if (!takes_samples && params.has("per")) params.fail("per", "this method takes each cell on its own");
  if (params.has("offset") && kind != Kind::range && kind != Kind::standard)
    params.fail("offset", "this key is only for range and standard");
  if (params.has("spread") && !takes_samples) params.fail("spread", "this key is only for range, standard, rms and l2");
  require_feature_windows(params, context, kind == Kind::maximum ? 1 : context.pre.shape.features, "");
  return {Rescale{{},
                  kind,
                  !takes_samples || (params.has("per") && params.text("per") == "cell"),
                  params.has("offset") ? params.number("offset") : 0,
                  params.has("spread") ? params.number("spread") : 1}};
}

}  // namespace

void add_rescale_connection(Registry& registry) {
  registry.connections.add(
      {"rescale",
       "Maps the activity by its own figures. Where a divisor is 0 it passes as it is, but a range gives 0.",
       {Key::choice(
            "method",
            "range gives (A − min) / (max − min), and standard (A − mean) / std. rms and l2 divide by those. softmax "
            "takes a cell's features, and max gives their largest to a single feature. The last two give 1 / (1 + "
            "exp(A)), and −1 in place of 0.",
            {"range", "standard", "rms", "l2", "softmax", "max", "falling_sigmoid", "zero_to_negative"}),
        Key::choice("per", "What the first four take their figures of.", {"sample", "cell"}).optional("sample"),
        Key::number("spread", "Multiplies their result.").optional("1"),
        Key::number("offset", "Is then added, for range and standard.").optional("0")},
       build_rescale});
}

}  // namespace gsyn
