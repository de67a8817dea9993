#include <fmt/core.h>

#include "connections/connections.hpp"
#include "connections/window_keys.hpp"
#include "core/text.hpp"

namespace gsyn {
namespace {

Wiring build(Params& params, const Ends& ends) {
  const std::size_t of = params.lookup("of", "connection", ends.model.connection_names);
  const Connection& original = ends.model.connections[of];
  if (!original.wiring.adjoint) {
    params.fail("of", fmt::format("{} is of type {}, which cannot be transposed", quote(original.name), original.type));
  }
  const auto check_end = [&](const char* key, const Layer& found, const char* other_key, std::size_t other) {
    const Layer& wanted = ends.model.layers[other];
    if (found.shape == wanted.shape) return;
    params.fail(key, fmt::format("found {}, expected the shape of {}, the {} layer of {}", name_and_shape(found),
                                 name_and_shape(wanted), other_key, quote(original.name)));
  };
  check_end("pre", ends.pre, "post", original.post);
  check_end("post", ends.post, "pre", original.pre);
  return {.op = original.wiring.adjoint->op, .scale = original.wiring.scale, .adjoint_of = of};
}

}  // namespace

void add_transpose_connection(Registry& registry) {
  registry.connections.add(
      {"transpose",
       "The adjoint of another connection, on its live weights and without its bias or delay. It folds a mirror or "
       "wrap "
       "halo back onto the cells that it came from. Max pooling is unpooled to the winners of its latest delivery.",
       {Key::text("of", "The connection to run backwards.", "a connection's name")},
       build,
       true});
}

}  // namespace gsyn
