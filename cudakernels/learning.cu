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

  __device__ Four activity_at(const Dims& at) const {
    if (whole.spike == 0) return Four::load(&whole.activity[at]);
    const Index first = whole.activity.layout.at(at);
    const unsigned bits = reinterpret_cast<const std::uint8_t*>(whole.activity.buffer)[first >> 3] >> (first & 7);
    Four spikes;
#pragma unroll
    for (int i = 0; i < vector_width; ++i) spikes.lane[i] = (bits >> i & 1U) != 0 ? whole.spike : 0;
    return spikes;
  }

  __device__ void operator()(const Dims& at) const {
    const Clock clock = *whole.clock;
    const Four now = activity_at(at);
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
    const FollowActivity::Body body{op.decay,     op.traces_this_step,   io.clock, io.input(0),
                                    io.output(0), io.optional_output(1), op.spike};
    if (traced) return for_each<vector_width>(stream, body.copy.extent(), FollowFours<true>{body});
    for_each<vector_width>(stream, body.copy.extent(), FollowFours<false>{body});
  }};
}

// The same for a change, all of whose loads then come before its first store.
struct ChangeFours {
  ChangeWeights op;
  float* arrays[4];  // by ChangeWeights::Output

  __device__ void operator()(const Dims& at) const {
    Four fours[4];
#pragma unroll
    for (int k = 0; k < 4; ++k) fours[k] = arrays[k] == nullptr ? Four{} : Four::load(arrays[k] + at.f);
#pragma unroll
    for (int i = 0; i < vector_width; ++i) {
      const auto change = [&](float* loss, float* velocity) {
        ChangeWeights::Body{
            op, {&fours[ChangeWeights::weights].lane[i], {}}, &fours[ChangeWeights::pending].lane[i], loss, velocity}(
            at);
      };
      const auto with_loss = [&](float* loss) {
        arrays[ChangeWeights::velocity] == nullptr ? change(loss, nullptr)
                                                   : change(loss, &fours[ChangeWeights::velocity].lane[i]);
      };
      arrays[ChangeWeights::pending_loss] == nullptr ? with_loss(nullptr)
                                                     : with_loss(&fours[ChangeWeights::pending_loss].lane[i]);
    }
#pragma unroll
    for (int k = 0; k < 4; ++k) {
      if (arrays[k] != nullptr) fours[k].store(arrays[k] + at.f);
    }
  }
};

std::optional<Kernel> plan_change(cudaStream_t stream, const ChangeWeights& op, const Signature& signature) {
  const Layout& weights = signature.outputs[ChangeWeights::weights];
  if (!weights.is_nhwc() || !weights.is_aligned() || weights.extent.count() % vector_width != 0) return std::nullopt;
  return Kernel{[=](const Binding& io) {
    ChangeFours body{op, {}};
    for (std::size_t k = 0; k < std::size(body.arrays); ++k) {
      if (float* buffer = io.optional_output(k).buffer) body.arrays[k] = buffer + weights.offset;
    }
    for_each<vector_width>(stream, Layout::flat(weights.extent.count()), body);
  }};
}

// With few terms and few weights, a thread for each weight does as well as a tiled product.
bool suits_product(Index terms, Index weights) { return terms >= 64 || (terms >= 4 && terms * weights >= 1 << 22); }

// Each pair's wide side and then its narrow side.
Binding as_sides(const Correlate& op, const Binding& io) {
  Binding sides = io;
  sides.inputs.clear();
  op.for_each_pair(io, {}, [&](const Binding& pair, Blend /*blend*/) {
    sides.inputs.insert(sides.inputs.end(), {op.pairing.wide(pair), op.pairing.narrow(pair)});
  });
  return sides;
}

// Takes the pairs one after the other.
Kernel plan_each_pair(const KernelTable& table, const Card& card, const Correlate& op, const Binding& sides,
                      Blend blend) {
  const ConvWeightGradient gradient{op.pairing.conv};
  std::vector<Kernel::Launch> launches;
  Kernel kernel;
  op.for_each_pair(sides, blend, [&](const Binding& pair, Blend own) {
    std::optional<Kernel> one = plan_spike_gradient(card, gradient, pair.signature(own));
    if (!one) one = table.best(gradient, pair.signature(own)).kernel;
    kernel.scratch_bytes = std::max(kernel.scratch_bytes, one->scratch_bytes);
    launches.push_back(one->launch);
  });
  kernel.launch = [op, launches](const Binding& io) {
    auto next = launches.begin();
    op.for_each_pair(io, {}, [&next](const Binding& pair, Blend /*planned*/) { (*next++)(pair); });
  };
  return kernel;
}

// With weights that many synapses share, it is the gradient of a convolution's weights.
std::optional<Kernel> plan_as_gradient(const KernelTable& table, const Card& card, const Correlate& op,
                                       const Signature& signature) {
  Binding shapes{{}, {{nullptr, signature.outputs[0]}}};
  for (const Layout& input : signature.inputs) shapes.inputs.push_back({nullptr, input});
  const Binding sides = as_sides(op, shapes);
  const Dims& narrow = sides.inputs[1].extent();
  if (op.per_element || op.pairing.local ||
      !suits_product(narrow.n * narrow.cells(), signature.outputs[0].extent.count()))
    return std::nullopt;
  std::optional<Kernel> kernel =
      plan_spike_gradient(card, {op.pairing.conv}, sides.signature(signature.blend), op.second_factor);
  if (!kernel) kernel = plan_each_pair(table, card, op, sides, signature.blend);
  kernel->launch = [op, launch = kernel->launch](const Binding& io) { launch(as_sides(op, io)); };
  return kernel;
}

}  // namespace

void add_learning_kernels(KernelTable& table, const Card& card) {
  table.add<FollowActivity>(native_route, std::bind_front(plan_following, card.stream));
  table.add<ChangeWeights>(native_route, std::bind_front(plan_change, card.stream));
  table.add<Correlate>(native_route, std::bind_front(plan_as_gradient, std::cref(table), card));
}

}  // namespace gsyn::cuda
