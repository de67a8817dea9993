// Listed synapses on the `events` and `reference` routes. One thread makes each sum, so its order is fixed.

#include "compute/ops/sparse.hpp"

#include <omp.h>

#include <span>

#include "compute/cpu/active_rows.hpp"
#include "compute/cpu/elements.hpp"
#include "compute/cpu/flags.hpp"
#include "compute/cpu/kernels.hpp"
#include "compute/cpu/vectors.hpp"

namespace gsyn::cpu {
namespace {

void copy_sample(const View<const float>& in, Index element, float* out) {
  const Dims& extent = in.extent();
  if (in.layout.is_nhwc()) return static_cast<void>(std::copy_n(&in[{element}], extent.per_sample(), out));
  for (Dims at{element}; at.z < extent.z; ++at.z) {
    for (at.y = 0; at.y < extent.y; ++at.y) {
      for (at.x = 0; at.x < extent.x; ++at.x) {
        const float* cell = &in[at];
        for (Index f = 0; f < extent.f; ++f) *out++ = cell[f * in.stride().f];
      }
    }
  }
}

void remember(const RememberActivity& shared, const Binding& io, Blend /*blend*/) {
  const ActivityHistory history =
      ActivityHistory::of(io.inputs[0].extent(), shared.longest).at(io.output(0).buffer, io.clock->step);
  const Index neurons = history.neurons;
  parallel_for(history.batch, neurons, [&](Index element) {
    float* values = history.values(0, element);
    copy_sample(io.input(0), element, values);
    with_vectors(vector_lanes(), [&, op = shared](auto /*lanes*/) {
      if (op.short_term) {
        float* u = io.output(RememberActivity::u).buffer + element * neurons;
        float* depleted = io.output(RememberActivity::depleted).buffer + element * neurons;
        const ShortTerm rule = *op.short_term;
        for (Index i = 0; i < neurons; ++i) values[i] = rule.released(values[i], u[i], depleted[i]);
      }
      write_flags(values, neurons, history.flags(0, element));
      float* traces = io.optional_output(RememberActivity::traces).buffer;
      if (traces == nullptr) return;
      float* now = traces + history.frame(0, element) * neurons;
      const float* past = traces + history.frame(1, element) * neurons;
      const float* before = history.values(1, element);
      if (element >= io.clock->live_batch) return static_cast<void>(std::fill_n(now, neurons, 0.0F));
      for (Index i = 0; i < neurons; ++i) now[i] = op.next_trace(past[i], before[i], values[i]);
    });
  });
}

// One sample of one step.
struct Pass {
  const Binding& io;
  const ActiveSynapses& active;
  const std::optional<Release>& release;
  Index element;
  std::span<double> sums;
  const float* weights = io.inputs[Sparse::sent].buffer == nullptr
                             ? io.input(Sparse::weights).data()
                             : io.input(Sparse::sent).buffer + element * active.table.synapses;

  void deliver(float value, const SynapseTable::Link& link) const {
    const float passed =
        release ? release->passed(value, *io.clock, element, active.table.number_of(link.place)) : value;
    sums[link.partner] += double{passed} * weights[link.place];
  }
};

// Where the threads have no samples to share out, each takes a stretch of the targets.
void deliver_events(const Pass& pass) {
  const ActiveRows& found = ActiveRows::of(pass.active, pass.element);
  const bool rows_are_sorted = pass.active.is_delayed || pass.active.table.delay_count == 1;
  const bool is_shared = rows_are_sorted && omp_in_parallel() == 0 && found.links >= parallel_threshold / 4;
  const Index parts = is_shared ? std::clamp<Index>(found.mean_links() / 16, 1, omp_get_max_threads()) : 1;
  parallel_for(parts, parallel_threshold, [&](Index part) {
    const Index targets = std::ssize(pass.sums);
    for (const ActiveRow& row : found.rows) {
      const float value = pass.active.history.values(row.age, pass.element)[row.neuron];
      const std::span links(pass.active.table.links() + row.links.begin, row.links.size());
      const auto from = [&](Index own) {
        if (own == 0 || own == parts) return own == 0 ? links.begin() : links.end();
        return std::ranges::lower_bound(links, targets * own / parts, {}, &SynapseTable::Link::partner);
      };
      for (const SynapseTable::Link& link : std::span(from(part), from(part + 1))) pass.deliver(value, link);
    }
  });
  if (pass.element == 0 && pass.io.tally != nullptr) ++pass.io.tally->event_steps;
}

void deliver_all(const Pass& pass) {
  const SynapseTable& table = pass.active.table;
  for (Index source = 0; source < table.rows; ++source) {
    for (Index i = table.row(source).begin; i < table.row(source).end; ++i) {
      const float value =
          pass.active.history.values(pass.active.is_delayed ? table.delay_of(i) : 0, pass.element)[source];
      if (value != 0) pass.deliver(value, table.links()[i]);
    }
  }
}

Kernel plan(void (*deliver)(const Pass&), const Sparse& op, const std::optional<Release>& release,
            const Signature& signature) {
  const Layout sums = Layout::nhwc(signature.outputs[0].extent, ElementType::float64);
  Kernel kernel;
  kernel.reserve_scratch(sums.bytes());
  kernel.launch = [=, shape = op.active_by(op.transposed, sums.extent.n), blend = signature.blend](const Binding& io) {
    const ActiveSynapses active{shape.table.at(io.inputs[Sparse::table].buffer),
                                shape.history.at(io.output(Sparse::history).buffer, io.clock->step), shape.is_delayed};
    auto* all = reinterpret_cast<double*>(io.scratch);
    parallel_for(sums.extent.n, active.table.rows + active.table.synapses, [&](Index element) {
      const std::span own(all + element * sums.stride.n, sums.stride.n);
      std::ranges::fill(own, 0.0);
      deliver({io, active, release, element, own});
    });
    const View<float> out = io.output(Sparse::result);
    for_each_run(out.extent(), 1,
                 [&](const Dims& at, Index count) { write_run(out, at, count, all + sums.at(at), blend); });
  };
  return kernel;
}

}  // namespace

void add_sparse_kernels(KernelTable& table) {
  table.add_direct<RememberActivity>(reference_route, remember);
  add_sparse_route(table, events_route, std::bind_front(plan, deliver_events));
  add_sparse_route(table, reference_route, std::bind_front(plan, deliver_all));
}

}  // namespace gsyn::cpu
