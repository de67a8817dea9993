#include "runtime/engine/circuit_state.hpp"

#include "compute/ops/circuit.hpp"

namespace gsyn {
namespace {

// Calls visit(place among the values, word, bit) for each that can be set.
template <class Visit>
void for_each_flag(const PastSpikes& past, std::vector<float>& history, const Visit& visit) {
  const Circuit& circuit = *past.group->circuit;
  CircuitMemory memory = circuit.shape.from(past.step);
  memory.history = reinterpret_cast<std::uint32_t*>(history.data());
  const bool is_cut_off = past.ends_at_restart && memory.restart_period > 0;
  const Index end =
      std::min(past.ages.end, is_cut_off ? floor_mod(past.step - 1, memory.restart_period) + 1 : past.step);
  for (Index age = past.ages.begin, place = 0; age < end; ++age) {
    for (Index element = 0; element < memory.batch; ++element) {
      std::uint32_t* words = memory.spikes(static_cast<int>(-1 - age), element);
      for (Index neuron = 0; neuron < past.neurons; ++neuron) {
        const Index flag = circuit.members[past.member].flag_of(neuron);
        visit(place++, words[flag / CircuitMemory::word_bits], 1U << flag % CircuitMemory::word_bits);
      }
    }
  }
}

Index whole_neurons(const Stream& stream) { return Dims::of(1, stream.tiles.whole, stream.extent.f).count(); }

}  // namespace

PastSpikes PastSpikes::of_scan(const Graph& graph, ScanId scan, Index step, Index ages) {
  const CircuitGroup& group = graph.circuits[graph.scans[scan].circuit.value()];
  const auto member = std::ranges::find(group.members, scan, &CircuitGroup::Member::stream) - group.members.begin();
  return {&group, static_cast<std::size_t>(member), whole_neurons(graph.streams[scan]), step, {0, ages}};
}

PastSpikes PastSpikes::of_delivery(const Graph& graph, const Deliver& deliver, Index step, Index ages) {
  const CircuitGroup& group = graph.circuits[graph.scans[deliver.scan].circuit.value()];
  const auto number = std::ranges::find(group.delivers, &deliver - graph.delivers.data()) - group.delivers.begin();
  const Circuit::Projection& own = group.circuit->projections[number];
  const Stream& stream = graph.streams[graph.edges[deliver.edge].stream];
  return {&group, own.pre, whole_neurons(stream), step, {own.lag, own.lag + ages}, stream.type.value_of(1), true};
}

std::vector<float> PastSpikes::read(const Arena& arena) const {
  std::vector<float> history = arena.read(group->operands[Circuit::history]);
  std::vector<float> past(ages.size() * group->circuit->shape.batch * neurons);
  for_each_flag(*this, history, [&](Index place, std::uint32_t word, std::uint32_t bit) {
    past[place] = (word & bit) != 0 ? value : 0;
  });
  return past;
}

void PastSpikes::write(const Arena& arena, std::span<const float> past) const {
  std::vector<float> history = arena.read(group->operands[Circuit::history]);
  for_each_flag(*this, history,
                [&](Index place, std::uint32_t& word, std::uint32_t bit) { word |= past[place] != 0 ? bit : 0; });
  arena.write(group->operands[Circuit::history], history);
}

}  // namespace gsyn
