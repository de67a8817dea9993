#include "compute/ops/summaries.hpp"
#include "connections/connections.hpp"
#include "connections/shape_rules.hpp"

namespace gsyn {
namespace {

Lowered build_total(Params& params, const BuildContext& context) {
  if (context.post.shape.neurons() != 1) refuse_shapes(params, context, "a post layer with one neuron");
  const std::string& kind = params.text("of_each");
  const float level = params.has("level") ? params.single("level") : 0;
  if (kind == "count") return {Total{{}, {.floor = level}, Measure::l0}};
  if (kind == "firm_cost") {
    if (level < 0) params.fail("level", "a firm cost needs a level of 0 or more");
    // A hard threshold's cost has the same form, times the level.
    return {Total{{}, {true, level, std::numeric_limits<float>::max()}, Measure::energy, level > 0 ? 1 / level : 0}};
  }
  if (params.has("level")) params.fail("level", "this key is only for count and firm_cost");
  return {kind == "size" ? Total{} : Total{{}, {}, Measure::energy, 2}};
}

}  // namespace

void add_total_connection(Registry& registry) {
  registry.connections.add(
      {"total",
       "Adds up a function of every pre neuron's activity into one post neuron.",
       {Key::choice(
            "of_each",
            "The function of each pre neuron's activity A. `square` is A², and `size` is abs(A). `count` is 1 where "
            "abs(A) > level. `firm_cost` is abs(A) − A² / (2 · level) up to abs(A) = level, and level / 2 beyond.",
            {"square", "size", "count", "firm_cost"}),
        Key::number("level",
                    "For `of_each: count`, the absolute activity above which a neuron counts. For `of_each: "
                    "firm_cost`, the absolute activity above which the cost is constant.")
            .optional("0")},
       build_total});
}

}  // namespace gsyn
