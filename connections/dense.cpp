#include "connections/connections.hpp"
#include "model/weight_keys.hpp"
#include "ops/linear.hpp"

namespace gsyn {
namespace {

Wiring build_dense(Params& params, const Ends& ends) {
  Wiring wiring{.op = Dense{}, .adjoint = Adjoint{DenseTranspose{}}};
  read_weight_keys(params, ends, WeightShape::dense(ends.pre.shape, ends.post.shape), wiring);
  return wiring;
}

}  // namespace

void add_dense_connection(Registry& registry) {
  registry.connections.add({"dense", "A matrix product from every pre neuron to every post neuron.",
                            weight_keys("[out, in], with each layer flattened features first",
                                        "One value for each post neuron, added on every step."),
                            build_dense});
}

}  // namespace gsyn
