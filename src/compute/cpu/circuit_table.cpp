#include <atomic>
#include <numeric>

#include "compute/cpu/circuit_spikes.hpp"
#include "compute/cpu/kernels.hpp"
#include "compute/cpu/parallel.hpp"

namespace gsyn::cpu {
namespace {

float largest_size(const View<const float>& weights) {
  std::uint32_t bits = 0;
  for (Index i = 0; weights.buffer != nullptr && i < weights.extent().count(); ++i)
    bits = std::max(bits, std::bit_cast<std::uint32_t>(std::abs(weights.buffer[i])));
  return std::bit_cast<float>(bits);
}

void build(const Circuit& circuit, const Binding& io) {
  const CircuitMemory memory = circuit.memory_in(io);
  std::vector<float> largest(circuit.projections.size());
  for (std::size_t i = 0; i < largest.size(); ++i) largest[i] = largest_size(io.input(1 + i));
  const std::vector<float> units = circuit.units_for(largest);
  std::ranges::copy(units, const_cast<float*>(memory.units));
  const std::span ends(const_cast<Index*>(memory.starts), circuit.parts * circuit.rows() + 1);
  const auto for_each_synapse = [&](const auto& visit) {
    for (std::size_t i = 0; i < circuit.projections.size(); ++i) {
      const Circuit::Projection& projection = circuit.projections[i];
      LinkMaker maker = LinkMaker::of(circuit, i, io.input(1 + i).buffer, units);
      maker.wiring = projection.wiring->view();
      const Index first_group = circuit.members[projection.post].first_group;
      projection.wiring->for_each_in_parallel([&, groups = circuit.groups()](const ListedSynapse& s) {
        const Index part =
            circuit.parts == 1 ? 0 : circuit.part_of(first_group + s.post / Circuit::part_neurons, groups);
        visit(maker, s, std::atomic_ref(ends[part * circuit.rows() + maker.row_of(s)]));
      });
    }
  };
  std::ranges::fill(ends, 0);
  for_each_synapse([](const LinkMaker& /*maker*/, const ListedSynapse& /*s*/, std::atomic_ref<Index> end) { ++end; });
  std::partial_sum(ends.begin(), ends.end(), ends.begin());
  // Filling each row from its end turns the ends into starts. The order within a row changes no sum.
  auto* links = const_cast<CircuitMemory::Link*>(memory.links);
  for_each_synapse([links](const LinkMaker& maker, const ListedSynapse& s, std::atomic_ref<Index> end) {
    links[--end] = {maker.offset_of(s), maker.in_units(maker.weight_of(s))};
  });
}

void send_history(const Circuit& circuit, const Binding& io) {
  const CircuitMemory memory = circuit.memory_in(io).from(*io.input<Index>(0).buffer);
  std::fill_n(memory.ring, memory.batch * memory.slots * memory.cells, 0);
  parallel_for(circuit.parts, parallel_threshold, [&](Index part) {
    for (Index element = 0; element < memory.batch; ++element) {
      for (int age = 1; age <= circuit.longest_lag; ++age)
        send_spikes(circuit, memory, {0, memory.words}, -age, element, part);
    }
  });
}

}  // namespace

void add_circuit_table_kernels(KernelTable& table) {
  table.add<CircuitTable>(reference_route, [](const CircuitTable& op, const Signature& /*signature*/) {
    const auto pack = [op, is_built = std::make_shared<bool>()](const Binding& io) {
      if (!std::exchange(*is_built, true) || CircuitTable::has_weights(io)) build(*op.circuit, io);
      send_history(*op.circuit, io);
    };
    return Kernel{[](const Binding& /*io*/) {}, pack};
  });
}

}  // namespace gsyn::cpu
