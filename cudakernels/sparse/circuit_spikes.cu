#include "cudakernels/launch.cuh"
#include "cudakernels/sparse/circuit_spikes.hpp"
#include "cudakernels/sparse/send.cuh"

namespace gsyn::cuda {
namespace {

struct SendFlags {
  CircuitMemory unset;
  const Index* first;
  Range words;
  Range steps;
  const std::uint32_t* wire;
  RowWarps warps;

  __device__ void operator()(const Dims& at) const {
    const CircuitMemory memory = unset.from(*first);
    const RowWarps::Own own = warps[at.x];
    const auto step = static_cast<int>(steps.begin + own.frame / memory.batch);
    const Index element = own.frame % memory.batch;
    const Index word = words.begin + own.word();
    unsigned flags = 0;
    if (word < words.end) {
      std::uint32_t& kept = memory.spikes(step, element)[word];
      flags = wire != nullptr ? wire[own.frame * memory.words + word] : kept;
      if (wire != nullptr && own.part == 0) kept = flags;
    }
    if (!__any_sync(whole_warp, flags != 0)) return;
    const CircuitMemory::Reach reach = memory.reach(step, element);
    share_rows(
        flags, own.part, warps.parts,
        [&](int neuron) { return row_of(memory, (words.begin + own.group * warp_size) * warp_size + neuron); },
        [&](int /*neuron*/, const Range& links, int stride) { send(memory, reach, links, stride); });
  }
};

}  // namespace

void send_spikes(cudaStream_t stream, const Circuit& circuit, const CircuitMemory& memory, const Index* first,
                 Range words, Range steps, const std::uint32_t* wire) {
  if (steps.size() == 0) return;
  const RowWarps warps = RowWarps::of(words.size(), steps.size() * memory.batch, circuit.synapses());
  for_each(stream, Dims{1, 1, 1, warps.count(), warp_size}, SendFlags{memory, first, words, steps, wire, warps});
}

}  // namespace gsyn::cuda
