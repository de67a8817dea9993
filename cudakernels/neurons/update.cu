#include "cudakernels/jit/headers.hpp"
#include "cudakernels/jit/jit_kernel.hpp"
#include "cudakernels/kernels.hpp"
#include "cudakernels/neurons/chain.hpp"
#include "cudakernels/neurons/neuron_form.hpp"
#include "cudakernels/neurons/update.cuh"

namespace gsyn::cuda {
namespace {

// Enough blocks to fill the card a few times over, and few enough that their counts meet cheaply at the monitor.
constexpr Index blocks_per_multiprocessor = 32;
// A costlier neuron waits for its arithmetic and not for memory, so it is better off with a thread to itself.
constexpr int most_vector_cost = 64;

// The channels and states start aligned, so it is up to the activity's rows whether wide accesses are possible.
bool has_row_vectors(Layout activity) {
  activity.extent.f *= activity.extent.x;
  activity.stride.x = 0;
  return activity.has_feature_vectors(vector_width);
}

Kernel::Launch build(const Card& card, const AnyOp& update, const Binding& first) {
  const auto& op = update.as<Update>();
  const NeuronForm form(op, first, {0, op.general->channel_count, Update::first_state});
  const Layout& layout = first.outputs[0].layout;
  const int width = has_row_vectors(layout) && op.special->cost() <= most_vector_cost ? vector_width : 1;
  const Index blocks = std::min(ceil_div(layout.extent.count() / width, block_threads),
                                card.multiprocessors * blocks_per_multiprocessor);
  JitKernel kernel(card, {update_headers(), form.source(),
                          "gsyn::cuda::update_kernel<gsyn::cuda::Neuron, " + std::to_string(width) + ">"});
  return [=](const Binding& io) mutable {
    kernel({grid_blocks(blocks)},
           {form.bytes(UpdateOperands{io.output(0), io.output<Monitor>(1).data(), io.clock}, io).data()});
  };
}

}  // namespace

void add_update_kernels(KernelTable& table, const Card& card) {
  add_chain_kernels(table, card);
  table.add<Update>(native_route, [card](const Update& op, const Signature& /*signature*/) {
    Kernel kernel;
    launch_when_built(kernel, std::bind_front(build, card, AnyOp(op)));
    return kernel;
  });
}

}  // namespace gsyn::cuda
