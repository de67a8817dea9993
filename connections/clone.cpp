#include <fmt/core.h>

#include "connections/connections.hpp"
#include "connections/shape_rules.hpp"
#include "core/text.hpp"
#include "model/weight_keys.hpp"

namespace gsyn {
namespace {

Lowered build_clone(Params& params, const BuildContext& context) {
  const Connection& original = context.model.connections[context.original];
  const std::size_t owner = context.model.owner_of(context.original);
  const std::optional<Weights>& weights = context.model.connections[owner].lowered.weights;
  const std::string name = quote(params.text("of"));
  if (original.type == "transpose")
    params.fail("of", name + " is a transpose; expected a connection that runs forwards, or a second transpose here");
  if (!weights) params.fail("of", fmt::format("{} is of type {}, which has no weights to share", name, original.type));
  require_shape_of_original(params, context, "pre", "pre");
  require_shape_of_original(params, context, "post", "post");
  if (original.sets > 1 && !params.given("delay"))
    params.fail("of", fmt::format("{} has {} weight sets, so its clone needs a delay: a list, or one for all", name,
                                  original.sets));

  Lowered lowered = original.lowered;
  lowered.weights = lowered.bias = std::nullopt;
  lowered.parameters.clear();
  lowered.adapt.reset();
  lowered.weights_of = owner;
  if (params.has("bias") && weights->shape.bias_stored.empty())
    params.fail("bias", fmt::format("{} shares the weights of a {}, which takes no bias",
                                    quote(context.connection.name), context.model.connections[owner].type));
  if (original.lowered.bias && !params.has("bias"))
    params.warn("of", fmt::format("the bias of {} is not shared; give the clone its own, or bias: 0 to confirm", name));
  read_bias_key(params, context, weights->shape, lowered);
  return lowered;
}

}  // namespace

void add_clone_connection(Registry& registry) {
  registry.connections.add(
      {"clone",
       "Applies another connection's weights between two further layers of the same shapes. The weights are shared, "
       "also while they learn. A clone has its own `delay`, `release` and `bias`.",
       {Key::text("of", "The connection whose weights the clone shares.", "a connection's name"),
        weights_key("bias", "The clone's own bias, added on every step, in the shape of a bias of the connection `of`.")
            .optional("none")},
       build_clone,
       true});
}

}  // namespace gsyn
