// Listed synapses on the `events` and `reference` routes. A thread takes whole samples, so the order of sums is fixed.

#include "compute/ops/sparse.hpp"

#include <span>

#include "compute/cpu/elements.hpp"
#include "compute/cpu/kernels.hpp"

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

  SparseFrame& frame(Index delay) const { return history.frame(io.output(1).data(), io.clock->step - delay, sample); }
  /// In the order of their sources.
  std::span<SparseFrame::Event> events(Index delay) const {
    return {frame(delay).events(), static_cast<std::size_t>(frame(delay).count)};
  }

  void remember() const {
    const View<const float> in = io.input(0);
    SparseFrame& latest = frame(0);
    latest.count = 0;
    std::int32_t source = 0;
    for (Dims at{sample, 0, 0, 0, 0}; at.z < in.extent().z; ++at.z) {
      for (at.y = 0; at.y < in.extent().y; ++at.y) {
        for (at.x = 0; at.x < in.extent().x; ++at.x) {
          const float* cell = &in[at];
          for (Index f = 0; f < in.extent().f; ++f, ++source) {
            if (const float value = cell[f * in.stride().f]; value != 0)
              latest.events()[latest.count++] = {source, value};
          }
        }
      }
    }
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
    auto* all = reinterpret_cast<double*>(io.scratch);
    parallel_for(history.batch, cost, [&](Index sample) {
      std::fill_n(all + sample * sums.stride.n, sums.stride.n, 0.0);
      const Pass pass{io, history, release, sample, all + sample * sums.stride.n};
      pass.remember();
      deliver(pass);
    });
    const View<float> out = io.output(0);
    for_each_run(out.extent(), 1,
                 [&](const Dims& at, Index count) { write_run(out, at, count, all + sums.at(at), blend); });
  };
  return kernel;
}

Kernel plan_events(const Sparse& op, const std::optional<Release>& release, const Signature& signature) {
  const Index sources = signature.inputs[0].extent.per_sample();
  const Index delay_count = std::ssize(op.delays());
  Kernel kernel = plan(op, release, signature, [=, synapses = std::ssize(op.list->entries)](const Pass& pass) {
    const SynapseTable table = SynapseTable::in(pass.io.packed, delay_count, sources, synapses);
    for (const std::int32_t delay : std::span(table.delays, delay_count)) {
      for (const SparseFrame::Event event : pass.events(delay)) {
        const Range links = table.links_of(event.source, delay);
        for (Index i = links.begin; i < links.end; ++i)
          pass.deliver(event.value, table.links[i].synapse, table.links[i].target);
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
      const auto events = pass.events(synapse.delay);
      const auto found = std::ranges::lower_bound(events, synapse.pre, {}, &SparseFrame::Event::source);
      if (found != events.end() && found->source == synapse.pre) pass.deliver(found->value, i, synapse.post);
    }
  });
}

}  // namespace

void add_sparse_kernels(KernelTable& table) {
  add_sparse_route(table, events_route, plan_events);
  add_sparse_route(table, reference_route, plan_reference);
}

}  // namespace gsyn::cpu
