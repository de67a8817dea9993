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
       "Rescales the pre activity by its own statistics, such as its range or its mean. Where the divisor is 0, the "
       "method `range` delivers 0, and the other methods deliver the activity unchanged.",
       {Key::choice("method",
                    "`range` gives (A − min) / (max − min), and `standard` gives (A − mean) / std. `rms` and `l2` "
                    "divide A by its root mean square or its L2 norm. `softmax` runs over each cell's features, and "
                    "`max` delivers each cell's largest feature to a post layer of one feature. `falling_sigmoid` "
                    "gives 1 / (1 + exp(A)). `zero_to_negative` replaces 0 by −1.",
                    {"range", "standard", "rms", "l2", "softmax", "max", "falling_sigmoid", "zero_to_negative"}),
        Key::choice("per",
                    "For the methods `range`, `standard`, `rms` and `l2`: whether the statistics are taken over a "
                    "sample's whole layer, or over each cell's features.",
                    {"sample", "cell"})
            .optional("sample"),
        Key::number("spread", "For the methods `range`, `standard`, `rms` and `l2`: a factor on the result.")
            .optional("1"),
        Key::number(
            "offset",
            "For the methods `range` and `standard`: a number that is added to the result, after the factor `spread`.")
            .optional("0")},
       build_rescale});
}

}  // namespace gsyn
