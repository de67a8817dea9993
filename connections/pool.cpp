#include "compute/ops/pool.hpp"

#include <fmt/core.h>

#include "connections/connections.hpp"
#include "connections/shape_rules.hpp"
#include "connections/window_keys.hpp"

namespace gsyn {
namespace {

void check_windows_hold_cells(const Params& params, const Window& window, const Shape& pre, const Shape& post) {
  for (int axis = pre.first_axis(); axis < spatial_axes; ++axis) {
    if (const Index empty = window.axes[axis].first_empty(post.space[axis], pre.space[axis]); empty >= 0) {
      params.fail("padding", fmt::format("window {} along the {} lies wholly beyond the edge; expected less padding, a "
                                         "smaller stride or include_border",
                                         empty, axis_names[axis]));
    }
  }
}

Lowered build_pool(Params& params, const BuildContext& context) {
  const Shape& pre = context.pre.shape;
  const Shape& post = context.post.shape;
  Pool pool{read_window(params, context)};
  if (pre.features != post.features) refuse_shapes(params, context, "the same number of features");
  if (checked_count(pool.window.kernel()) >= std::numeric_limits<Winner>::max()) {
    params.fail("kernel", fmt::format("found {} taps, expected fewer than 2^31", pool.window.taps()));
  }
  if (params.text("mode") == "average") pool.mode = Pool::Mode::average;
  if (params.text("mode") == "sum") pool.mode = Pool::Mode::sum;
  pool.last_tie_wins = params.text("ties") == "last";
  pool.first_cell = 1;

  if (pool.mode != Pool::Mode::max && params.text("ties") != "first")
    params.warn("ties", "ties only matter to mode: max");

  Halo reach;
  if (params.boolean("include_border")) {
    reach = pool.window.reach(pre.space, post.space);
    pool.window = pool.window.unpadded();
  } else {
    check_windows_hold_cells(params, pool.window, pre, post);
    const bool has_border = context.pre.border.copies_cells() || context.pre.border.value != 0;
    if (has_border && !params.given("include_border") && !pool.window.reach(pre.space, post.space).empty()) {
      params.warn("pre",
                  "pooling leaves out the pre layer's border; set include_border to true, or to false to confirm");
    }
  }
  Adjoint adjoint{PoolTranspose{pool}, reach};
  if (pool.mode == Pool::Mode::max) {
    if (reach.around(pre.batched(1)).cells() >= std::numeric_limits<Winner>::max()) return {pool, reach};
    adjoint.trace = {PoolWinners{pool}};
  }
  return {.op = pool, .reach = reach, .adjoint = adjoint};
}

}  // namespace

void add_pool_connection(Registry& registry) {
  const Keys keys =
      Keys{Key::choice("mode", "Whether each window gives its maximum, its average or its sum.",
                       {"max", "average", "sum"})
               .fallback("max"),
           per_axis_key("kernel", "The size of the pooling window, in pre cells.").optional("the stride"),
           dilation_key()} +
      window_keys() +
      Keys{Key::boolean("include_border",
                        "With `true`, cells beyond the edge take part, with the values of the pre layer's `border`. "
                        "With `false`, such cells are never the maximum, and an average does not count them.")
               .fallback("false"),
           Key::choice("ties",
                       "For `mode: max`: which of several equal maxima, in row order, receives the value from a "
                       "`transpose` of this connection.",
                       {"first", "last"})
               .fallback("first")};
  registry.connections.add({"pool", "Pools each feature over a window.", keys, build_pool});
}

}  // namespace gsyn
