// Listed synapses on the `events` and `reference` routes. A thread takes whole samples, so the order of sums is fixed.

#include "ops/sparse.hpp"

#include "cpu/elements.hpp"
#include "cpu/kernels.hpp"

namespace gsyn::cpu {
namespace {

// One sample of one step.
struct Pass {
  const Binding& io;
  const SparseHistory& history;
  const std::optional<Release>& release;
  Index sample;
  double* sums;
  const float* weights = io.input(1).data();

  const float* activity(Index delay) const {
    return io.output(1).data() + history.frame(io.clock->step - delay, sample);
  }

  void deliver(float value, Index synapse, Index target) const {
    sums[target] += double{release ? release->passed(value, *io.clock, sample, synapse) : value} * weights[synapse];
  }
};

template <class Deliver>
Kernel plan(const Sparse& op, const std::optional<Release>& release, const Signature& signature,
            const Deliver& deliver) {
  const SparseHistory history = SparseHistory::of(op, signature.inputs[0].extent);
  const Layout sums = Layout::nhwc(signature.outputs[0].extent, ElementType::float64);
  Kernel kernel;
  kernel.reserve_scratch(sums.bytes());
  kernel.launch = [=, cost = history.sources + std::ssize(op.list->entries),
                   blend = signature.blend](const Binding& io) {
    Layout latest = Layout::nhwc(io.inputs[0].extent());
    latest.offset = history.frame(io.clock->step, 0);
    latest.stride.n = history.sources + 1;
    copy(io.inputs[0], {io.output(1).data(), latest}, Blend::overwrite());
    auto* all = reinterpret_cast<double*>(io.scratch);
    parallel_for(history.batch, cost, [&](Index sample) {
      std::fill_n(all + sample * sums.stride.n, sums.stride.n, 0.0);
      deliver(Pass{io, history, release, sample, all + sample * sums.stride.n});
    });
    const View<float> out = io.output(0);
    for_each_run(out.extent(), 1,
                 [&](const Dims& at, Index count) { write_run(out, at, count, all + sums.at(at), blend); });
  };
  return kernel;
}

Kernel plan_events(const Sparse& op, const std::optional<Release>& release, const Signature& signature) {
  const Index sources = signature.inputs[0].extent.per_sample();
  Kernel kernel = plan(op, release, signature, [sources, delay_count = std::ssize(op.delays())](const Pass& pass) {
    const SynapseTable table = SynapseTable::in(pass.io.packed, delay_count, sources);
    for (Index rank = 0; rank < delay_count; ++rank) {
      const float* activity = pass.activity(table.delays[rank]);
      for (Index source = 0; source < sources; ++source) {
        if (activity[source] == 0) continue;
        const Range links = table.links_of(source, rank);
        for (Index i = links.begin; i < links.end; ++i)
          pass.deliver(activity[source], table.links[i].synapse, table.links[i].target);
      }
    }
    if (pass.sample == 0 && pass.io.tally != nullptr) ++pass.io.tally->event_steps;
  });
  kernel.packed_bytes = SynapseTable::bytes(op, sources);
  kernel.pack = [op, sources](const Binding& io) {
    SynapseTable::build(op, sources, io.outputs[0].extent().per_sample(), io.packed);
  };
  return kernel;
}

Kernel plan_reference(const Sparse& op, const std::optional<Release>& release, const Signature& signature) {
  return plan(op, release, signature, [op](const Pass& pass) {
    for (Index i = 0; i < std::ssize(op.list->entries); ++i) {
      const SynapseList::Entry synapse = op.directed(i);
      if (const float value = pass.activity(synapse.delay)[synapse.pre]; value != 0)
        pass.deliver(value, i, synapse.post);
    }
  });
}

}  // namespace

void add_sparse_kernels(KernelTable& table) {
  add_sparse_route(table, events_route, plan_events);
  add_sparse_route(table, reference_route, plan_reference);
}

}  // namespace gsyn::cpu
