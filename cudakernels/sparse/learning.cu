#include "compute/ops/sparse_learning.hpp"
#include "cudakernels/jit/headers.hpp"
#include "cudakernels/jit/jit_kernel.hpp"
#include "cudakernels/kernels.hpp"
#include "cudakernels/launch.cuh"
#include "cudakernels/neurons/neuron_form.hpp"
#include "cudakernels/sparse/statements.cuh"

namespace gsyn::cuda {
namespace {

// The warps of the arrivals come first. No synapse belongs to both kinds.
struct CorrelateBody {
  CorrelateSynapses::Body unset;
  RowWarps arrivals;
  RowWarps posts;

  __device__ void operator()(const Dims& at) const {
    CorrelateSynapses::Body body = unset;
    body.set_step(body.clock->step);
    const auto no_start = [](Index /*element*/) {};
    if (at.x < arrivals.count()) {
      for_each_active(body.arrivals, arrivals, at.x, no_start,
                      [&](Index age, Index pre, Index link) { body.at_arrival(age, pre, link); });
    } else {
      for_each_active(body.posts, posts, at.x - arrivals.count(), no_start,
                      [&](Index /*age*/, Index post, Index link) { body.at_post(post, link); });
    }
  }
};

void correlate(cudaStream_t stream, const CorrelateSynapses& op, const Binding& io, Blend /*blend*/) {
  const CorrelateSynapses::Body body = op.body(io);
  const CorrelateBody both{body, RowWarps::of(body.arrivals), RowWarps::of(body.posts)};
  for_each(stream, Dims{1, 1, 1, both.arrivals.count() + (op.on_post != 0 ? both.posts.count() : 0), warp_size}, both);
}

Kernel::Launch build(const Card& card, const AnyOp& statements, const Binding& first) {
  const auto& op = statements.as<SynapseStatements>();
  constexpr std::size_t coefficients = SynapseStatements::first_coefficient;
  const NeuronForm form(op.step, first, {coefficients, coefficients, SynapseStatements::first_state}, {0});
  JitKernel kernel(card,
                   {statement_headers(), form.source({{"shared_states", op.step.special->live_states()[0] ? 1 : 0}}),
                    "gsyn::cuda::statements_kernel<gsyn::cuda::Neuron>"},
                   0, true);
  return [=](const Binding& io) mutable {
    const ActiveSynapses active = op.active(io);
    const StatementOperands operands{active,
                                     RowWarps::of(active),
                                     op.time,
                                     io.output<std::uint32_t>(SynapseStatements::times).buffer,
                                     io.output(SynapseStatements::sent).buffer,
                                     io.clock};
    kernel({grid_blocks(ceil_div(operands.warps.count() * warp_size, block_threads))},
           {form.bytes(operands, io).data()});
  };
}

}  // namespace

void add_sparse_learning_kernels(KernelTable& table, const Card& card) {
  table.add_direct<CorrelateSynapses>(native_route, std::bind_front(correlate, card.stream));
  table.add<SynapseStatements>(native_route, [card](const SynapseStatements& op, const Signature& /*signature*/) {
    Kernel kernel;
    launch_when_built(kernel, std::bind_front(build, card, AnyOp(op)));
    return kernel;
  });
}

}  // namespace gsyn::cuda
