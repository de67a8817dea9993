#include "compute/ops/linear.hpp"
#include "connections/connections.hpp"
#include "model/weight_keys.hpp"

namespace gsyn {
namespace {

Lowered build_dense(Params& params, const BuildContext& context) {
  Lowered lowered{.op = Dense{}, .adjoint = Adjoint{DenseTranspose{}}};
  read_weight_keys(params, context, WeightShape::dense(context.pre.shape, context.post.shape), lowered);
  return lowered;
}

}  // namespace

void add_dense_connection(Registry& registry) {
  registry.connections.add({"dense", "A matrix product from every pre neuron to every post neuron.",
                            weight_keys("[out, in], with each layer flattened features first",
                                        "One value for each post neuron, added on every step."),
                            build_dense});
}

}  // namespace gsyn
