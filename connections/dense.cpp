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
  registry.connections.add(
      {"dense", "A fully connected matrix of weights, from every pre neuron to every post neuron.",
       weight_keys("[out, in], where each layer is flattened in the order [features, height, width]",
                   "The bias: one value for each post neuron, added on every step."),
       build_dense});
}

}  // namespace gsyn
