// Local connections and stochastic release on the `native` route. A thread sums the synapses of one neuron.

#include "compute/ops/synapses.hpp"
#include "cudakernels/kernels.hpp"
#include "cudakernels/launch.cuh"

namespace gsyn::cuda {
namespace {

// They share each weight that a thread loads.
constexpr int thread_samples = 4;

// Kahan's sum, since a neuron may have very many synapses.
struct Sum {
  float value = 0;
  float lost = 0;

  __device__ void add(float a, float b) {
    const float term = fmaf(a, b, -lost);
    const float next = value + term;
    lost = isfinite(next) ? (next - value) - term : 0;
    value = next;
  }
};

template <bool Stochastic>
struct SynapseBody {
  SynapseWalk walk;
  View<const float> in;
  View<const float> weights;
  View<float> out;
  BlendIn<float> blend;
  const Clock* clock;
  std::optional<Release> release;

  __device__ void operator()(Dims to) const {
    to.n *= thread_samples;
    const int samples = static_cast<int>(min(out.extent().n - to.n, Index{thread_samples}));
    const View<const float> frame = at_own_step(in);
    Sum sums[thread_samples];
    walk.into(to, [&](const Synapse& synapse) {
      const float weight = synapse.weight(weights);
      const float* first = &frame[synapse.from];
#pragma unroll
      for (int s = 0; s < thread_samples; ++s) {
        float activity = s < samples ? first[s * in.stride().n] : 0;
        if (Stochastic && activity != 0)
          activity = release->passed(activity, clock[own_step()], to.n + s, synapse.number);
        sums[s].add(activity, weight);
      }
    });
#pragma unroll
    for (int s = 0; s < thread_samples; ++s, ++to.n) {
      if (s < samples) blend.store(at_own_step(out)[to], sums[s].value);
    }
  }
};

template <bool Stochastic>
Kernel plan(cudaStream_t stream, const AnyOp& op, const std::optional<Release>& release, Signature signature) {
  const SynapseWalk walk(op, signature.inputs[0].extent, signature.outputs[0].extent);
  // Neighbouring threads of a transpose read neighbouring weights as they are.
  if (walk.transposed()) signature.workspace_limit = 0;
  Kernel kernel;
  kernel.takes_blocks = true;
  const TransposedWeights weights(signature, mover(stream), kernel);
  kernel.launch = [=, blend = signature.blend](const Binding& io) {
    Domain threads(io.outputs[0].extent(), io.steps);
    threads.extent.n = ceil_div(threads.extent.n, thread_samples);
    for_each(
        stream, threads,
        SynapseBody<Stochastic>{walk, io.input(0), weights.in(io).as<float>(), io.output(0), blend, io.clock, release});
  };
  return kernel;
}

}  // namespace

void add_synapse_kernels(KernelTable& table, cudaStream_t stream) {
  const auto plan_local = [stream](const auto& op, const Signature& signature) {
    return plan<false>(stream, op, {}, signature);
  };
  table.add<Local>(native_route, plan_local);
  table.add<LocalTranspose>(native_route, plan_local);
  table.add<Released>(native_route, [stream](const Released& op, const Signature& signature) -> std::optional<Kernel> {
    if (!SynapseWalk::knows(op.delivery)) return std::nullopt;
    return plan<true>(stream, op.delivery, op.release, signature);
  });
}

}  // namespace gsyn::cuda
