// Faster kernels for the ops of learning rules that run on every step.

#include "compute/ops/learning.hpp"
#include "cudakernels/kernels.hpp"
#include "cudakernels/launch.cuh"
#include "cudakernels/learning.hpp"
#include "cudakernels/spike_gradient/gradient.hpp"

namespace gsyn::cuda {
namespace {

using Four = Lanes<vector_width>;

// Moves four features at once, and runs the op's own body on them in registers.
template <bool Traced>
struct FollowFours {
  FollowActivity::Body whole;

  __device__ void operator()(const Dims& at) const {
    const Clock clock = *whole.clock;
    const Four now = Four::load(&whole.activity[at]);
    Four trace = Traced ? Four::load(&whole.trace[at]) : Four{};
    Four copy = Traced && !whole.traces_this_step ? Four::load(&whole.copy[at]) : Four{};
#pragma unroll
    for (int i = 0; i < vector_width; ++i) {
      const FollowActivity::Body one{whole.decay,        whole.traces_this_step, &clock,
                                     {&now.lane[i], {}}, {&copy.lane[i], {}},    {&trace.lane[i], {}}};
      one(at);
    }
    if (Traced) trace.store(&whole.trace[at]);
    copy.store(&whole.copy[at]);
  }
};

std::optional<Kernel> plan_following(cudaStream_t stream, const FollowActivity& op, const Signature& signature) {
  const bool traced = signature.has_output(1);
  if (!have_vectors(vector_width, signature.inputs[0], signature.outputs[0], traced ? signature.outputs[1] : Layout{}))
    return std::nullopt;
  return Kernel{[=](const Binding& io) {
    const FollowActivity::Body body{op.decay,    op.traces_this_step, io.clock,
                                    io.input(0), io.output(0),        io.optional_output(1)};
    if (traced) return for_each<vector_width>(stream, body.copy.extent(), FollowFours<true>{body});
    for_each<vector_width>(stream, body.copy.extent(), FollowFours<false>{body});
  }};
}

// With few terms and few weights, a thread for each weight does as well as a tiled product.
bool suits_product(Index terms, Index weights) { return terms >= 64 || (terms >= 4 && terms * weights >= 1 << 22); }

// With weights that many synapses share, it is the gradient of a convolution's weights.
std::optional<Kernel> plan_as_gradient(const KernelTable& table, const Card& card, const Correlate& op,
                                       const Signature& signature) {
  const Pairing pairing = op.pairing;
  const Layout wide = pairing.side(signature.inputs[pairing.pre_is_wide ? 0 : 1]);
  const Layout narrow = pairing.side(signature.inputs[pairing.pre_is_wide ? 1 : 0]);
  if (op.per_element || pairing.local ||
      !suits_product(narrow.extent.n * narrow.extent.cells(), signature.outputs[0].extent.count()))
    return std::nullopt;
  const ConvWeightGradient gradient{pairing.conv};
  const Signature sides{{wide, narrow}, signature.outputs, signature.blend};
  std::optional<Kernel> kernel = plan_spike_gradient(card, gradient, sides);
  if (!kernel) kernel = table.best(gradient, sides).kernel;
  kernel->launch = [pairing, launch = kernel->launch](Binding io) {
    io.inputs = {pairing.wide(io), pairing.narrow(io)};
    launch(io);
  };
  return kernel;
}

}  // namespace

void add_learning_kernels(KernelTable& table, const Card& card) {
  table.add<FollowActivity>(native_route, std::bind_front(plan_following, card.stream));
  table.add<Correlate>(native_route, std::bind_front(plan_as_gradient, std::cref(table), card));
}

}  // namespace gsyn::cuda
