#include "compute/ops/sparse_learning.hpp"

#include "compute/cpu/active_rows.hpp"
#include "compute/cpu/kernels.hpp"
#include "compute/cpu/neurons/neuron_code.hpp"
#include "compute/cpu/parallel.hpp"

namespace gsyn::cpu {
namespace {

constexpr Index cost_of_a_synapse = 8;

template <class Visit>
void for_each_row(const ActiveSynapses& active, const Visit& visit) {
  const ActiveRows& found = ActiveRows::of(active, 0);
  parallel_for(std::ssize(found.rows), cost_of_a_synapse * found.mean_links() * active.history.batch,
               [&](Index i) { visit(found.rows[i]); });
}

void correlate(const CorrelateSynapses& op, const Binding& io, Blend /*blend*/) {
  CorrelateSynapses::Body body = op.body(io);
  body.set_step(io.clock->step);
  for_each_row(body.arrivals, [&body](const ActiveRow& row) {
    for (Index link = row.links.begin; link < row.links.end; ++link) body.at_arrival(row.age, row.neuron, link);
  });
  if (op.on_post == 0) return;
  for_each_row(body.posts, [&body](const ActiveRow& row) {
    for (Index link = row.links.begin; link < row.links.end; ++link) body.at_post(row.neuron, link);
  });
}

/// Takes synapses through their statements as a run of neurons, whose states it gathers and puts back.
class StatementRun {
 public:
  StatementRun(const SynapseStatements& op, const NeuronCode& code, const Binding& io, const SynapseTable& table)
      : op_(op),
        io_(io),
        table_(table),
        synapses_(table.synapses),
        longest_(code.draws() ? 1 : Run::longest),
        neurons_(code, io, SynapseStatements::first_coefficient, {1, 1, 1, 1, synapses_}) {
    gathered.resize(neurons_.states().size() + 2);
  }

  void add(Index element, std::uint32_t place) {
    if (count_ == longest_ || element != element_) finish();
    element_ = element;
    places_[count_++] = place;
  }

  void finish() {
    if (count_ == 0) return;
    const std::size_t states = neurons_.states().size();
    float* elapsed = gathered[states].of;
    float* sent = gathered[states + 1].of;
    auto* times = io_.output<std::uint32_t>(SynapseStatements::times).buffer + element_ * synapses_;
    const std::uint32_t now = op_.time.after(io_.clock->step);
    for (int i = 0; i < count_; ++i) elapsed[i] = op_.time.advance(times[places_[i]], now);
    for (std::size_t s = 0; s < states; ++s) {
      float* own = neurons_.states()[s] = gathered[s].of;
      const float* all = array(SynapseStatements::first_state + s);
      for (int i = 0; i < count_; ++i) own[i] = all[places_[i]];
    }
    neurons_.channels()[0] = elapsed;
    Monitor unused;
    neurons_.update(*io_.clock, element_, table_.number_of(places_[0]), count_, sent, unused);
    // A spare element of a short batch leaves the weights as they are.
    for (std::size_t s = element_ < io_.clock->live_batch ? 0 : 1; s < states; ++s)
      put_back(gathered[s].of, array(SynapseStatements::first_state + s));
    if (!op_.on_post) put_back(sent, array(SynapseStatements::sent));
    count_ = 0;
  }

 private:
  float* array(std::size_t output) const {
    return io_.output(output).buffer + (output == SynapseStatements::weights ? 0 : element_ * synapses_);
  }
  void put_back(const float* own, float* all) const {
    for (int i = 0; i < count_; ++i) all[places_[i]] = own[i];
  }

  static inline thread_local std::vector<Run::Values> gathered;

  const SynapseStatements& op_;
  const Binding& io_;
  const SynapseTable& table_;
  Index synapses_;
  Index longest_;  // random draws go by the numbers of neighbours
  Neurons neurons_;
  std::array<std::uint32_t, Run::longest> places_;
  Index element_ = 0;
  int count_ = 0;
};

void run_statements(const SynapseStatements& op, const NeuronCode& code, const Binding& io) {
  ActiveSynapses active = op.active(io);
  active.history = active.history.at(active.history.memory, io.clock->step);
  const ActiveRows& found = ActiveRows::of(active, 0);
  const Index rows = std::ssize(found.rows);
  const Index together = ceil_div(4 * Run::longest, found.mean_links());
  parallel_for(ceil_div(rows, together), cost_of_a_synapse * 4 * Run::longest, [&](Index task) {
    StatementRun run(op, code, io, active.table);
    for (Index element = 0; element < active.history.batch; ++element) {
      for (const ActiveRow& row :
           std::span(found.rows).subspan(task * together, std::min(together, rows - task * together))) {
        if (active.history.values(row.age, element)[row.neuron] == 0) continue;
        for (Index link = row.links.begin; link < row.links.end; ++link)
          run.add(element, active.table.links()[link].place);
      }
    }
    run.finish();
  });
}

}  // namespace

void add_sparse_learning_kernels(KernelTable& table) {
  table.add_direct<CorrelateSynapses>(reference_route, correlate);
  table.add<SynapseStatements>(reference_route, [](const SynapseStatements& op, const Signature& /*signature*/) {
    Kernel kernel;
    NeuronCode::attach(kernel, op.step, std::bind_front(run_statements, op));
    return kernel;
  });
}

}  // namespace gsyn::cpu
